"""Micro-batches, recomputation and chunks save memory, and keep JAX's values."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import plan_llama
import pytest

import shardopt

SMALL = plan_llama.Job(4, 32, 4, 2, 96, 80, batch=8, tokens=32, devices=2)
# Slow arithmetic gives small shapes the plans of large ones.
CLUSTER = {
    "device": {"flops": {"f32": 1e9}, "memory_bandwidth": 1e9, "memory": 1e9},
    "links": [{"bandwidth": 1e9, "latency": 1e-8}],
}


def draw_arguments(job, draw):
    shapes, _, _, ids = plan_llama.describe_arguments(job)
    params = {name: 0.2 * draw(*shaped.shape) for name, shaped in shapes.items()}
    ones = jax.tree.map(np.ones_like, params)
    ids = np.random.default_rng(0).integers(job.words, size=ids.shape, dtype=np.int32)
    return params, jax.tree.map(np.zeros_like, params), ones, ids


def run(step, arguments, **options):
    """Checks the results and the peak, and returns the report."""
    sharded = shardopt.jit(step, devices=2, cluster=CLUSTER, **options)
    got, want = (jax.tree.leaves(f(*arguments)) for f in (sharded, jax.jit(step)))
    for ours, theirs in zip(got, want, strict=True):
        assert np.linalg.norm(ours - theirs) <= 2e-4 * np.linalg.norm(theirs)
    report = sharded.report(*arguments)
    for key in ("peak_bytes", "matmul_flops"):
        assert report[key] == sharded.last_step()[key]
    return report


@pytest.mark.parametrize("is_unrolled", [False, True])
def test_each_way_to_save_memory(is_unrolled, draw):
    job = dataclasses.replace(SMALL, is_unrolled=is_unrolled)
    step, arguments = plan_llama.make_step(job, jnp.float32), draw_arguments(job, draw)
    roomy = run(step, arguments)
    assert roomy["microbatches"] == 1 and "recomputed" not in roomy["summary"]

    budget = int(0.75 * roomy["peak_bytes"])
    accumulated = run(step, arguments, memory_budget=budget, microbatches=4, recompute="none")
    assert accumulated["microbatches"] == 4 and "4 micro-batches" in accumulated["summary"]
    assert accumulated["matmul_flops"] == pytest.approx(roomy["matmul_flops"], rel=0.01)

    budget = int(0.5 * roomy["peak_bytes"])
    recomputed = run(step, arguments, memory_budget=budget, microbatches=1)
    assert recomputed["peak_bytes"] <= budget and "recomputed" in recomputed["summary"]
    assert recomputed["matmul_flops"] > roomy["matmul_flops"]
    assert recomputed["model_flops"] == pytest.approx(roomy["model_flops"], rel=0.01)

    chosen = run(step, arguments, memory_budget=budget)
    assert chosen["step_seconds"] <= 1.02 * recomputed["step_seconds"]


def test_a_scan_stores_no_cheap_residuals_even_with_room(draw):
    def loss(weights, x):
        return jax.lax.scan(lambda h, w: (jax.nn.gelu(h @ w), None), x, weights)[0].sum()

    def plan(**options):
        sharded = shardopt.jit(jax.grad(loss), mesh={"dp": 2}, cluster="h100", **options)
        shapes = (16, 1024, 1024), (65536, 1024)
        return sharded.report(*(jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes))

    chosen = plan()
    kept = plan(plan="propagate", in_shardings=(shardopt.P(), shardopt.P("dp")))
    assert chosen["peak_bytes"] < 0.6 * kept["peak_bytes"]
    assert chosen["matmul_flops"] == kept["matmul_flops"]


def test_gradients_are_reduced_once_after_the_loop(draw):
    step = jax.grad(lambda w, x: jnp.tanh(x @ w).sum())
    sharded = shardopt.jit(
        step,
        mesh={"dp": 2},
        in_shardings=(shardopt.P(), shardopt.P("dp")),
        out_shardings=shardopt.P(),
        microbatches=8,
    )
    (collective,) = sharded.report(draw(32, 48), draw(64, 32))["collectives"]
    assert (collective["kind"], collective["count"]) == ("all_reduce", 1)


def test_logits_never_exist_whole(draw):
    def loss(head, x, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(x @ head), labels[:, None], 1).mean()

    arguments = draw(8, 2000), draw(512, 8), np.arange(512, dtype=np.int32)
    logits = 4 * 512 * 2000
    report = run(jax.value_and_grad(loss), arguments, microbatches=1, memory_budget=logits // 8)
    assert report["peak_bytes"] <= logits // 8


def test_logits_are_chunked_behind_large_activations(draw):
    def loss(weights, x, labels):
        x, _ = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights[0])
        scores = jax.nn.log_softmax(jnp.sin(x) @ weights[1])
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    weights = 0.1 * draw(2, 64, 64), draw(64, 2000)
    logits = 4 * 1024 * 2000
    arguments = weights, draw(1024, 64), np.arange(1024, dtype=np.int32)
    report = run(jax.value_and_grad(loss), arguments, microbatches=1, memory_budget=logits // 3)
    assert report["peak_bytes"] <= logits // 3


def test_an_error_about_memory_names_what_mixes_the_batch(draw):
    def loss(w, x):
        h = x @ w[0]
        return jnp.tanh((h - h.mean(0)) @ w[1]).sum()

    sharded = shardopt.jit(jax.grad(loss), devices=2, memory_budget=1000)
    with pytest.raises(shardopt.CompileError, match="the loop over micro-batches stops at"):
        sharded.report([draw(16, 24), draw(24, 8)], draw(32, 16))


def test_the_loop_stops_where_the_batch_is_mixed(draw):
    def loss(w, x):
        h = x @ w[0]
        return jnp.tanh((h - h.mean(0)) @ w[1]).sum()

    report = run(jax.grad(loss), ([draw(16, 24), draw(24, 8)], draw(32, 16)), microbatches=4)
    assert "the loop over micro-batches stops at" in str(report)


def test_memory_goes_by_the_users_names():
    job = plan_llama.JOBS["llama2-7b"]
    report = plan_llama.plan(job)
    weights = 4 * sum(w.size for w in plan_llama.describe_arguments(job)[0].values())
    memory = report["memory"]
    assert report["fits"] and memory["optimizer_state"] == pytest.approx(2 * weights / 8, rel=0.01)
    assert memory["weights"] >= weights / 8 and memory["gradients"] >= weights / 16
    assert sum(memory.values()) == pytest.approx(report["peak_bytes"], rel=0.1)
    names = {row["tensor"] for row in report["live_at_peak"]}
    assert "the gradient of `params['down']`" in names
    assert any(name.startswith("a copy of `params[") for name in names)
    assert 0.3 < report["model_flops_utilization"] < 0.8
    assert report["compute"][0]["source"].startswith(plan_llama.__file__)


def test_the_readme_shows_this_report(root):
    readme = (root / "README.md").read_text()
    shown = readme.split("llama2-7b\n")[1].split("\n...")[0]
    report = plan_llama.plan(plan_llama.JOBS["llama2-7b"])
    if jax.__version__ == re.search(r"shapes alone with JAX ([\d.]+),", readme)[1]:
        assert str(report).startswith(shown)
    # Another release keeps other residuals, so the planner spends the budget a little differently.
    figure = re.compile(r"\d+\.\d+")
    assert figure.sub("#", str(report)).startswith(figure.sub("#", shown))
    seconds = float(re.search(r"step takes ([\d.]+) s", shown)[1])
    assert report["step_seconds"] == pytest.approx(seconds, rel=0.01)


def test_a_masked_mean_and_dropout_do_not_stop_the_loop(draw):
    def loss(w, x, mask, key):
        h = jnp.tanh(x @ w) * jax.random.bernoulli(key, 0.8, x.shape)
        return (((h @ w) ** 2).sum(-1) * mask).sum() / mask.sum()

    arguments = draw(12, 12), draw(16, 8, 12), draw(16, 8) > 0, np.uint32([1, 2])
    whole, split = (run(jax.value_and_grad(loss), arguments, microbatches=n) for n in (1, 8))
    assert split["peak_bytes"] < whole["peak_bytes"] / 2 and "stops at" not in str(split)
