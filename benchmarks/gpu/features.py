"""Checks attention, grouped products, convolutions, loops in time and stages against JAX.

Each runs on four ranks of the CUDA back end, which share the card if there is only one.
"""

import os
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P
from plan_llama import Job, compute_loss, describe_arguments

import shardopt

RANDOM = np.random.default_rng(0)


def draw(*shape: int) -> Any:
    return 0.1 * RANDOM.standard_normal(shape, np.float32)


def agrees(name: str, loss: Any, arguments: Any, marks: list[str], **options: Any) -> bool:
    """Compares the loss and its gradient. The report must have `marks`, to show what has run."""
    function = jax.value_and_grad(loss)
    path = os.environ.get("SPMD_LIBRARY_PATH")
    sharded = shardopt.jit(function, backend="cuda", library_path=path, **options)
    results = (jax.tree.leaves(one(*arguments)) for one in (sharded, jax.jit(function)))
    error = max(
        np.linalg.norm(np.asarray(have, "f8") - np.asarray(want, "f8"))
        / np.linalg.norm(np.asarray(want, "f8"))
        for have, want in zip(*results, strict=True)
    )
    is_narrow = any(leaf.dtype == jnp.bfloat16 for leaf in jax.tree.leaves(arguments))
    missing = [mark for mark in marks if mark not in sharded.report(*arguments).text]
    is_right = error < (5e-2 if is_narrow else 1e-3) and not missing
    print(f"{name}: relative error {error:.1e}", *missing, "" if is_right else "FAILED", flush=True)
    return bool(is_right)


def attend(qkv: Any) -> Any:
    return jnp.square(shardopt.attention(*qkv, is_causal=True).astype(jnp.float32)).sum()


def route(weights: Any, x: Any, experts: Any) -> Any:
    sizes = jnp.bincount(experts, length=len(weights))
    return jnp.square(jax.lax.ragged_dot(x[jnp.argsort(experts)], weights, sizes)).sum()


def convolve(filters: Any, x: Any) -> Any:
    for steps, w in enumerate(filters, 1):
        numbers = "NHWC", "HWIO", "NHWC"
        x = jnp.tanh(jax.lax.conv_general_dilated(x, w, (steps,) * 2, "SAME", None, None, numbers))
    return jnp.square(x).sum()


def main() -> int:
    jax.config.update("jax_platforms", "cpu")
    job = Job(4, 32, 4, 2, 64, 64, batch=8, tokens=16, devices=4)
    shapes, _, _, ids = describe_arguments(job)
    llama = {k: draw(*v.shape) for k, v in shapes.items()}, RANDOM.integers(64, size=ids.shape)

    def predict(params: Any, tokens: Any) -> Any:
        return compute_loss(job, jnp.float32, params, tokens)

    qkv = [(10 * draw(1, 256, 4, 32)).astype(jnp.bfloat16) for _ in range(3)]
    routed = draw(8, 32, 48), draw(128, 32), RANDOM.integers(8, size=128)
    images = [draw(3, 3, 8, 16), draw(3, 3, 16, 16)], draw(4, 16, 16, 8)

    def split(*specs: Any) -> Any:
        return {"mesh": {"x": 4}, "in_shardings": specs, "plan": "propagate"}

    checks = [
        agrees("attention", attend, [qkv], ["Attention"], **split(P(None, "x"))),
        agrees("grouped products", route, routed, ["all_to_all"], **split(P("x"), P("x"), P("x"))),
        agrees("convolutions", convolve, images, [], **split(P(), P(None, "x"))),
        agrees(
            "loops in time",
            predict,
            llama,
            ["2 micro-batches"],
            microbatches=2,
            **split(P(), P("x")),
        ),
        agrees(
            "stages", predict, llama, ["4 pipeline stages"], devices=4, stages=4, microbatches=4
        ),
    ]
    return checks.count(False)


if __name__ == "__main__":
    sys.exit(main())
