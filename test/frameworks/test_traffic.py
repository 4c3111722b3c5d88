"""Everyday spellings in which few elements, or none, have to move."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import shardopt
from shardopt import P

# Only bytes count on it.
CLUSTER = {
    "device": {"flops": {"f32": 1e13}, "memory_bandwidth": 1e12, "memory": 1e10},
    "links": [{"bandwidth": 1e8, "latency": 0}],
}
X, WHOLE, SECOND = P("x"), P(), P(None, "x")


def merged_attention(q):
    flat = q.transpose(0, 2, 1, 3).reshape(8, 16, 8)
    return (jax.nn.softmax(flat @ flat.mT) @ flat).reshape(2, 4, 16, 8).transpose(0, 2, 1, 3)


def flat_loss(z):
    return jax.grad(
        lambda z: -jax.nn.log_softmax(z.reshape(-1, 8))[jnp.arange(64), pick(z).ravel()].sum()
    )(z)


def pick(z):
    return lax.stop_gradient(z).argmin(-1)


def stencil(a, mode, shifts):
    p = jnp.pad(a, 2, mode=mode)
    return sum(p[2 + i : 34 + i, 2 + j : 18 + j] for i, j in shifts)


def running_mean(w, xs):
    def add(mean, pair):
        count, x = pair
        return mean + (x.T @ jnp.tanh(x @ w) - mean) / jnp.maximum(count, 1.0), None

    return lax.scan(add, jnp.zeros_like(w), (xs[:, 0, 0] * 0 + 2, xs))[0]


def orthogonalize(g):
    def refine(_, g):
        return 1.5 * g - 0.5 * g @ g.T @ g

    return lax.fori_loop(0, 5, refine, g / jnp.linalg.norm(g))


NINE = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
WIDE = [(i, 0) for i in range(-2, 3)]
# The function, the shape and the sharding of each argument, that of the result, and the most bytes
# in the calls of a step.
CASES = {
    "linear": (
        lambda a, w: jnp.tanh(a.reshape(-1, 8) @ w).reshape(2, 16, 8),
        [((2, 16, 8), SECOND), ((8, 8), WHOLE)],
        SECOND,
        0,
    ),
    "vdot": (jnp.vdot, [((4, 32), SECOND)] * 2, WHOLE, 4),
    "flat_loss": (flat_loss, [((4, 16, 8), SECOND)], SECOND, 0),
    "merged_heads": (
        merged_attention,
        [((2, 16, 4, 8), P(None, None, "x"))],
        P(None, None, "x"),
        0,
    ),
    "cache_write": (
        lambda c, k: c.at[jnp.arange(8), pick(k)].set(k),
        [((8, 4, 4), X), ((8, 4), X)],
        X,
        0,
    ),
    "repeat": (lambda a: a[jnp.arange(48) // 3], [((16, 4), X)], X, 0),
    "repeat_gradient": (
        jax.grad(lambda a: jnp.sin(a[np.arange(32) // 2]).sum()),
        [((16, 4), X)],
        X,
        0,
    ),
    "swap_pairs": (lambda a: a[np.arange(16) ^ 1], [((16, 4), X)], X, 0),
    "every_other": (lambda a: a[np.arange(0, 32, 2)], [((32, 4), X)], X, 0),
    "diagonal": (lambda a: a[jnp.arange(16), jnp.arange(16)], [((16, 16), X)], X, 0),
    "nine_points": (lambda a: stencil(a, "wrap", NINE), [((32, 16), X)], X, 2 * 80),
    "wide_stencil": (lambda a: stencil(a, "constant", WIDE), [((32, 16), X)], X, 4 * 64),
    "columns": (lambda a: stencil(a, "constant", NINE), [((32, 16), SECOND)], SECOND, 2 * 144),
    "largest": (lambda a: jnp.sort(a)[-4:], [((1024,), X)], WHOLE, 128),
    "descending": (lambda a: jnp.argsort(jnp.round(a))[::-1][:4], [((1024,), X)], WHOLE, 192),
    "map": (
        lambda a, w: lax.map(lambda row: jnp.sort(row @ w), a),
        [((16, 8), X), ((8, 8), WHOLE)],
        X,
        0,
    ),
    "running_mean": (
        running_mean,
        [((16, 16), WHOLE), ((8, 64, 16), SECOND)],
        WHOLE,
        2 * 1024 + 128,
    ),
    "muon": (lambda *g: list(map(orthogonalize, g)), [((32, 32), X)] * 4, X, 8 * 4096),
}


@pytest.mark.parametrize("name", CASES)
def test_sends_little(name, draw):
    function, tensors, result, most = CASES[name]
    arguments, specs = [draw(*shape) for shape, _ in tensors], tuple(spec for _, spec in tensors)
    sharded = shardopt.jit(
        function, mesh={"x": 4}, in_shardings=specs, out_shardings=result, cluster=CLUSTER
    )
    results = map(jax.tree.leaves, (sharded(*arguments), jax.jit(function)(*arguments)))
    for have, want in zip(*results, strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-4, atol=1e-4)
    assert sum(row["bytes"] * row["count"] for row in sharded.last_step()["collectives"]) <= most
