"""Pipeline stages on XLA."""

from functools import partial

import pytest
import staged_models

import shardopt


@pytest.mark.parametrize("name", staged_models.CASES)
def test_agrees_with_jax(name, draw):
    staged_models.check(name, draw, partial(shardopt.jit, backend="xla"))
