"""Attention on XLA: in tiles, and as a call of cuDNN."""

import json
import re
import subprocess
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import SLOW, assert_agrees
from jax.sharding import PartitionSpec as P

import shardopt
from shardopt import _installation

# With 64 heads, it is cut into tiles, of which the last is short.
TOKENS = 1027


def with_gradients(attend):
    def function(q, k, v, *more):
        out, pull = jax.vjp(attend, q, k, v, *more)
        return out, pull(jnp.cos(out))

    return function


KINDS = {
    "causal": partial(jax.nn.dot_product_attention, is_causal=True),
    "window": partial(jax.nn.dot_product_attention, local_window_size=(100, 30)),
    "padded": partial(
        jax.nn.dot_product_attention, is_causal=True, mask=np.arange(TOKENS)[None, None, None] > 300
    ),
    "capped": partial(
        shardopt.attention, is_causal=True, soft_cap=2.0, segment_ids=np.arange(TOKENS)[None] // 400
    ),
}


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_tiles_agree_with_jax(draw, kind, devices):
    function = with_gradients(KINDS[kind])
    arrays = draw(1, TOKENS, 64, 2), draw(1, TOKENS, 2, 2), draw(1, TOKENS, 2, 2)
    sharded = shardopt.jit(
        function,
        backend="xla",
        cluster=SLOW,
        mesh={"x": devices},
        in_shardings=P(None, "x"),
        plan="propagate",
    )
    assert "stablehlo.while" in sharded.lower(*arrays).as_text() or devices == 2
    assert_agrees(sharded(*arrays), jax.jit(function)(*arrays), 1e-4)


def test_bf16_on_a_cpu(draw):
    function = with_gradients(partial(jax.nn.dot_product_attention, is_causal=True))
    arrays = [draw(2, 16, 3, 8).astype(jnp.bfloat16) for _ in range(3)]
    have = shardopt.jit(function, backend="xla", devices=1)(*arrays)
    want = function(*(x.astype("f4") for x in arrays))
    assert_agrees(jax.tree.map(lambda x: x.astype("f4"), have), want, 3e-2)


def test_long_sequences_take_little_memory():
    q = jax.ShapeDtypeStruct((1, 32768, 4, 8), "f4")
    function = shardopt.jit(with_gradients(jax.nn.dot_product_attention), backend="xla", devices=1)
    assert function.lower(q, q, q).compile().memory_analysis().temp_size_in_bytes < 2**30


def export_for_cudnn(function, *arrays):
    whole = shardopt.jit(function, mesh={"x": 2}, in_shardings=P("x")).to_mlir(*arrays)
    command = [
        _installation.find("bin/shard-opt"),
        "--spmd-pipeline=engine=xla",
        "--spmd-to-stablehlo=cudnn",
    ]
    return subprocess.run(command, input=whole, capture_output=True, text=True, check=True).stdout


def read_calls(text):
    """The configuration, the layouts and the types of each call of cuDNN."""
    calls = []
    for line in (line for line in text.splitlines() if "__cudnn$" in line):
        config = json.loads(re.search(r'backend_config = "(.*?)"', line)[1].replace("\\22", '"'))
        calls.append((config["cudnn_fmha_backend_config"], line[line.index("operand_layouts") :]))
    return calls


@pytest.mark.parametrize("window", [None, 7])
def test_cudnn_is_called_as_jax_calls_it(monkeypatch, window):
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91200)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda *_: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda *_: False)
    attend = partial(
        jax.nn.dot_product_attention, is_causal=True, local_window_size=window and (window, 0)
    )

    def get_shapes(batch):
        return [jax.ShapeDtypeStruct((batch, 32, heads, 16), jnp.bfloat16) for heads in (6, 3, 3)]

    ours = read_calls(export_for_cudnn(with_gradients(attend), *get_shapes(4)))
    traced = jax.jit(with_gradients(partial(attend, implementation="cudnn"))).trace(*get_shapes(2))
    theirs = read_calls(traced.lower(lowering_platforms=("cuda",)).as_text())
    assert len(ours) == len(theirs) == 2
    for (config, rest), (wanted, wanted_rest) in zip(ours, theirs, strict=True):
        # What is left out has its default.
        scores, wanted_scores = (one.pop("intermediate_tensor_shape") for one in (config, wanted))
        assert scores["dimensions"] == wanted_scores["dimensions"]
        assert config.items() <= wanted.items() and rest == wanted_rest


def test_the_calls_of_cudnn_read_back_as_the_same_attention(draw, tmp_path):
    function = with_gradients(partial(jax.nn.dot_product_attention, is_causal=True))
    arrays = [draw(4, 32, heads, 16).astype(jnp.bfloat16) for heads in (6, 3, 3)]
    (tmp_path / "step.mlir").write_text(export_for_cudnn(function, *arrays))
    np.savez(tmp_path / "in.npz", *(x.astype("f4") for x in arrays))
    command = [
        _installation.find("bin/shard-run"),
        "step.mlir",
        "--inputs=in.npz",
        "--outputs=out.npz",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    want = jax.tree.leaves(function(*(x.astype("f4") for x in arrays)))
    assert_agrees(
        [x.view(jnp.bfloat16).astype("f4") for x in np.load(tmp_path / "out.npz").values()],
        want,
        3e-2,
    )
