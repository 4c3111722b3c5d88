"""Meshes whose axes are explicit, as `jax.make_mesh` gives them."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

import shardopt

MESH = AbstractMesh((2,), ("x",), axis_types=(AxisType.Explicit,))
pytestmark = pytest.mark.filterwarnings("error")


def cross_entropy(logits):
    labels = jnp.argmax(logits * logits, 1, keepdims=True)
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels, 1).mean()


def test_keeps_the_axes_explicit(draw):
    seen = []

    def transpose_split(x):
        y = jax.sharding.reshard(x, P(None, "x"))
        seen.extend(jax.typeof(value).sharding.spec for value in (x, y))
        return y

    x = draw(4, 6)
    sharded = shardopt.jit(transpose_split, mesh=MESH, in_shardings=P("x"))
    np.testing.assert_array_equal(sharded(x), x)
    assert seen == [P("x", None), P(None, "x")]
    assert [call["kind"] for call in sharded.last_step()["collectives"]] == ["all_to_all"]


@pytest.mark.parametrize("function", [lambda x: x.argmax(1), jnp.sort, jax.grad(cross_entropy)])
def test_runs_ops_that_have_bodies(function, draw):
    x = draw(4, 6)
    have = shardopt.jit(function, mesh=MESH, in_shardings=P("x"))(x)
    np.testing.assert_allclose(have, function(x), atol=1e-6)


def test_says_so_if_it_needs_automatic_axes(draw):
    x = draw(4, 6)
    with pytest.warns(UserWarning, match="as if they were automatic"):
        have = shardopt.jit(lambda x: x.T @ x, mesh=MESH, in_shardings=P("x"))(x)
    np.testing.assert_allclose(have, x.T @ x, atol=1e-5)


def test_runs_what_jax_itself_maps_over_explicit_axes(draw):
    def sample(x):
        return jax.random.gamma(jax.random.key(0), x * x + 1)

    x = draw(4, 6)
    # Only later releases of JAX do so.
    warnings.filterwarnings("ignore", ".*as if they were automatic")
    have = shardopt.jit(sample, mesh=MESH, in_shardings=P("x"))(x)
    np.testing.assert_allclose(have, sample(x), rtol=1e-3)
