"""Mixtures of experts on XLA."""

from functools import partial

import expert_models
import pytest

import shardopt


@pytest.mark.parametrize("name", ["by_argsort", "in_a_scan"])
def test_agrees_with_jax(name):
    specs = (
        {"router": shardopt.P(), "up": shardopt.P("ep"), "down": shardopt.P("ep")},
        shardopt.P(("dp", "ep")),
    )
    pins = {"mesh": {"dp": 2, "ep": 4}, "in_shardings": specs, "out_shardings": None}
    expert_models.check(partial(shardopt.jit, backend="xla"), name, **pins)
