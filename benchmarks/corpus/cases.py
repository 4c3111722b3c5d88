"""Sixteen models with reference shardings. Each entry of CASES maps a size to a Case.

small: f32, for checking values.  bench: f32 on two devices, for timing on a CPU.
full: bf16 at production size, compiled but never run.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

import transformer as tf
from case import Case, Pin, Tensor, specs, weight
from transformer import Config, Layout

GPT2 = {
    "small": Config("gpt2", 2, 64, 8, 8, 256, 256, 8, 16),
    "bench": Config("gpt2", 4, 768, 12, 12, 3072, 8192, 4, 128),
    "full": Config("gpt2", 36, 1280, 20, 20, 5120, 50304, 32, 1024),
}
LLAMA = {
    "small": Config("llama", 2, 64, 8, 4, 192, 256, 8, 16),
    "bench": Config("llama", 4, 768, 12, 4, 2048, 8192, 4, 128),
    "full": Config("llama", 32, 4096, 32, 8, 14336, 128256, 16, 2048),
}
LLAMA_70B = LLAMA | {"full": Config("llama", 80, 8192, 64, 8, 28672, 128256, 64, 2048)}
MIXTRAL = {size: dataclasses.replace(c, experts=8) for size, c in LLAMA.items()}

COLUMN, ROW = (None, "tp"), ("tp", None)
MEGATRON = Layout(COLUMN, ROW, COLUMN, ROW, ROW, ("dp",))
SEQUENCE = dataclasses.replace(MEGATRON, residual=("dp", "tp", None))
HYBRID = Layout(COLUMN, COLUMN, ROW, ROW, ROW, ("dp",))
_IN, _OUT = ("dp", "tp"), ("tp", "dp")
FSDP = Layout(_IN, _OUT, _IN, _OUT, _OUT, ("dp",), ("dp", None, None))
GRID = dataclasses.replace(FSDP, residual=("dp", None, "tp"))
EXPERTS = dataclasses.replace(MEGATRON, residual=("dp", None, None), expert_axis="dp")


def mesh(size: str, dp: int, tp: int) -> dict[str, int]:
    dp, tp = {"small": (min(dp, 2), min(tp, 4)), "bench": (1, 2), "full": (dp, tp)}[size]
    return {"dp": dp, "tp": tp}


def training(grid: dict[str, int], loss: Callable[..., Any], params: Any, *batch: Any) -> Case:
    """The loss and its gradients, each gradient sharded as its parameter is."""
    return Case(grid, jax.value_and_grad(loss, 1), (params, *batch), (P(), specs(params)), (0,))


def linear(x_spec: Any, w_spec: Any, y_spec: Any, dp: int, tp: int, size: str) -> Case:
    b, m, n = {"small": (32, 64, 96), "bench": (1024, 1024, 2048), "full": (8192, 8192, 32768)}[
        size
    ]
    x, w, dy = Tensor((b, m), x_spec), weight((m, n), *w_spec), Tensor((b, n), y_spec)

    def step(_: Pin, x: Any, w: Any, dy: Any) -> Any:
        return x @ w, dy @ w.T, x.T @ dy

    return Case(mesh(size, dp, tp), step, (x, w, dy), specs((dy, x, w)))


def mlp(size: str) -> Case:
    b, d = {"small": (32, 64), "bench": (512, 768), "full": (16384, 8192)}[size]
    layer = [weight((d, 4 * d), *COLUMN), weight((4 * d, d), *ROW)]

    def loss(_: Pin, layers: Any, x: Any) -> Any:
        for up, down in layers:
            x = x + jax.nn.gelu(x @ up) @ down
        return (x * x).mean()

    return training(mesh(size, 2, 4), loss, [layer] * 4, Tensor((b, d), ("dp",)))


def language_loss(c: Config, layout: Layout, pin: Pin, p: Any, ids: Any, labels: Any) -> Any:
    return tf.cross_entropy(tf.logits(c, layout, pin, p, ids), labels)


def language(configs: dict[str, Config], layout: Layout, dp: int, tp: int, size: str) -> Case:
    c = configs[size]
    loss, ids = functools.partial(language_loss, c, layout), tf.tokens(c, layout)
    return training(mesh(size, dp, tp), loss, tf.parameters(c, layout), ids, ids)


def gpt2_forward(size: str) -> Case:
    c = GPT2[size]
    args = (tf.parameters(c, MEGATRON), tf.tokens(c, MEGATRON))
    return Case(
        mesh(size, 1, 4), functools.partial(tf.logits, c, MEGATRON), args, P("dp", None, "tp")
    )


def llama_scan_adam(size: str) -> Case:
    """Layers under `scan`; Adam's moments also sharded over the data axis (ZeRO stage 1)."""
    c = LLAMA[size]
    params, ids = tf.parameters(c, MEGATRON, stacked=True), tf.tokens(c, MEGATRON)
    state = tf.parameters(c, FSDP, stacked=True)
    first = jax.tree.map(lambda t: dataclasses.replace(t, scale=1e-5), state)
    second = jax.tree.map(lambda t: dataclasses.replace(t, scale=1e-3, positive=True), state)

    def step(pin: Pin, p: Any, m: Any, v: Any, ids: Any, labels: Any) -> Any:
        loss, g = jax.value_and_grad(language_loss, 3)(c, MEGATRON, pin, p, ids, labels)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
        return loss, jax.tree.map(lambda p, m, v: p - 0.1 * m / (v**0.5 + 1e-8), p, m, v), m, v

    args = (params, first, second, ids, ids)
    return Case(mesh(size, 8, 8), step, args, (P(), *specs((params, first, second))), (0, 1, 2))


def llama_decode(size: str) -> Case:
    c = LLAMA[size]
    cache = Tensor((c.batch, c.length, c.kv_heads, c.width // c.heads), ("dp", None, "tp"))
    caches = [[cache, cache]] * c.layers
    ids, at = Tensor((c.batch, 1), ("dp",), bound=c.vocab), Tensor((), bound=c.length)
    args = (tf.parameters(c, MEGATRON), caches, ids, at)
    results = (P("dp", None, "tp"), specs(caches))
    return Case(mesh(size, 1, 8), functools.partial(tf.decode, c, MEGATRON), args, results, (1,))


def vit(size: str) -> Case:
    """Patches by convolution; the class token makes the sequence length odd, yet it is sharded."""
    side, patch = {"small": (16, 4), "bench": (128, 16), "full": (224, 16)}[size]
    c = dataclasses.replace(GPT2[size], length=(side // patch) ** 2 + 1, vocab=1000)
    if size == "full":
        c = dataclasses.replace(c, layers=24, width=1024, heads=16, hidden=4096, batch=256)
    params = {
        "patch": weight((patch, patch, 3, c.width), fan_in=3 * patch * patch),
        "class": Tensor((1, 1, c.width)),
        "layers": [tf.layer_parameters(c, SEQUENCE)] * c.layers,
        "head": weight((c.width, c.vocab), *COLUMN),
    }

    def loss(pin: Pin, p: Any, images: Any, labels: Any) -> Any:
        x = jax.lax.conv_general_dilated(
            images, p["patch"], (patch, patch), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        ).reshape(c.batch, -1, c.width)
        x = jnp.concatenate([x, jnp.broadcast_to(p["class"], (c.batch, 1, c.width))], 1)
        for layer in p["layers"]:
            x = tf.block(c, SEQUENCE, pin, layer, x)
        return tf.cross_entropy(x[:, -1] @ p["head"], labels)

    images, labels = Tensor((c.batch, side, side, 3), ("dp",)), Tensor((c.batch,), ("dp",), c.vocab)
    return training(mesh(size, 2, 4), loss, params, images, labels)


def dlrm(size: str) -> Case:
    """Embedding tables sharded by row over all devices, under a data-parallel MLP."""
    tables, rows, d, b = {
        "small": (3, 128, 16, 32),
        "bench": (8, 20000, 64, 2048),
        "full": (26, 4_000_000, 128, 65536),
    }[size]
    everyone = ("dp", "tp")
    params = {
        "tables": [weight((rows, d), everyone, fan_in=d)] * tables,
        "bottom": weight((13, d)),
        "top": [weight(((tables + 1) ** 2, 4 * d)), weight((4 * d, 1))],
    }

    def loss(_: Pin, p: Any, dense: Any, ids: Any, clicked: Any) -> Any:
        bags = [table[ids[:, i]].sum(1) for i, table in enumerate(p["tables"])]
        x = jnp.stack([jnp.tanh(dense @ p["bottom"]), *bags], 1)
        pairs = jnp.einsum("bid,bjd->bij", x, x).reshape(b, -1)
        score = (jnp.tanh(pairs @ p["top"][0]) @ p["top"][1])[:, 0]
        return (jax.nn.softplus(score) - clicked * score).mean()

    ids, clicked = Tensor((b, tables, 4), (everyone,), rows), Tensor((b,), (everyone,), 2)
    return training(mesh(size, 2, 4), loss, params, Tensor((b, 13), (everyone,)), ids, clicked)


def reshards(size: str) -> Case:
    """Nothing but changes of sharding."""
    sizes, n = {"small": ((2, 2, 2), 16), "bench": ((2, 1, 1), 128), "full": ((2, 4, 8), 1024)}[
        size
    ]
    moves = [
        (("x", "y", None), ("y", "x", None)),
        (("x", "y", "z"), ("z", "x", "y")),
        ((("x", "y"), None, "z"), ("z", None, ("y", "x"))),
        (("z", None, None), (None, ("x", "z"), "y")),
        ((("x", "y", "z"), None, None), ("y", "z", None)),
        ((None, ("z", "y"), "x"), (("x", "z"), None, None)),
    ]
    args = tuple(Tensor((n, n, n), source) for source, _ in moves)
    results = tuple(P(*target) for _, target in moves)
    return Case(
        dict(zip("xyz", sizes, strict=True)), lambda _, *xs: tuple(-x for x in xs), args, results
    )


CASES: dict[str, Callable[[str], Case]] = {
    "linear_row": functools.partial(linear, COLUMN, ROW, (), 1, 8),
    "linear_column": functools.partial(linear, (), COLUMN, COLUMN, 1, 8),
    "linear_2d": functools.partial(linear, _IN, _IN, _IN, 4, 4),
    "reshards": reshards,
    "mlp": mlp,
    "gpt2_forward": gpt2_forward,
    "gpt2": functools.partial(language, GPT2, MEGATRON, 2, 4),
    "llama_hybrid": functools.partial(language, LLAMA, HYBRID, 2, 8),
    "llama_sequence": functools.partial(language, LLAMA, SEQUENCE, 4, 8),
    "llama_2d": functools.partial(language, LLAMA, GRID, 8, 8),
    "llama_fsdp": functools.partial(language, LLAMA_70B, FSDP, 64, 8),
    "llama_scan_adam": llama_scan_adam,
    "llama_decode": llama_decode,
    "mixtral": functools.partial(language, MIXTRAL, EXPERTS, 8, 8),
    "vit": vit,
    "dlrm": dlrm,
}
