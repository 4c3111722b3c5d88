"""Holds plans and steps against XLA's, on the models of `cases.py`.

plans  Modelled times of the full size, with the reference shardings on both sides.
auto   The same, but our side gets no sharding and no mesh.
fitted As `plans`, but planned for the preset h100, which also prices both sides.
speed  Measured times on two CPU ranks, with the results checked against JAX's.
"""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import jax
import numpy as np

import yardstick
from case import Case
from cases import CASES

HERE = pathlib.Path(__file__).resolve().parent
BIN = HERE.parents[1] / "build/bin"
# Of XLA's peak, what our plan may take.
MEMORY_ALLOWANCE = 1.1
# The least that one model counts for in a mean, so that none carries the rest.
FLOOR = 0.25
TOLERANCE = 2e-4
STEPS = 9
Figures = dict[str, float]


def time_tool(tool: str, *arguments: object) -> float:
    start = time.perf_counter()
    # Remarks would bury the tables.
    command = [str(BIN / tool), *map(str, arguments)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def partition(lowered: Any, options: str, folder: pathlib.Path) -> float:
    """Writes device.mlir, and returns the seconds that that took."""
    whole, device = folder / "whole.mlir", folder / "device.mlir"
    whole.write_text(lowered.as_text())
    return time_tool("shard-opt", whole, f"--spmd-pipeline={options}", "-o", device)


def compare_plans(name: str, mode: str, folder: pathlib.Path) -> Figures:
    case = CASES[name]("full")
    theirs = json.loads((HERE / "xla" / f"{name}.json").read_text())
    price = yardstick.price_by_preset if mode == "fitted" else yardstick.price
    cluster = "h100" if mode == "fitted" else HERE / "cluster.json"
    options = f"overlap=off cluster='{cluster}'"
    if mode == "auto":
        # Only state that comes back as a result ties a plan down.
        if not case.state:
            return {}
        theirs["peak_bytes"] = theirs["peak_bytes_donated"]
        lowered = case.lower_bare("bfloat16")
        options += f" devices={case.devices}"
    else:
        lowered = case.lower(jax.devices(), "bfloat16")
    budget = int(MEMORY_ALLOWANCE * theirs["peak_bytes"])
    seconds = partition(lowered, f"{options} memory-budget={budget}", folder)
    report = [f"{BIN}/shard-opt", f"{folder}/device.mlir", "--spmd-report=format=json"]
    ours = price(json.loads(subprocess.check_output([*report, "-o", "/dev/null"])))
    ratios = {key: ours[key] / value for key, value in price(theirs).items()}
    return ratios | {"seconds": seconds}


def check_results(case: Case, inputs: Any, results: Any) -> None:
    for i, want in enumerate(jax.tree.leaves(jax.jit(case.unsharded())(*inputs))):
        error = np.linalg.norm(np.float64(results[f"result{i}"]) - np.float64(want))
        if not error <= TOLERANCE * np.linalg.norm(np.float64(want)):
            sys.exit(f"result{i} differs from JAX's by {error:.3g}")


def compare_speed(name: str, folder: pathlib.Path) -> Figures:
    case = CASES[name]("bench")
    inputs, lowered = case.draw(seed=0), case.lower(jax.devices(), "float32")
    planning = partition(lowered, "cluster=host", folder)
    given, results, counters = folder / "in.npz", folder / "out.npz", folder / "counters.json"
    np.savez(given, *jax.tree.leaves(inputs))
    files = f"--inputs={given}", f"--outputs={results}", f"--stats={counters}"
    time_tool("shard-run", folder / "device.mlir", f"--bench={STEPS}", *files)
    check_results(case, inputs, np.load(results))
    ours = json.loads(counters.read_text())

    start = time.perf_counter()
    compiled = lowered.compile()
    compiling = time.perf_counter() - start
    placed, steps = jax.device_put(inputs, compiled.input_shardings[0]), []
    for _ in range(STEPS + 1):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*placed))
        steps.append(time.perf_counter() - start)
    return {
        "step": statistics.median(ours["step_seconds"]) / statistics.median(steps[1:]),
        "compile": (planning + ours["compile_seconds"]) / compiling,
    }


def print_row(name: str, figures: Figures) -> None:
    print(f"{name:18}", *(f"{key} {value:<7.3f}" for key, value in figures.items()), flush=True)


def print_means(rows: list[Figures]) -> None:
    ratios = [key for key in rows[0] if key != "seconds"] if rows else []
    means = {key: statistics.geometric_mean(max(row[key], FLOOR) for row in rows) for key in ratios}
    print_row(f"mean of {len(rows)}", means)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["plans", "auto", "fitted", "speed"])
    parser.add_argument("names", nargs="*", metavar="MODEL", help="by default, all")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no model {min(unknown)}; choose from {', '.join(CASES)}")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if options.mode == "speed" else 512)

    rows = []
    for name in options.names or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch)
            if options.mode == "speed":
                row = compare_speed(name, folder)
            else:
                row = compare_plans(name, options.mode, folder)
        if row:
            rows.append(row)
            print_row(name, row)
    print_means(rows)


if __name__ == "__main__":
    main()
