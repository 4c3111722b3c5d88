"""Pipeline stages keep JAX's values."""

import jax.numpy as jnp
import plan_llama
import pytest
import staged_models

import shardopt


@pytest.mark.parametrize("name", staged_models.CASES)
def test_agrees_with_jax(name, draw):
    staged, report = staged_models.check(name, draw, shardopt.jit)
    assert report["peak_bytes"] == staged.last_step()["peak_bytes"]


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
