"""Calls of the built tools, for the benchmarks."""

import json
import pathlib
import statistics
import subprocess
import sys
from typing import Any

BIN = pathlib.Path(__file__).resolve().parent.parent / "build/bin"
STEPS = 9


def call(tool: str, *arguments: object) -> str:
    command = [str(BIN / tool), *map(str, arguments)]
    # Remarks would bury the tables.
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def calibrate() -> Any:
    return json.loads(call("shard-run", "--calibrate"))


def partition(text: str, options: str, module: pathlib.Path, *passes: str) -> Any:
    """Writes the per-device program, and returns its report."""
    source = module.with_suffix(".whole")
    source.write_text(text)
    call("shard-opt", source, *passes, f"--spmd-pipeline={options}", "-o", module)
    return json.loads(call("shard-opt", module, "--spmd-report=format=json", "-o", "/dev/null"))


def time_step(module: pathlib.Path, *flags: str) -> float:
    stats = module.with_suffix(".json")
    call("shard-run", module, f"--bench={STEPS}", f"--stats={stats}", *flags)
    return float(statistics.median(json.loads(stats.read_text())["step_seconds"]))
