"""Attention, as people write it, becomes the fused op and keeps JAX's values."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import shardopt
from shardopt import _installation

BATCH, TOKENS, HEADS, DEPTH = 2, 48, 4, 8
CAUSAL = np.tril(np.ones((TOKENS, TOKENS), bool))
SEGMENTS = np.repeat(np.int32([[0, 1, 2], [0, 0, 1]]), TOKENS // 3, 1)
LENGTHS = np.int32([TOKENS, 29])


def builtin(**options):
    return lambda q, k, v, bias, ids: jax.nn.dot_product_attention(q, k, v, **options)


def by_hand(change_scores=lambda s, bias, ids: s, softmax=jax.nn.softmax):
    def attend(q, k, v, bias, ids):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / DEPTH**0.5
        return jnp.einsum("bhqk,bkhd->bqhd", softmax(change_scores(scores, bias, ids)), v)

    return attend


def plain_softmax(scores):
    powers = jnp.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def tril(scores, bias, ids):
    return jnp.where(jnp.tril(jnp.ones(scores.shape[-2:], bool)), scores, -jnp.inf)


def distance():
    return jnp.arange(TOKENS)[:, None] - jnp.arange(TOKENS)


def with_matmuls(q, k, v, bias, ids):
    q, k, v = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    scores = (q * DEPTH**-0.5) @ k.swapaxes(-1, -2) + (1 - jnp.tri(TOKENS)) * -1e10
    return (jax.nn.softmax(scores) @ v).transpose(0, 2, 1, 3)


def with_flax(q, k, v, bias, ids):
    linen = pytest.importorskip("flax.linen")
    mask = linen.combine_masks(
        linen.make_causal_mask(ids), linen.make_attention_mask(ids, ids, jnp.equal)
    )
    return linen.dot_product_attention(q, k, v, bias[None], mask)


def in_layers(attend, wrap=lambda layer: layer, layers=3, unroll=1):
    def run(q, k, v, bias, ids):
        def layer(x, gain):
            return x + attend(x * gain, k * gain, v + x, bias, ids), None

        gains = jnp.linspace(0.5, 1, layers, dtype=q.dtype)
        return jax.lax.scan(wrap(layer), q, gains, unroll=unroll)[0]

    return run


def rotate_pairs(x):
    even, odd = x[..., ::2], x[..., 1::2]
    return jnp.stack([even - odd, even + odd], -1).reshape(x.shape) / 2


def with_rotary_pairs(q, k, v, bias, ids):
    return by_hand(tril)(rotate_pairs(q), rotate_pairs(k), v, bias, ids)


def pool(x):
    """Its tokens are an image of 6 by 8."""
    return x.reshape(BATCH, 3, 2, 4, 2, HEADS, DEPTH).mean((2, 4)).reshape(BATCH, -1, HEADS, DEPTH)


def with_repeated_heads(q, k, v, bias, ids):
    k, v = (jnp.repeat(x[:, :, :2], 2, 2) for x in (k, v))
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


FOUND = {
    "plain": builtin(),
    "causal": builtin(is_causal=True),
    "window": builtin(local_window_size=(5, 2)),
    "padding": builtin(query_seq_lengths=LENGTHS, key_value_seq_lengths=LENGTHS),
    "grouped": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(
        q, k[:, :, :2], v[:, :, :2], is_causal=True
    ),
    "one_key_head": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(
        q, k[:, :, :1], v[:, :, :1]
    ),
    "cross": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(q, k[:, :20], v[:, :20]),
    "bias": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(q, k, v, bias, is_causal=True),
    "segments": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(
        q, k, v, mask=(ids[:, :, None] == ids[:, None])[:, None], is_causal=True
    ),
    "flax": with_flax,
    "by_hand": by_hand(tril),
    "own_softmax": by_hand(tril, plain_softmax),
    "constant_mask": by_hand(lambda s, bias, ids: jnp.where(CAUSAL, s, -1e9)),
    "capped": by_hand(lambda s, bias, ids: jnp.where(distance() >= 0, 2 * jnp.tanh(s / 2), -1e30)),
    "band": by_hand(lambda s, bias, ids: jnp.where(abs(distance()) < 7, s + bias, -1e30)),
    "matmuls": with_matmuls,
    "rotary_pairs": with_rotary_pairs,
    "scan_rotary_pairs": in_layers(with_rotary_pairs),
    "pooled_keys": lambda q, k, v, bias, ids: jax.nn.dot_product_attention(q, pool(k), pool(v)),
    "repeated_heads": with_repeated_heads,
    "checkpoint": jax.checkpoint(builtin(is_causal=True)),
    "scan": in_layers(builtin(is_causal=True)),
    "scan_unrolled": in_layers(builtin(is_causal=True), unroll=True),
    "scan_in_pairs": in_layers(builtin(is_causal=True), layers=4, unroll=2),
    "scan_by_hand": in_layers(by_hand(tril)),
    "scan_checkpoint": in_layers(builtin(is_causal=True), jax.checkpoint),
}


NEAR_MISSES = {
    "over_queries": by_hand(softmax=lambda s: jax.nn.softmax(s, -2)),
    "dropout": by_hand(softmax=lambda s: jax.nn.softmax(s) * (distance() % 3 != 0)),
    "weak_mask": by_hand(lambda s, bias, ids: jnp.where(distance() >= 0, s, -3.0)),
    "sink": by_hand(softmax=lambda s: jnp.exp(s) / (1 + jnp.exp(s).sum(-1, keepdims=True))),
    "squared": by_hand(softmax=lambda s: jax.nn.softmax(s) ** 2),
    "not_linear": by_hand(lambda s, bias, ids: s + s**2 / 9),
    "cap_after_bias": by_hand(lambda s, bias, ids: jnp.tanh(s + bias)),
    "stopped_sum": by_hand(
        softmax=lambda s: jnp.exp(s) / jax.lax.stop_gradient(jnp.exp(s).sum(-1, keepdims=True))
    ),
}


@pytest.fixture
def arguments(draw):
    tensors = [draw(BATCH, TOKENS, HEADS, DEPTH) for _ in "qkv"]
    return *tensors, draw(HEADS, TOKENS, TOKENS), SEGMENTS


def differentiate(attend):
    def loss(*arguments):
        return jnp.sin(attend(*arguments).astype("float32")).sum()

    return jax.value_and_grad(loss, (0, 1, 2, 3))


def check(sharded, reference, arguments, tolerance=2e-4):
    """Returns how many calls of attention a step makes."""
    got, want = (jax.tree.leaves(f(*arguments)) for f in (sharded, jax.jit(reference)))
    for ours, theirs in zip(got, want, strict=True):
        ours, theirs = np.float32(ours), np.float32(theirs)
        assert np.linalg.norm(ours - theirs) <= tolerance * max(1, np.linalg.norm(theirs))
    return sum(row["count"] for row in sharded.report(*arguments)["attention"])


def split_sequence(function, devices=3):
    tokens = P(None, "cp")
    specs = tokens, tokens, tokens, None, tokens
    return shardopt.jit(function, mesh={"cp": devices}, in_shardings=specs, plan="propagate")


@pytest.mark.parametrize("name", FOUND)
def test_finds_attention_and_its_gradient(name, arguments):
    step = differentiate(FOUND[name])
    assert check(split_sequence(step), step, arguments) >= 2


def test_repeated_heads_keep_their_causal_mask(arguments):
    text = jax.jit(differentiate(with_repeated_heads)).lower(*arguments).as_text()
    command = [_installation.find("bin/shard-opt"), "--spmd-pipeline=devices=1"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert "48 keys and a causal mask" in done.stderr


@pytest.mark.parametrize("batch, tokens, calls", [(512, 12, 0), (4, 12, 1), (512, 32, 1)])
def test_leaves_very_many_short_sequences_alone(batch, tokens, calls):
    q = np.random.default_rng(0).standard_normal((batch, tokens, HEADS, DEPTH), np.float32)
    attend = jax.nn.dot_product_attention
    assert check(shardopt.jit(attend, devices=1), attend, (q, q, q)) == calls


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_leaves_a_near_miss_alone(name, arguments):
    step = differentiate(NEAR_MISSES[name])
    assert check(shardopt.jit(step, devices=2), step, arguments) == 0


@pytest.mark.parametrize("name", ["grouped", "by_hand", "scan_checkpoint"])
def test_finds_it_in_bfloat16(name, arguments):
    arguments = [jnp.bfloat16(x) for x in arguments[:4]] + [SEGMENTS]
    step = differentiate(FOUND[name])
    assert check(shardopt.jit(step, devices=2), step, arguments, 0.05) >= 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 0.2},
        {"local_window_size": (6, 0)},
        {"query_seq_lengths": LENGTHS, "key_value_seq_lengths": LENGTHS},
        {"mask": ~CAUSAL},
    ],
)
def test_the_explicit_op_means_what_jax_does(options, arguments):
    def call(function):
        return differentiate(
            lambda q, k, v, bias, ids: function(q, k[:, :, :2], v[:, :, :2], bias, **options)
        )

    ours, theirs = call(shardopt.attention), call(jax.nn.dot_product_attention)
    assert check(split_sequence(ours), theirs, arguments) >= 2
    # Under plain JAX, it runs as its decomposition.
    for got, want in zip(*(jax.tree.leaves(f(*arguments)) for f in (ours, theirs)), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


def test_the_explicit_op_takes_segments_a_cap_and_vmap(arguments):
    def ours(q, k, v, bias, ids):
        def one(q, k, v, ids):
            arrays = q[None], k[None], v[None], bias
            return shardopt.attention(*arrays, soft_cap=2, segment_ids=ids[None])[0]

        return jax.vmap(one)(q, k, v, ids)

    def change(scores, bias, ids):
        is_same = (ids[:, :, None] == ids[:, None])[:, None]
        return jnp.where(is_same, 2 * jnp.tanh(scores / 2) + bias, -1e30)

    sharded = shardopt.jit(differentiate(ours), devices=2)
    assert check(sharded, differentiate(by_hand(change)), arguments) >= 2


def test_the_explicit_op_names_a_wrong_shape(arguments):
    q, k, v, bias, ids = arguments
    with pytest.raises(ValueError, match="heads that the key's heads divide"):
        shardopt.attention(q, k[:, :, :3], v[:, :, :3])
    with pytest.raises(ValueError, match="bias has the shape"):
        shardopt.attention(q, k, v, bias[:3])
    with pytest.raises(ValueError, match="segment_ids is"):
        shardopt.attention(q, k, v, segment_ids=ids[0])


def plan_long_sequence(heads, **options):
    """The kinds of collectives for 65,536 tokens that are split over eight devices."""
    cluster = {
        "device": {"flops": {"f32": 6e13, "bf16": 8e14}, "memory_bandwidth": 3e12, "memory": 8e10},
        "links": [{"bandwidth": 5e10, "latency": 1e-5}],
    }
    sharded = shardopt.jit(
        lambda q, k, v: shardopt.attention(q, k, v, **options),
        mesh={"cp": 8},
        in_shardings=P(None, "cp"),
        out_shardings=P(None, "cp"),
        cluster=cluster,
    )
    report = sharded.report(*[jax.ShapeDtypeStruct((1, 2**16, heads, 128), "bfloat16")] * 3)
    return report, {row["kind"] for row in report["collectives"]}


def test_many_heads_are_exchanged_as_in_ulysses():
    assert plan_long_sequence(32, is_causal=True)[1] == {"all_to_all"}


def test_few_heads_go_round_a_balanced_ring():
    report, kinds = plan_long_sequence(3, is_causal=True)
    assert kinds == {"collective_permute"} and report["hidden_seconds"] > 0
    mean = 2 * 3 * 128 * 2**32 / 8
    assert mean <= report["matmul_flops"] <= 1.05 * mean


def test_a_window_needs_only_a_halo():
    report, kinds = plan_long_sequence(32, local_window_size=(512, 0))
    assert kinds == {"collective_permute"}
    assert sum(row["sent_bytes"] for row in report["collectives"]) == 2 * 512 * 32 * 128 * 2


@pytest.mark.parametrize("tokens", [1024, 8192])
def test_the_window_of_jax_is_a_band(tokens):
    def attend(q):
        return jax.nn.dot_product_attention(q, q, q, local_window_size=(63, 0))

    report = shardopt.jit(attend, devices=1).report(jax.ShapeDtypeStruct((1, tokens, 1, 8), "f4"))
    assert report["matmul_flops"] <= 2 * 2 * 8 * 256 * tokens


@pytest.mark.parametrize("name", ["plain", "grouped", "segments"])
def test_a_ring_keeps_the_values(name, arguments, tmp_path):
    tokens = P(None, "cp")
    step = differentiate(FOUND[name])
    options = {"in_shardings": (tokens, tokens, tokens, None, tokens), "mesh": {"cp": 4}}
    options["out_shardings"] = (None, (tokens, tokens, tokens, None))
    text = shardopt.jit(step, **options).to_mlir(*arguments)
    passes = "--spmd-pipeline=plan=propagate overlap=off", "--spmd-form-ring-attention"
    device = run_text(text, passes, arguments, step(*arguments), tmp_path, 1e-4)
    assert "shift = 3" in device and "spmd.reduce_scatter" not in device


def run_text(text, passes, arguments, results, folder, tolerance):
    """Compares a program's results with `results`, and returns its per-device form."""
    (folder / "in.mlir").write_text(text)
    np.savez(folder / "in.npz", *(x if x.dtype == "i4" else np.float32(x) for x in arguments))
    for tool, *flags in (
        ("shard-opt", "in.mlir", *passes, "-o", "device.mlir"),
        ("shard-run", "device.mlir", "--inputs=in.npz", "--outputs=out.npz"),
    ):
        subprocess.run([_installation.find(f"bin/{tool}"), *flags], cwd=folder, check=True)
    for i, want in enumerate(jax.tree.leaves(results)):
        got = np.load(folder / "out.npz")[f"result{i}"]
        np.testing.assert_allclose(got, want, atol=tolerance * max(1, abs(want).max()))
    return (folder / "device.mlir").read_text()


@pytest.mark.skipif(
    jax.__version__ != "0.10.2", reason="It replaces that release's checks for a GPU."
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "local_window_size": (7, 0)},
        {"is_causal": True, "query_seq_lengths": LENGTHS, "key_value_seq_lengths": LENGTHS},
    ],
)
def test_reads_the_calls_of_cudnn(options, arguments, tmp_path, monkeypatch):
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91200)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda _: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda _: True)

    def attend(q, k, v, bias, ids):
        arrays = (jnp.float16(x) for x in (q, k[:, :, :2], v[:, :, :2], bias[None]))
        return jax.nn.dot_product_attention(*arrays, implementation="cudnn", **options)

    step = jax.jit(differentiate(attend), keep_unused=True)
    text = step.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert "__cudnn$fmhaScaleBiasSoftmaxBackward" in text
    want = differentiate(
        lambda q, k, v, bias, ids: jax.nn.dot_product_attention(
            q, k[:, :, :2], v[:, :, :2], bias, **options
        )
    )(*arguments)
    run_text(text, ["--spmd-pipeline=devices=2"], arguments, want, tmp_path, 5e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint])
def test_a_scan_that_only_the_gradient_needs(wrap, arguments):
    def run(q, k, v, bias, ids):
        def layer(x, _):
            return jax.nn.dot_product_attention(x, k, v, is_causal=True), None

        return jax.lax.scan(layer, q, length=2)[0].sum()

    step = jax.grad(wrap(run))
    assert check(shardopt.jit(step, devices=2), step, arguments) >= 4
