"""Trains a small transformer with Adam on a 2x2 mesh, to continue arithmetic sequences.

pip install 'shardopt[jax]'
python train_transformer.py
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

import shardopt

WORDS, LENGTH, WIDTH, HEADS, LAYERS, BATCH, STEPS = 31, 16, 64, 4, 2, 16, 50

# Megatron's splits. The planner chooses where there is None, and for Adam's moments.
LAYER_SPECS = {
    "qkv": P(None, None, "tp"),
    "out": P("tp"),
    "up": P(None, "tp"),
    "down": P("tp"),
}
SPECS = {"words": P("tp"), "places": None, "layers": [LAYER_SPECS] * LAYERS}


def initialize() -> Any:
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return rng.normal(0, 0.05, shape).astype(np.float32)

    layers = [
        {
            "qkv": draw(WIDTH, 3, HEADS, WIDTH // HEADS),
            "out": draw(HEADS, WIDTH // HEADS, WIDTH),
            "up": draw(WIDTH, 4 * WIDTH),
            "down": draw(4 * WIDTH, WIDTH),
        }
        for _ in range(LAYERS)
    ]
    return {"words": draw(WORDS, WIDTH), "places": draw(LENGTH, WIDTH), "layers": layers}


def draw_batches() -> Iterator[Any]:
    rng = np.random.default_rng(1)
    for _ in range(STEPS):
        first, stride = rng.integers(WORDS, size=(BATCH, 1)), rng.integers(1, 3, (BATCH, 1))
        yield (first + stride * np.arange(LENGTH + 1)) % WORDS


def normalize(x: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def compute_loss(params: Any, batch: Any) -> Any:
    x = params["words"][batch[:, :-1]] + params["places"]
    for layer in params["layers"]:
        query, key, value = jnp.einsum("btw,wshd->sbthd", normalize(x), layer["qkv"])
        mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
        x += jnp.einsum("bthd,hdw->btw", mixed, layer["out"])
        x += jax.nn.gelu(normalize(x) @ layer["up"]) @ layer["down"]
    scores = jax.nn.log_softmax(normalize(x) @ params["words"].T)
    return -jnp.take_along_axis(scores, batch[:, 1:, None], -1).mean()


def update(params: Any, moments: Any, batch: Any, number: Any) -> tuple[Any, Any, Any]:
    loss, grads = jax.value_and_grad(compute_loss)(params, batch)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
    squares = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, moments[1], grads)
    rate = 3e-3 * jnp.sqrt(1 - 0.99**number) / (1 - 0.9**number)
    params = jax.tree.map(lambda p, m, v: p - rate * m / (v**0.5 + 1e-6), params, means, squares)
    return params, (means, squares), loss


def shard() -> shardopt.Sharded:
    return shardopt.jit(
        update,
        mesh={"dp": 2, "tp": 2},
        in_shardings=(SPECS, None, P("dp"), None),
        donate_argnames=("params", "moments"),
    )


def train(step: Callable[..., Any]) -> Iterator[float]:
    """The loss of each step. `step` may also be `jax.jit(update)`."""
    params = initialize()
    moments = (jax.tree.map(np.zeros_like, params),) * 2
    for number, batch in enumerate(draw_batches(), 1):
        params, moments, loss = step(params, moments, batch, number)
        yield float(loss)


def main() -> None:
    step = shard()
    for number, loss in enumerate(train(step), 1):
        if number == 1 or number % 10 == 0:
            print(f"step {number:2}: loss {loss:.4f}")
    print(step.counters)


if __name__ == "__main__":
    main()
