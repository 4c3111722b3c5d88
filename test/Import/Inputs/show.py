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


def main(path):
    for name in re.findall(r"func\.func @(\w+)", Path(path).read_text()):
        with tempfile.TemporaryDirectory() as folder:
            outputs = f"{folder}/out.npz"
            options = [f"--entry={name}", "--check", f"--outputs={outputs}"]
            subprocess.run(["shard-run", path, *options], stdout=sys.stderr, check=True)
            print(f"@{name}")
            with np.load(outputs) as results:
                for i in range(len(results)):
                    print(format_tensor(results[f"result{i}"]))


if __name__ == "__main__":
    main(sys.argv[1])
