"""Times a step that lookups bound, on two ranks: as it is, balanced, and in JAX."""

import json
import pathlib
import statistics
import time
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import jax_models
import tools

ROWS, WIDTH, BAGS, LOOKUPS_PER_BAG = 50_000, 256, 2048, 1024
TURNS = 5


def step(table: Any, ids: Any) -> Any:
    """Gradient descent on the sums of bags of rows."""
    loss, gradient = jax.value_and_grad(lambda t: (t[ids].sum(1) ** 2).mean())(table)
    return table - 0.1 * gradient, loss


def draw_ids(seed: int) -> Any:
    odds = 1 / np.arange(1, ROWS + 1)
    random = np.random.default_rng(seed)
    return random.choice(ROWS, (BAGS, LOOKUPS_PER_BAG), p=odds / odds.sum()).astype(np.int32)


def measure(folder: pathlib.Path) -> None:
    mesh = jax_models.make_mesh(1, 2)
    shardings = NamedSharding(mesh, PartitionSpec("tp")), NamedSharding(mesh, PartitionSpec())
    inputs = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32), draw_ids(1)
    jitted = jax.jit(step, in_shardings=shardings, out_shardings=shardings, donate_argnums=0)
    given, results, counts = (folder / name for name in ("in.npz", "out.npz", "counts.npy"))
    np.savez(given, *inputs)
    np.save(counts, np.bincount(draw_ids(2).ravel(), minlength=ROWS))
    variants = {
        "rows as they are": ("propagate", []),
        "rows balanced": ("propagate", [f"--spmd-balance=argument=0 counts={counts}"]),
        "left to the planner": ("minimize", []),
    }
    modules = {name: folder / f"skew{i}.mlir" for i, name in enumerate(variants)}
    text = jitted.lower(*inputs).as_text()
    for name, (plan, passes) in variants.items():
        tools.partition(text, f"cluster=host plan={plan}", modules[name], *passes)

    # Other users of the caches come and go, so the programs take turns.
    times: dict[str, list[float]] = {name: [] for name in ("JAX", *variants)}
    for _ in range(TURNS):
        placed = jax.block_until_ready(jax.device_put(inputs, shardings))
        start = time.perf_counter()
        _, loss = jax.block_until_ready(jitted(*placed))
        times["JAX"].append(time.perf_counter() - start)
        for name, module in modules.items():
            times[name].append(tools.time_step(module, f"--inputs={given}", f"--outputs={results}"))
            np.testing.assert_allclose(np.load(results)["result1"], loss, 1e-3)

    print("| program | ms | busiest rank's lookups, over the mean |\n| --- | --- | --- |")
    print(f"| JAX | {1e3 * statistics.median(times['JAX']):.0f} | |")
    for name, module in modules.items():
        lookups = json.loads(module.with_suffix(".json").read_text())["lookups"]
        skew = max(lookups) / statistics.mean(lookups)
        print(f"| {name} | {1e3 * statistics.median(times[name]):.0f} | {skew:.2f} |", flush=True)
