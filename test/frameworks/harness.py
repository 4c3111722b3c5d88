"""Runs a module in shard-run, and holds its results against a framework's."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 1e-2, "bfloat16": 3e-2}


class Mismatch(Exception):
    """The tools did not do what the framework does."""


class Tools:
    def __init__(self, folder):
        self.folder = Path(folder)

    def call(self, tool, *arguments):
        return subprocess.run(
            [self.folder / tool, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            check=False,
        )

    def require(self, tool, *arguments):
        done = self.call(tool, *arguments)
        if done.returncode != 0:
            lines = [x for x in done.stderr.splitlines() if "error" in x]
            cause = lines[0] if lines else done.stderr
            raise Mismatch(f"{tool} exited with {done.returncode}: {cause[:400]}")

    def run(self, text, inputs, options=(), plan="propagate"):
        """The results of the module `text`, as shard-run stores them.

        Propagation keeps tensors split that are too small for it to pay.
        """
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            whole, split = folder / "program.mlir", folder / "split.mlir"
            whole.write_text(text)
            np.savez(folder / "in.npz", *inputs)
            self.require("shard-opt", whole, f"--spmd-pipeline=plan={plan}", "-o", split)
            self.require(
                "shard-run",
                split,
                f"--inputs={folder / 'in.npz'}",
                f"--outputs={folder / 'out.npz'}",
                "--poison",
                *options,
                *([f"--reference={whole}"] if "--check" in options else []),
            )
            with np.load(folder / "out.npz") as results:
                return [results[f"result{i}"] for i in range(len(results))]

    def expect_refusal(self, content, words):
        """Checks that both tools refuse `content`, say where, and say `words`."""
        with tempfile.TemporaryDirectory() as name:
            path = Path(name) / "program.mlir"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            for command in (["shard-opt", "--spmd-lower"], ["shard-run"]):
                done = self.call(*command, path)
                errors = [x for x in done.stderr.splitlines() if "error:" in x]
                if done.returncode != 1 or not errors:
                    raise Mismatch(f"{command[0]} exited with {done.returncode}")
                is_located = "program.mlir:" in errors[0] or ".py:" in errors[0]
                if not is_located or not all(word in errors[0] for word in words):
                    raise Mismatch(f"{command[0]} said: {errors[0][:400]}")


def find_wrong(have, want, tolerance, per_element):
    """A mask of the elements that differ.

    An error is relative to its element if `per_element`, and otherwise also to
    the size of the whole result, since a sum may cancel.
    """
    if want.dtype.name not in TOLERANCES:
        return have != want
    # XLA flushes denormals on a CPU.
    floor = {"float64": 3e-308, "float16": 2e-7}.get(want.dtype.name, 2e-38)
    have, want = have.astype(np.float64), want.astype(np.float64)
    size = np.abs(want)
    finite = np.isfinite(want)
    if not per_element and finite.any():
        size = size + size[finite].mean()
    close = finite & (np.abs(have - want) <= tolerance * size + floor)
    return ~(close | (have == want) | (np.isnan(have) & np.isnan(want)))


def compare(results, expected, narrowest="float64", per_element=False):
    """Compares `results` with a dictionary of what they should be."""
    faults = []
    for have, (name, want) in zip(results, expected.items(), strict=True):
        if have.dtype.kind == "V":
            have = have.view(want.dtype)
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            faults.append(f"{name} is {have.dtype}{have.shape}")
            continue
        tolerance = max(TOLERANCES.get(x, 0) for x in (want.dtype.name, narrowest))
        with np.errstate(all="ignore"):
            wrong = np.argwhere(find_wrong(have, want, tolerance, per_element))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            faults.append(
                f"{name}{list(at)} is {have[at]}, not {want[at]} "
                f"({len(wrong)} of {want.size} differ)"
            )
    if faults:
        raise Mismatch("\n    ".join(faults))
