"""An MLP and a transformer, each as one training step in JAX with Megatron's shardings.

Run it to print a step as StableHLO. examples/transformer_step.mlir is the output of

    python benchmarks/jax_models.py
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from sizes import LEARNING_RATE, Sizes

Weights = dict[str, jax.Array]
COLUMN, ROW = P(None, "tp"), P("tp", None)


@dataclasses.dataclass
class Model:
    loss: Callable[[Weights, jax.Array, jax.Array], jax.Array]
    weights: dict[str, tuple[tuple[int, ...], P]]
    inputs: jax.ShapeDtypeStruct
    targets: jax.ShapeDtypeStruct

    def lower(self, mesh: Mesh | None, fully_sharded: bool = False) -> Any:
        """The step takes weights, inputs and targets, and gives new weights and the loss."""

        def step(weights: Weights, x: jax.Array, y: jax.Array) -> tuple[Weights, jax.Array]:
            loss, gradients = jax.value_and_grad(self.loss)(weights, x, y)
            return {k: weights[k] - LEARNING_RATE * gradients[k] for k in weights}, loss

        shapes = {k: jax.ShapeDtypeStruct(s, jnp.float32) for k, (s, _) in self.weights.items()}
        if mesh is None:
            return jax.jit(step, donate_argnums=0).lower(shapes, self.inputs, self.targets)
        placed = {
            name: NamedSharding(mesh, P("dp") if fully_sharded else spec)
            for name, (_, spec) in self.weights.items()
        }
        batch = NamedSharding(mesh, P("dp"))
        return jax.jit(
            step,
            in_shardings=(placed, batch, batch),
            out_shardings=(placed, NamedSharding(mesh, P())),
            donate_argnums=0,
        ).lower(shapes, self.inputs, self.targets)


def normalize(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-5)


def feed_forward(w: Weights, layer: int, x: jax.Array) -> jax.Array:
    return x + jax.nn.gelu(normalize(x) @ w[f"up{layer}"]) @ w[f"down{layer}"]


def feed_forward_weights(s: Sizes) -> dict[str, tuple[tuple[int, ...], P]]:
    up = {f"up{i}": ((s.width, 4 * s.width), COLUMN) for i in range(s.layers)}
    down = {f"down{i}": ((4 * s.width, s.width), ROW) for i in range(s.layers)}
    return {**up, **down}


def mlp(s: Sizes) -> Model:
    def loss(w: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        for layer in range(s.layers):
            x = feed_forward(w, layer, x)
        return jnp.mean((x - y) ** 2)

    rows = jax.ShapeDtypeStruct((s.batch * s.length, s.width), jnp.float32)
    return Model(loss, feed_forward_weights(s), rows, rows)


def transformer(s: Sizes) -> Model:
    def attend(w: Weights, layer: int, x: jax.Array) -> jax.Array:
        h = normalize(x)
        q, k, v = ((h @ w[f"{n}{layer}"]).reshape(s.batch, s.length, s.heads, -1) for n in "qkv")
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (s.width // s.heads) ** -0.5
        scores = jnp.where(jnp.tri(s.length, dtype=bool), scores, -1e30)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
        return x + mixed.reshape(x.shape) @ w[f"o{layer}"]

    def loss(w: Weights, tokens: jax.Array, targets: jax.Array) -> jax.Array:
        x = w["embed"][tokens]
        for layer in range(s.layers):
            x = feed_forward(w, layer, attend(w, layer, x))
        scores = jax.nn.log_softmax(normalize(x) @ w["unembed"])
        return -jnp.mean(jnp.take_along_axis(scores, targets[..., None], axis=-1))

    weights = feed_forward_weights(s)
    weights["embed"] = (s.vocabulary, s.width), ROW
    weights["unembed"] = (s.width, s.vocabulary), COLUMN
    for layer in range(s.layers):
        for name in "qkvo":
            weights[f"{name}{layer}"] = (s.width, s.width), ROW if name == "o" else COLUMN
    tokens = jax.ShapeDtypeStruct((s.batch, s.length), jnp.int32)
    return Model(loss, weights, tokens, tokens)


def make_mesh(dp: int, tp: int) -> Mesh:
    return Mesh(np.array(jax.devices()[: dp * tp]).reshape(dp, tp), ("dp", "tp"))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    small = Sizes(batch=4, length=32, width=64, heads=4, layers=1, vocabulary=200)
    print("// A transformer's training step on a 2x2 mesh, as benchmarks/jax_models.py prints it.")
    print(transformer(small).lower(make_mesh(2, 2)).as_text(), end="")
