"""Mixtures of experts, and lookups that are routed as their tokens are."""

import dataclasses

import expert_models
import jax
import jax.numpy as jnp
import numpy as np
import plan_experts
import pytest
from expert_models import DEVICES, HIDDEN, SLOW, TOKENS, WIDTH, draw_arguments
from harness import Tools

import shardopt
from shardopt import P, _installation


def count_bytes(figures, kind=None):
    rows = figures["collectives"]
    return sum(row["bytes"] * row["count"] for row in rows if kind in (None, row["kind"]))


@pytest.mark.parametrize("name", expert_models.SPELLINGS)
def test_tokens_go_only_to_their_experts(name):
    report = expert_models.check(shardopt.jit, name).report(*draw_arguments("even"))
    rows = {"top_one": 1, "with_bias_and_argmax": 1, "in_a_scan": 4}.get(name, 2) * TOKENS / DEVICES
    # Out and back in both passes. A checkpoint does so once more.
    trips, products = (6, 8) if name == "checkpointed" else (4, 6)
    # A bias is looked up at home, so its rows make two trips more.
    trips += 2 * HIDDEN // WIDTH * (name == "with_bias_and_argmax")
    assert 0 < count_bytes(report, "all_to_all") <= 1.3 * trips * rows * WIDTH * 4
    assert report["matmul_flops"] <= 1.1 * products * 2 * rows * WIDTH * HIDDEN
    assert not any("the sort" in row["reason"] for row in report["collectives"])


def test_counters_give_what_moved_and_skew_gives_its_price():
    step = expert_models.check(shardopt.jit, loads=["even"])
    even = step.last_step()
    step(*draw_arguments("skewed"))
    assert count_bytes(step.last_step(), "all_to_all") > 1.5 * count_bytes(even, "all_to_all")
    assert step.last_step()["matmul_flops"] > 2 * even["matmul_flops"]
    reports = [
        one.report(*draw_arguments("even"))
        for one in (step, expert_models.check(shardopt.jit, skew=2))
    ]
    assert not reports[0]["exact"]
    assert reports[1]["step_seconds"] > 1.2 * reports[0]["step_seconds"]


def test_experts_and_their_widths_are_split_at_once():
    weights = {"router": P(), "up": P("ep", None, "tp"), "down": P("ep", "tp")}
    mesh = {"dp": 2, "ep": 2, "tp": 2}
    specs = weights, P(("dp", "ep"))
    expert_models.check(shardopt.jit, mesh=mesh, in_shardings=specs, out_shardings=(P(), specs))


@pytest.mark.parametrize("spec", [P("x"), P(None, "x"), P(None, None, "x")])
def test_ragged_dot_and_its_gradients_on_any_split(spec, draw):
    # Some groups are empty, and the last rows are in none.
    sizes = np.array([0, 5, 0, 9, 1, 0], "i4")
    step = jax.grad(lambda x, w, n: jnp.sin(jax.lax.ragged_dot(x, w, n)).sum(), (0, 1))
    arguments = draw(18, 5), draw(6, 5, 7), sizes
    sharded = shardopt.jit(step, mesh={"x": 4}, in_shardings=(P("x"), spec, P()), plan="propagate")
    for have, want in zip(sharded(*arguments), step(*arguments), strict=True):
        np.testing.assert_allclose(have, want, atol=1e-4)


@pytest.mark.parametrize("hot", [False, True])
def test_a_lookup_sends_each_index_to_its_owner(hot, draw):
    step = jax.value_and_grad(lambda table, ids: jnp.sin(table[ids]).sum())
    table, ids = (
        draw(8192, 32),
        np.random.default_rng(0).integers(3 if hot else 8192, size=2048, dtype="i4"),
    )
    specs = P("x"), P("x")
    sharded = shardopt.jit(
        step, mesh={"x": 8}, in_shardings=specs, out_shardings=(P(), P("x")), cluster=SLOW
    )
    for have, want in zip(sharded(table, ids), step(table, ids), strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-3, atol=1e-3)
    assert hot or count_bytes(sharded.last_step()) < 3 * 256 * 32 * 4


@pytest.mark.parametrize("options", [{"microbatches": 2}, {"stages": 2, "microbatches": 2}])
def test_a_whole_step_in_micro_batches_and_stages(options, draw):
    sizes = {
        "layers": 2,
        "width": 16,
        "heads": 2,
        "key_heads": 1,
        "ffn": 32,
        "experts": 4,
        "words": 32,
    }
    job = dataclasses.replace(plan_experts.JOBS["mixtral-8x7b"], batch=8, tokens=8, **sizes)
    shapes = plan_experts.describe_arguments(job)
    params = jax.tree.map(lambda kind: draw(*kind.shape) / 4, shapes[0])
    ids = np.random.default_rng(0).integers(job.words, size=shapes[3].shape, dtype="i4")
    step = jax.value_and_grad(lambda p, ids: plan_experts.compute_loss(job, jnp.float32, p, ids))
    sharded = shardopt.jit(step, devices=4, cluster=SLOW, **options)
    results = map(jax.tree.leaves, (sharded(params, ids), jax.jit(step)(params, ids)))
    for have, want in zip(*results, strict=True):
        np.testing.assert_allclose(have, want, atol=1e-5)


def test_text_that_was_lowered_for_a_cpu_gets_grouped_products(draw, tmp_path):
    step = jax.jit(jax.grad(lambda x, w, n: jnp.sin(jax.lax.ragged_dot(x, w, n)).sum(), (0, 1)))
    arguments = draw(18, 5), draw(6, 5, 7), np.array([0, 5, 0, 9, 1, 0], "i4")
    text, tools = (
        step.lower(*arguments).as_text(),
        Tools(_installation.find("bin/shard-opt").parent),
    )
    assert 'ragged_dot"' not in text
    (path := tmp_path / "step.mlir").write_text(text)
    assert (
        tools.call("shard-opt", path, "--spmd-localize").stdout.count("= spmd.grouped_matmul") == 3
    )
    for have, want in zip(tools.run(text, arguments), step(*arguments), strict=True):
        np.testing.assert_allclose(have, want, atol=1e-4)


@pytest.mark.parametrize(
    ("shapes", "numbers"),
    [
        # Batch dimensions, ragged rows that have rows around them, a ragged sum, a ragged batch.
        (((2, 9, 4), (3, 2, 4, 5), (2, 3)), ((([2], [2]), ([0], [1])), [1], [0])),
        (((2, 9, 3, 4), (3, 5, 4), (2, 3)), ((([3], [2]), ([], [])), [1], [0])),
        (((4, 9), (9, 5), (3,)), ((([1], [0]), ([], [])), [1], [])),
        (((2, 4, 9), (2, 9, 5), (2, 3)), ((([2], [1]), ([0], [0])), [2], [])),
        (((9, 2, 4), (9, 4, 5), (3,)), ((([2], [1]), ([0], [0])), [0], [])),
    ],
)
def test_every_form_of_ragged_dot_general(shapes, numbers, draw):
    def multiply(*operands):
        return jax.lax.ragged_dot_general(*operands, jax.lax.RaggedDotDimensionNumbers(*numbers))

    sizes = np.array([[4, 0, 5], [1, 6, 2]], "i4")
    arguments = draw(*shapes[0]), draw(*shapes[1]), sizes if len(shapes[2]) == 2 else sizes[0]
    specs = P(None, "x"), P(), P()
    sharded = shardopt.jit(multiply, mesh={"x": 2}, in_shardings=specs, plan="propagate")
    np.testing.assert_allclose(sharded(*arguments), multiply(*arguments), atol=1e-5)
