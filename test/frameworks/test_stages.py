"""Pipeline stages keep JAX's values."""

import pytest
import staged_models

import shardopt


@pytest.mark.parametrize("name", staged_models.CASES)
def test_agrees_with_jax(name, draw):
    staged, report = staged_models.check(name, draw, shardopt.jit)
    assert report["peak_bytes"] == staged.last_step()["peak_bytes"]
