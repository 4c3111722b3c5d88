"""Compiles our plans with XLA's pipeline for H100s, and counts both sides from optimized HLO.

Needs JAX's CUDA plug-in but no GPU.  Usage: compiled.py [MODEL...]
"""

import json
import math
import sys

# It sets XLA's flags, so it comes before JAX.
import xla_baseline  # isort: skip
from jax.experimental import topologies

import yardstick
from cases import CASES
from compare import HERE, MEMORY_ALLOWANCE, Figures, print_means, print_row


def compare(name: str) -> Figures:
    case = CASES[name]("full")
    theirs = yardstick.price(json.loads((HERE / "xla" / f"{name}.json").read_text()))
    described = topologies.get_topology_desc(
        "h100",
        "cuda",
        target_config=xla_baseline.H100,
        topology=f"1x{math.ceil(case.devices / 8)}x8",
    )
    budget = int(MEMORY_ALLOWANCE * theirs["memory"])
    step = case.plan_for_xla(described.devices, cluster=HERE / "cluster.json", memory_budget=budget)
    compiled = step.lower(*case.shapes("bfloat16")).compile()
    counts = xla_baseline.count(compiled.as_text()) | {
        "peak_bytes": xla_baseline.peak_bytes(compiled)
    }
    return {key: value / theirs[key] for key, value in yardstick.price(counts).items()}


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"there is no model {min(unknown)}; choose from {', '.join(CASES)}")
    rows = []
    for name in sys.argv[1:] or CASES:
        rows.append(compare(name))
        print_row(name, rows[-1])
    print_means(rows)
