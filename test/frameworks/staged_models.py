"""Training steps that pipeline stages must run, each with its arguments and its options."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import plan_llama

from shardopt import P

LLAMA = plan_llama.Job(5, 16, 4, 2, 32, 40, batch=8, tokens=8, devices=4)
# Slow arithmetic gives small shapes the plans of large ones.
CLUSTER = {
    "device": {"flops": {"f32": 1e9}, "memory_bandwidth": 1e9, "memory": 1e9},
    "links": [{"bandwidth": 1e9, "latency": 1e-8}],
}
IDS = np.random.default_rng(0).integers(LLAMA.words, size=(8, 9), dtype=np.int32)


def llama(draw, **changes):
    job = dataclasses.replace(LLAMA, **changes)
    shapes = plan_llama.describe_arguments(job)[0]
    params = {name: 0.2 * draw(*shaped.shape) for name, shaped in shapes.items()}
    zeros, ones = (jax.tree.map(fill, params) for fill in (np.zeros_like, np.ones_like))
    return plan_llama.make_step(job, jnp.float32), (params, zeros, ones, IDS)


def descend(loss):
    def step(params, ids):
        value, grads = jax.value_and_grad(loss)(params, ids)
        return jax.tree.map(jnp.subtract, params, grads), value

    return step


def score(x, table, ids):
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ table.T), ids[:, 1:, None], -1).mean()


def run_layer(x, layer):
    return x + jnp.tanh(x @ layer["up"] + layer["bias"]) @ layer["down"]


def draw_layer(draw, *count):
    shapes = {"up": (16, 24), "bias": (24,), "down": (24, 16)}
    return {name: 0.2 * draw(*count, *shape) for name, shape in shapes.items()}


def tied_list(draw):
    """Each layer has weights of its own, and the head is the embedding."""

    def loss(params, ids):
        x = params["table"][ids[:, :-1]]
        for layer in params["layers"]:
            x = run_layer(x, layer)
        return score(x, params["table"], ids)

    params = {"table": draw(40, 16), "layers": [draw_layer(draw) for _ in range(6)]}
    return descend(loss), (params, IDS)


def tied_stack(draw, unroll=1):
    def loss(params, ids):
        body = jax.checkpoint(lambda x, layer: (run_layer(x, layer), None))
        x, _ = jax.lax.scan(body, params["table"][ids[:, :-1]], params["layers"], unroll=unroll)
        return score(x, params["table"], ids)

    return descend(loss), ({"table": draw(40, 16), "layers": draw_layer(draw, 8)}, IDS)


def indexed(draw, unroll=False):
    def loss(params, ids):
        def body(i, x):
            return run_layer(x, {name: stack[i] for name, stack in params["layers"].items()})

        x = params["table"][ids[:, :-1]]
        if unroll:
            for i in range(6):
                x = body(i, x)
        else:
            x = jax.lax.fori_loop(0, 6, body, x)
        return score(x, params["table"], ids)

    return descend(loss), ({"table": draw(40, 16), "layers": draw_layer(draw, 6)}, IDS)


def with_layer_metrics(draw):
    """The maximum is negative, so that a start from zeros would show."""

    def loss(params, ids):
        def body(carried, layer):
            x = run_layer(carried[0], layer)
            spread = jnp.sqrt((x * x).mean() - x.mean() ** 2)
            return (x, jnp.minimum(carried[1], x.min())), (spread, (x - 99).max())

        start = params["table"][ids[:, :-1]], jnp.float32(0)
        (x, least), logged = jax.lax.scan(body, start, params["layers"])
        return score(x, params["table"], ids), (least, logged)

    def step(params, ids):
        outputs, grads = jax.value_and_grad(loss, has_aux=True)(params, ids)
        return jax.tree.map(jnp.subtract, params, grads), outputs

    return step, ({"table": draw(40, 16), "layers": draw_layer(draw, 6)}, IDS)


def with_metrics(draw, words=40):
    """Its loss also gives extremes over the batch, and a value for each sequence."""

    def loss(params, ids):
        def body(x, layer):
            return run_layer(x, layer), None

        x, _ = jax.lax.scan(body, params["table"][ids[:, :-1]], params["layers"])
        logits = x @ params["head"].T
        losses = -jnp.take_along_axis(jax.nn.log_softmax(logits), ids[:, 1:, None], -1)
        return losses.mean(), (logits.max(), logits.min((0, 1)), losses.sum((1, 2)))

    def step(params, ids):
        (value, metrics), grads = jax.value_and_grad(loss, has_aux=True)(params, ids)
        return jax.tree.map(jnp.subtract, params, grads), (value, metrics)

    params = {"table": draw(40, 16), "head": 0.2 * draw(words, 16), "layers": draw_layer(draw, 6)}
    return step, (params, IDS)


SHARED = {"schedule": "shared-loss", "microbatches": 4}
PINNED = {"table": P(), "layers": P("pp")}
CASES = {
    "1f1b": (llama, {"devices": 4, "stages": 2, "microbatches": 4, "schedule": "1f1b"}),
    "zero-bubble": (llama, {"devices": 4, "stages": 4, "schedule": "zero-bubble"}),
    "unrolled": (
        lambda draw: llama(draw, is_unrolled=True),
        {"devices": 4, "stages": 2, "microbatches": 2, "interleave": 2},
    ),
    "tied-list": (tied_list, {"devices": 3, "stages": 3, "microbatches": 4}),
    "unrolled-scan": (
        lambda draw: tied_stack(draw, unroll=True),
        {"devices": 2, "stages": 2, "microbatches": 2},
    ),
    "indexed": (indexed, {"devices": 3, "stages": 3, "microbatches": 4, "interleave": 2}),
    "indexed-unrolled": (
        lambda draw: indexed(draw, unroll=True),
        {"devices": 2, "stages": 2, "microbatches": 2},
    ),
    "layer-metrics": (with_layer_metrics, {"devices": 3, "stages": 3, **SHARED}),
    "shared-loss": (with_metrics, {"devices": 3, "stages": 3, "interleave": 2, **SHARED}),
    # The logits, but not the head, are too large a share of this budget.
    "shared-loss-in-chunks": (
        lambda draw: with_metrics(draw, words=2048),
        {"devices": 2, "stages": 2, "memory_budget": "5MB", **SHARED, "microbatches": 2},
    ),
    "shared-tied-loss": (tied_stack, {"devices": 4, "stages": 2, "interleave": 2, **SHARED}),
    "pinned-interleaved": (
        tied_stack,
        {
            "mesh": {"pp": 2, "dp": 2},
            "in_shardings": (PINNED, P("dp")),
            "out_shardings": (PINNED, P()),
            "stage_axis": "pp",
            "microbatches": 4,
            "interleave": 2,
        },
    ),
}


def check(name, draw, jit):
    """Takes two steps, so that the results must serve as arguments, in the user's order."""
    make, options = CASES[name]
    step, arguments = make(draw)
    staged = jit(step, cluster=CLUSTER, **options)
    ours = theirs = arguments[:-1]
    for _ in range(2):
        *ours, loss = staged(*ours, IDS)
        *theirs, wanted = jax.jit(step)(*theirs, IDS)
        for have, want in zip(*map(jax.tree.leaves, ([ours, loss], [theirs, wanted])), strict=True):
            assert np.linalg.norm(np.asarray(have) - want) <= 2e-4 * np.linalg.norm(want)
    report = staged.report(*arguments)
    assert len(report["pipeline"]["stages"]) == options.get("stages", 2)
    return staged, report
