"""Plans a plain training step of a mixture of experts for H100s, from its shapes alone.

pip install 'shardopt[jax]'
python plan_experts.py mixtral-8x7b
"""

import argparse
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from plan_llama import add_adam, normalize, rotate

import shardopt


@dataclasses.dataclass(frozen=True)
class Job:
    layers: int
    width: int
    heads: int
    key_heads: int
    ffn: int
    experts: int
    chosen: int
    words: int
    batch: int
    tokens: int
    devices: int


# The second has DeepSeek-V3's layers, width and routed experts, with ordinary attention.
JOBS = {
    "mixtral-8x7b": Job(32, 4096, 32, 8, 14336, 8, 2, 32000, batch=256, tokens=4096, devices=64),
    "deepseek-v3": Job(61, 7168, 56, 56, 2048, 256, 8, 129280, 8192, 4096, devices=1024),
}


def describe_arguments(job: Job) -> Any:
    """The weights, Adam's two moments, and a batch of token ids."""
    width, keys = job.width, job.width // job.heads * job.key_heads
    into = {"query": width, "key": keys, "value": keys, "out": width, "router": job.experts}
    wide, narrow = (job.experts, width, job.ffn), (job.experts, job.ffn, width)
    layer = {name: (width, size) for name, size in into.items()}
    layer_shapes = layer | {"gate": wide, "up": wide, "down": narrow}
    shapes = {name: (job.layers, *shape) for name, shape in layer_shapes.items()}
    whole = shapes | {"embed": (job.words, width), "head": (width, job.words)}
    state = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in whole.items()}
    return state, state, state, jax.ShapeDtypeStruct((job.batch, job.tokens + 1), jnp.int32)


def mix_experts(job: Job, w: Any, x: Any) -> Any:
    """Sorts the tokens by expert, multiplies each run of them, and sorts them back."""
    tokens = x.reshape(-1, job.width)
    odds, experts = jax.lax.top_k(jax.nn.softmax(tokens @ w["router"]), job.chosen)
    order, sizes = jnp.argsort(experts.ravel()), jnp.bincount(experts.ravel(), length=job.experts)
    rows = tokens[order // job.chosen]
    gate, up = (jax.lax.ragged_dot(rows, w[name], sizes) for name in ("gate", "up"))
    y = jax.lax.ragged_dot(jax.nn.silu(gate) * up, w["down"], sizes)[jnp.argsort(order)]
    return (y.reshape(*odds.shape, -1) * odds[..., None]).sum(1).reshape(x.shape)


def compute_loss(job: Job, dtype: Any, params: Any, ids: Any) -> Any:
    def run_layer(x: Any, w: Any) -> Any:
        h, heads = normalize(x), (*x.shape[:2], -1, job.width // job.heads)
        query, key, value = ((h @ w[name]).reshape(heads) for name in ("query", "key", "value"))
        mixed = jax.nn.dot_product_attention(rotate(query), rotate(key), value, is_causal=True)
        x += mixed.reshape(x.shape) @ w["out"]
        return x + mix_experts(job, w, normalize(x)), None

    layers = jax.tree.map(lambda weight: weight.astype(dtype), params)
    x, head = layers.pop("embed")[ids[:, :-1]], layers.pop("head")
    x, _ = jax.lax.scan(run_layer, x, layers)
    scores = jax.nn.log_softmax((normalize(x) @ head).astype(jnp.float32))
    return -jnp.take_along_axis(scores, ids[:, 1:, None], -1).mean()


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
    print(plan(JOBS[parser.parse_args().job]))
