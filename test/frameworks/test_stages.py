"""Pipeline stages keep JAX's values."""

import jax
import jax.numpy as jnp
import numpy as np
import plan_llama
import pytest
import staged_models

import shardopt


@pytest.mark.parametrize("name", staged_models.CASES)
def test_agrees_with_jax(name, draw):
    staged, report = staged_models.check(name, draw, shardopt.jit)
    assert report["peak_bytes"] == staged.last_step()["peak_bytes"]


def test_indexed_layers_keep_their_weights_on_their_stages(draw):
    step, arguments = staged_models.indexed(draw)
    options = {"devices": 2, "stages": 2, "microbatches": 4, "cluster": staged_models.CLUSTER}
    report = shardopt.jit(step, **options).report(*arguments)
    assert "forward only" not in report["summary"]
    # Only an activation and its gradient go from stage to stage.
    sent = sum(row["bytes"] for row in report["collectives"] if "permute" in row["kind"])
    assert 0 < sent <= 2 * 8 * 8 * 16 * 4


def test_evens_out_a_large_loss_unasked():
    job = plan_llama.Job(8, 1024, 8, 8, 2048, 131072, batch=64, tokens=1024, devices=4)
    step, shapes = plan_llama.make_step(job, jnp.bfloat16), plan_llama.describe_arguments(job)
    chosen, last = (
        shardopt.jit(step, devices=4, stages=4, cluster="h100", **options).report(*shapes)
        for options in ({}, {"schedule": "interleaved"})
    )
    assert "shared loss" in chosen["summary"]
    busy = [stage["busy_seconds"] for stage in chosen["pipeline"]["stages"]]
    assert max(busy) < 1.15 * min(busy)
    assert chosen["step_seconds"] < 0.8 * last["step_seconds"]


@pytest.fixture
def interleaved(draw):
    """A step, the same in stages, and the state that this returns."""
    step, (params, ids) = staged_models.tied_stack(draw)
    staged = shardopt.jit(step, devices=2, stages=2, interleave=2, cluster=staged_models.CLUSTER)
    return step, staged, staged(params, ids)[0]


def test_saves_interleaved_layers_in_their_own_order(interleaved, tmp_path):
    stack = interleaved[2]["layers"]["up"]
    whole = np.asarray(stack)
    assert [shard.index[0].start for shard in stack.addressable_shards] == [0, 4, 2, 6]
    for shard in stack.addressable_shards:
        np.testing.assert_array_equal(shard.data, whole[shard.index])
    shardopt.save({"stack": stack}, tmp_path)
    np.testing.assert_array_equal(shardopt.load(tmp_path)["stack"], whole)


def test_keeps_its_stages_for_a_smaller_batch(interleaved):
    step, staged, state = interleaved
    ids = staged_models.IDS[:4]
    wanted = jax.jit(step)(jax.tree.map(np.asarray, state), ids)[1]
    np.testing.assert_allclose(staged(state, ids)[1], wanted, rtol=1e-4)
    assert len(staged.report(state, ids)["pipeline"]["stages"]) == 2


def test_gives_its_state_to_a_function_with_no_layers(interleaved):
    stack = interleaved[2]["layers"]["up"]
    sums = shardopt.jit(lambda w: w.sum((1, 2)), devices=2)(stack)
    np.testing.assert_allclose(sums, np.asarray(stack).sum((1, 2)), atol=1e-4)
