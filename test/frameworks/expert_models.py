"""Mixtures of experts, in the spellings that users have."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from shardopt import P

TOKENS, WIDTH, HIDDEN, EXPERTS, DEVICES = 64, 8, 256, 8, 4
# Arithmetic is slow on it, so that small shapes get the plans that large ones would.
SLOW = {
    "device": {"flops": {"f32": 1e10}, "memory_bandwidth": 1e10, "memory": 1e10},
    "links": [{"bandwidth": 1e8, "latency": 1e-8}],
}


def run_experts(p, rows, sizes):
    return lax.ragged_dot(jax.nn.silu(lax.ragged_dot(rows, p["up"], sizes)), p["down"], sizes)


def route(p, x, chosen=2):
    return lax.top_k(jax.nn.softmax(x @ p["router"]), chosen)


def by_argsort(p, x, chosen=2):
    odds, ids = route(p, x, chosen)
    order = jnp.argsort(ids.ravel())
    y = run_experts(p, x[order // chosen], jnp.bincount(ids.ravel(), length=EXPERTS))
    return (y[jnp.argsort(order)].reshape(*odds.shape, -1) * odds[..., None]).sum(1)


def by_repeat_and_take(p, x):
    odds, ids = route(p, x)
    order = jnp.argsort(ids.ravel())
    rows = jnp.take(jnp.repeat(x, 2, 0), order, axis=0)
    y = run_experts(p, rows, jax.nn.one_hot(ids, EXPERTS, dtype="int32").sum((0, 1)))
    y = jnp.take(y, jnp.argsort(order), axis=0)
    return jnp.einsum("tkd,tk->td", y.reshape(*odds.shape, -1), odds)


def by_scatter(p, x):
    odds, ids = route(p, x)
    order = jnp.argsort(ids.ravel())
    y = run_experts(p, x[order // 2], jnp.zeros(EXPERTS, "int32").at[ids.ravel()].add(1))
    y = jnp.zeros_like(y).at[order].set(y)
    return (y.reshape(*odds.shape, -1) * odds[..., None]).sum(1)


def by_segment_sum(p, x):
    odds, ids = route(p, x)
    keys, order = lax.sort_key_val(ids.ravel(), jnp.arange(ids.size))
    tokens = jnp.repeat(jnp.arange(len(x)), 2)[order]
    y = run_experts(p, x[tokens], jnp.bincount(keys, length=EXPERTS))
    return jax.ops.segment_sum(y * odds.ravel()[order, None], tokens, len(x))


def with_bias_and_argmax(p, x):
    scores = jax.nn.softmax(x @ p["router"])
    ids = scores.argmax(-1)
    order, sizes = jnp.argsort(ids), jnp.bincount(ids, length=EXPERTS)
    hidden = lax.ragged_dot(x[order], p["up"], sizes) + p["up"][:, 0][ids[order]]
    inverse = jnp.zeros_like(order).at[order].set(jnp.arange(len(x)))
    return lax.ragged_dot(jnp.tanh(hidden), p["down"], sizes)[inverse] * scores.max(-1)[:, None]


def in_a_scan(p, x):
    layers = jax.tree.map(lambda w: jnp.stack([w, w / 2]), p)
    return lax.scan(lambda x, w: (x + by_argsort(w, x), None), x, layers)[0]


SPELLINGS = {
    function.__name__: function
    for function in (
        by_argsort,
        by_repeat_and_take,
        by_scatter,
        by_segment_sum,
        with_bias_and_argmax,
        in_a_scan,
    )
} | {"checkpointed": jax.checkpoint(by_argsort), "top_one": lambda p, x: by_argsort(p, x, 1)}


def draw_arguments(load):
    """With "empty", half of the experts get no token. With "skewed", one device gets all."""
    rng = np.random.default_rng(0)
    shapes = {
        "router": (WIDTH, EXPERTS),
        "up": (EXPERTS, WIDTH, HIDDEN),
        "down": (EXPERTS, HIDDEN, WIDTH),
    }
    p = {name: rng.standard_normal(shape, "f4") / 8 for name, shape in shapes.items()}
    x = rng.standard_normal((TOKENS, WIDTH), "f4")
    if load != "even":
        x[:, 0], p["router"][0, slice(2) if load == "skewed" else slice(1, None, 2)] = 3, 2
    return p, x


def check(jit, name="by_argsort", loads=("even", "empty", "skewed"), **options):
    """Holds the loss and its gradients against JAX's, and returns the sharded step."""
    step = jax.value_and_grad(lambda p, x: ((x + SPELLINGS[name](p, x)) ** 2).mean(), (0, 1))
    specs = {"router": P(), "up": P("ep"), "down": P("ep")}, P("ep")
    pins = {"mesh": {"ep": DEVICES}, "in_shardings": specs, "out_shardings": (P(), specs)}
    sharded = jit(step, cluster=SLOW, **pins | options)
    for load in loads:
        arguments = draw_arguments(load)
        results = map(jax.tree.leaves, (sharded(*arguments), jax.jit(step)(*arguments)))
        for have, want in zip(*results, strict=True):
            np.testing.assert_allclose(
                np.asarray(have), want, rtol=1e-4, atol=1e-4 * abs(want).max()
            )
    return sharded
