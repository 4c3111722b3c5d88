"""Runs on XLA the programs of `shard-random`, whose results our evaluator has confirmed.

Usage: xla_random.py SHARD-RANDOM [OPTION...]. The options go to that tool.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from harness import compare
from xla_tools import run_exported

MOST_DEVICES = 18


def load(path):
    with np.load(path) as stored:
        # NumPy has no name for bf16.
        return [x.view(jax.numpy.bfloat16) if x.dtype.kind == "V" else x for x in stored.values()]


def check(path):
    inputs, expected = load(path.with_suffix(".in.npz")), load(path.with_suffix(".out.npz"))
    results = run_exported(path.read_text(), inputs)
    compare(results, {f"result{i}": x for i, x in enumerate(expected)}, per_element=True)


def main():
    jax.config.update("jax_num_cpu_devices", MOST_DEVICES)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*sys.argv[1:], f"--export={folder}"], check=True)
        paths = sorted(Path(folder).glob("*.mlir"))
        for path in paths:
            try:
                check(path)
            except Exception as fault:
                failures += 1
                print(f"{path.stem}: {str(fault)[:400]}", flush=True)
    print(f"{len(paths)} ran on XLA, {failures} failed")
    return failures != 0


if __name__ == "__main__":
    sys.exit(main())
