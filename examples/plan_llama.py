"""Will it fit? Plans a plain training step of Llama for H100s, from its shapes alone.

pip install 'shardopt[jax]'
python plan_llama.py llama2-7b
"""

import argparse
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

import shardopt


@dataclasses.dataclass(frozen=True)
class Job:
    layers: int
    width: int
    heads: int
    key_heads: int
    ffn: int
    words: int
    batch: int
    tokens: int
    devices: int
    is_unrolled: bool = False
    attend: Any = jax.nn.dot_product_attention


JOBS = {
    "llama2-7b": Job(32, 4096, 32, 32, 11008, 32000, batch=64, tokens=4096, devices=8),
    "llama3-70b": Job(80, 8192, 64, 8, 28672, 128256, batch=128, tokens=8192, devices=64),
    "llama3-405b": Job(126, 16384, 128, 8, 53248, 128256, batch=2048, tokens=8192, devices=16384),
}


def describe_arguments(job: Job) -> Any:
    """The weights, Adam's two moments, and a batch of token ids."""
    width, keys = job.width, job.width // job.heads * job.key_heads
    into = {"query": width, "key": keys, "value": keys, "out": width, "up": job.ffn}
    layer = {name: (width, size) for name, size in (into | {"gate": job.ffn}).items()}
    shapes = {name: (job.layers, *s) for name, s in (layer | {"down": (job.ffn, width)}).items()}
    whole = shapes | {"embed": (job.words, width), "head": (width, job.words)}
    state = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in whole.items()}
    return state, state, state, jax.ShapeDtypeStruct((job.batch, job.tokens + 1), jnp.int32)


def normalize(x: Any) -> Any:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype)


def rotate(x: Any) -> Any:
    left, right = jnp.split(x, 2, -1)
    angle = jnp.arange(x.shape[1])[:, None, None] / 1e4 ** jnp.linspace(0, 1, left.shape[-1])
    cos, sin = jnp.cos(angle).astype(x.dtype), jnp.sin(angle).astype(x.dtype)
    return jnp.concatenate([left * cos - right * sin, left * sin + right * cos], -1)


def compute_loss(job: Job, dtype: Any, params: Any, ids: Any) -> Any:
    def run_layer(x: Any, w: Any) -> Any:
        h, heads = normalize(x), (*x.shape[:2], -1, job.width // job.heads)
        query, key, value = ((h @ w[name]).reshape(heads) for name in ("query", "key", "value"))
        mixed = job.attend(rotate(query), rotate(key), value, is_causal=True)
        x += mixed.reshape(x.shape) @ w["out"]
        h = normalize(x)
        return x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"], None

    layers = jax.tree.map(lambda weight: weight.astype(dtype), params)
    x, head = layers.pop("embed")[ids[:, :-1]], layers.pop("head")
    if job.is_unrolled:
        for i in range(job.layers):
            x, _ = run_layer(x, {name: weight[i] for name, weight in layers.items()})
    else:
        x, _ = jax.lax.scan(run_layer, x, layers)
    scores = jax.nn.log_softmax((normalize(x) @ head).astype(jnp.float32))
    return -jnp.take_along_axis(scores, ids[:, 1:, None], -1).mean()


def add_adam(loss_function: Any) -> Any:
    """The step is written for the whole batch on one device, and says nothing of how to run it."""

    def step(params: Any, mean: Any, square: Any, ids: Any) -> Any:
        loss, grads = jax.value_and_grad(loss_function)(params, ids)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        square = jax.tree.map(lambda v, g: 0.95 * v + 0.05 * g * g, square, grads)
        params = jax.tree.map(lambda p, m, v: p - 3e-4 * m / (v**0.5 + 1e-8), params, mean, square)
        return params, mean, square, loss

    return step


def make_step(job: Job, dtype: Any = jnp.bfloat16) -> Any:
    return add_adam(functools.partial(compute_loss, job, dtype))


def plan(job: Job) -> shardopt.Report:
    step = shardopt.jit(
        make_step(job), devices=job.devices, cluster="h100", donate_argnums=(0, 1, 2)
    )
    return step.report(*describe_arguments(job))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--unrolled", action="store_true", help="a Python loop in place of scan")
    options = parser.parse_args()
    print(plan(dataclasses.replace(JOBS[options.job], is_unrolled=options.unrolled)))
