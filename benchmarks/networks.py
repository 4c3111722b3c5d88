"""Time and memory beside XLA's on two ranks, for a long sequence, convolutions and an LSTM."""

import json
import pathlib
import tempfile
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jax_models
import tools
from run import draw_inputs, time_jax
from sizes import LEARNING_RATE, Sizes

LONG = Sizes(batch=1, length=4096, width=512, heads=8, layers=2, vocabulary=2000)


def make_transformer() -> tuple[Any, Any]:
    model = jax_models.transformer(LONG)
    return model.lower(jax_models.make_mesh(1, 2)), draw_inputs(model, LONG)


def make_convolutions() -> tuple[Any, Any]:
    """Three 3x3 layers with batch normalization, on images that are split by height."""

    def loss(weights: jax_models.Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        for layer in range(3):
            kernel, gain, bias = (weights[f"{name}{layer}"] for name in ("kernel", "gain", "bias"))
            numbers = "NHWC", "HWIO", "NHWC"
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=numbers)
            x = (x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5)
            x = jax.nn.relu(x * gain + bias)
        return jnp.mean((x.mean((1, 2)) - y) ** 2)

    random, channels = np.random.default_rng(0), 32
    shapes = {"kernel": (3, 3, channels, channels), "gain": (channels,), "bias": (channels,)}
    weights = {
        f"{name}{layer}": random.standard_normal(shape, np.float32)
        for name, shape in shapes.items()
        for layer in range(3)
    }
    images = random.standard_normal((8, 128, 128, channels), np.float32)
    inputs = weights, images, random.standard_normal((8, channels), np.float32)
    return lower(loss, inputs, P(None, "tp")), inputs


def make_lstm() -> tuple[Any, Any]:
    """One layer of width 512 under `scan`, on 64 sequences of 32 steps that are split by batch."""

    def loss(weights: jax_models.Weights, xs: jax.Array, y: jax.Array) -> jax.Array:
        def advance(state: Any, x: jax.Array) -> Any:
            hidden, cell = state
            gates = x @ weights["input"] + hidden @ weights["hidden"] + weights["bias"]
            take, keep, new, show = jnp.split(gates, 4, -1)
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(take) * jnp.tanh(new)
            return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

        (hidden, _), _ = jax.lax.scan(advance, (jnp.zeros_like(y),) * 2, xs.swapaxes(0, 1))
        return jnp.mean((hidden - y) ** 2)

    def draw(*shape: int) -> Any:
        return random.standard_normal(shape, np.float32)

    random, width = np.random.default_rng(0), 512
    weights = {name: draw(width, 4 * width) * width**-0.5 for name in ("input", "hidden")}
    inputs = weights | {"bias": draw(4 * width)}, draw(64, 32, width), draw(64, width)
    return lower(loss, inputs, P("tp")), inputs


def lower(loss: Any, inputs: Any, batch: P) -> Any:
    """A step of gradient descent, with replicated weights."""

    def step(weights: jax_models.Weights, x: jax.Array, y: jax.Array) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, x, y)
        return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients), value

    mesh = jax_models.make_mesh(1, 2)
    whole, split = NamedSharding(mesh, P()), NamedSharding(mesh, batch)
    placed = jax.jit(
        step, in_shardings=(whole, split, whole), out_shardings=whole, donate_argnums=0
    )
    return placed.lower(*inputs)


def get_xla_peak(lowered: Any) -> int:
    sizes = lowered.compile().memory_analysis()
    made = sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return int(sizes.argument_size_in_bytes + made)


def measure(folder: pathlib.Path) -> None:
    print("| step | ms | XLA, ms | to XLA | MB | XLA, MB | to XLA |")
    print("| --- " * 7 + "|")
    steps = {"transformer": make_transformer, "convolutions": make_convolutions, "LSTM": make_lstm}
    for name, make in steps.items():
        lowered, inputs = make()
        module, given, results = (folder / file for file in ("step.mlir", "in.npz", "out.npz"))
        np.savez(given, *jax.tree.leaves(inputs))
        tools.partition(lowered.as_text(), "cluster=host", module)
        seconds = tools.time_step(module, f"--inputs={given}", f"--outputs={results}")
        peak = json.loads(module.with_suffix(".json").read_text())["peak_bytes"]
        loss, xla_seconds = time_jax(lowered, inputs)
        np.testing.assert_allclose(np.load(results)[f"result{len(inputs[0])}"], loss, 1e-4)
        xla_peak = get_xla_peak(lowered)
        print(
            f"| {name} | {1e3 * seconds:.0f} | {1e3 * xla_seconds:.0f} "
            f"| {seconds / xla_seconds:.2f} | {peak / 1e6:.0f} | {xla_peak / 1e6:.0f} "
            f"| {peak / xla_peak:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    with tempfile.TemporaryDirectory() as scratch:
        measure(pathlib.Path(scratch))
