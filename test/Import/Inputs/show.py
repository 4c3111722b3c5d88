"""Runs each public function of a module under --check, and prints its results."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def format_tensor(tensor):
    if tensor.ndim:
        return f"[{', '.join(map(format_tensor, tensor))}]"
    return f"{tensor:.4g}" if tensor.dtype.kind == "f" else str(int(tensor))


def main(path, folder):
    split, outputs = f"{folder}/split.mlir", f"{folder}/out.npz"
    # The planner would gather tensors this small, and so test no shard.
    pipeline = "--spmd-pipeline=plan=propagate"
    subprocess.run(["shard-opt", path, pipeline, "-o", split], check=True)
    for name in re.findall(r"func\.func @(\w+)", Path(path).read_text()):
        command = ["shard-run", split, f"--entry={name}", f"--outputs={outputs}"]
        command += ["--check", f"--reference={path}"]
        subprocess.run(command, stdout=sys.stderr, check=True)
        print(f"@{name}")
        with np.load(outputs) as results:
            for i in range(len(results)):
                print(format_tensor(results[f"result{i}"]))


with tempfile.TemporaryDirectory() as scratch:
    main(sys.argv[1], scratch)
