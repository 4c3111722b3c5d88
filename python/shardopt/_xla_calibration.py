"""Measures what `shard-run --calibrate` does, with XLA's kernels and collectives."""

import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ._xla_devices import find_memory

_REPEATS = 9
# The first collective of a call also pays for waking the devices.
_CALLS = 8
# The larger side of each is an array with a row for each member of the group.
_COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "all_gather": lambda x: lax.all_gather(x[:1], "group"),
    "all_reduce": lambda x: lax.psum(x, "group"),
    "reduce_scatter": lambda x: lax.psum_scatter(x, "group"),
    "all_to_all": lambda x: lax.all_to_all(x, "group", 0, 0),
}


def _time(
    mesh: Mesh, function: Callable[..., Any], count: int, shape: tuple[int, int], dtype: Any
) -> float:
    """The median seconds of `function` of `count` arrays of `shape`, on all devices at once."""
    spec = PartitionSpec(mesh.axis_names)
    sharding = NamedSharding(mesh, spec)
    whole = (mesh.size * shape[0], shape[1])
    draw = jax.jit(lambda key: jax.random.uniform(key, whole, dtype), out_shardings=sharding)
    arrays = [draw(np.array([0, seed], np.uint32)) for seed in range(count)]
    run = jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    )
    times = []
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        jax.block_until_ready(run(*arrays))
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times[1:])
    # Equal figures give every process the same plan.
    return float(multihost_utils.process_allgather(np.float32(seconds)).max())


def _measure_device(mesh: Mesh, scale: int) -> dict[str, Any]:
    def multiply(a: Any, b: Any, c: Any) -> Any:
        # As in a training step, the operands lie both ways round.
        return a @ b @ c.T, c.T @ a

    def mix(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
        return a + b, jnp.tanh(c) * d, jnp.exp(e)

    side, device = 512 * scale, mesh.devices.flat[0]
    types = {"f32": jnp.float32, "bf16": jnp.bfloat16, "f16": jnp.float16}
    flops = {
        name: 6 * side**3 / _time(mesh, multiply, 3, (side, side), kind)
        for name, kind in types.items()
    }
    bandwidth = 8 * 4 * 4 * side**2 / _time(mesh, mix, 5, (4 * side, side), jnp.float32)
    shared = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // jax.local_device_count()
    gibibytes = (find_memory(device) or shared) / 2**30
    return {
        "name": device.device_kind,
        "flops": flops,
        "memory_bandwidth": bandwidth,
        "memory": float(multihost_utils.process_allgather(np.float32(gibibytes)).min()) * 2**30,
        # On a CPU, a transfer takes a core from compute.
        "overlaps": device.platform != "cpu",
    }


def _measure_link(mesh: Mesh, scale: int) -> dict[str, Any]:
    members = mesh.shape["group"]
    columns = math.ceil(2**19 * scale**2 / members)

    def measure(collective: Callable[[Any], Any], width: int) -> float:
        def repeat(*arrays: Any) -> Any:
            # Each waits for the one before, or XLA would combine them.
            results = [arrays[0]]
            for array in arrays:
                results.append(collective(lax.optimization_barrier((array, results[-1]))[0]))
            return results[1:]

        return _time(mesh, repeat, _CALLS, (members, width), jnp.float32) / _CALLS

    fits: list[dict[str, Any]] = []
    for kind, collective in _COLLECTIVES.items():
        seconds = measure(collective, columns)
        # A busy machine can make the small call the slower.
        latency = min(measure(collective, 1), seconds / 2)
        rate = 4 * members * columns / (seconds - latency)
        fits.append({"kind": kind, "devices": members, "latency": latency, "rate": rate})
    bandwidth = fits[0]["rate"] * (members - 1) / members
    return {"latency": fits[0]["latency"], "bandwidth": bandwidth, "measured": fits}


def calibrate(given: Sequence[Any] | None) -> dict[str, Any]:
    devices = list(jax.devices() if given is None else given)
    runs = [len(list(run)) for _, run in itertools.groupby(devices, lambda one: one.process_index)]
    if len(devices) < 2 or len(set(runs)) != 1:
        raise ValueError("calibrating needs two devices or more, and as many of each process")
    # A GPU needs sides this many times as long to be kept busy.
    scale = 1 if devices[0].platform == "cpu" else 8
    grid = np.array(devices).reshape(len(runs), -1)
    inner, outer = Mesh(grid, ("others", "group")), Mesh(grid, ("group", "others"))
    links = [_measure_link(mesh, scale) for mesh in (inner, outer) if mesh.shape["group"] > 1]
    if len(links) == 2:
        links[0]["devices"] = runs[0]
    return {"version": 1, "device": _measure_device(inner, scale), "links": links}
