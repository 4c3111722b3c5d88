"""Holds the expanded f32 functions against the C library's f64 ones.

Takes a scratch folder, and prints the worst error of each function in units of
the last place.
"""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np

# The op, its reference, and the error allowed.
FUNCTIONS = [
    ("stablehlo.exponential", np.exp, 6),
    ("stablehlo.exponential_minus_one", np.expm1, 6),
    ("stablehlo.log", np.log, 2),
    ("stablehlo.log_plus_one", np.log1p, 4),
    ("stablehlo.tanh", np.tanh, 6),
    ("chlo.erf", np.vectorize(math.erf), 4),
    ("chlo.erfc", np.vectorize(math.erfc), 4),
]
# These may give zero in place of a denormal.
FLUSHING = ["stablehlo.exponential", "chlo.erfc"]


def draw_inputs():
    """Floats of every exponent, many near zero, and those around each edge."""
    spread = np.arange(0, 2**32, 40009).astype(np.uint32).view(np.float32)
    limits = np.finfo(np.float32)
    edges = [0, limits.tiny, 0.5, 1, 2, 87.33655, 88.72284, 103.97208, np.inf]
    bits = np.array(edges, np.float32).view(np.int32)[:, None] + np.arange(-50, 51)
    near = bits.astype(np.int32).view(np.float32).ravel()
    dense = [np.linspace(-end, end, 40001, dtype=np.float32) for end in (11, 110)]
    return np.concatenate([spread, near, -near, *dense])


def measure(have, exact, flushes):
    want = exact.astype(np.float32)
    error = np.abs(have - exact) / np.spacing(np.abs(want))
    is_same = (have == want) & (np.signbit(have) == np.signbit(want))
    is_same |= np.isnan(have) & np.isnan(want)
    is_special = ~np.isfinite(want) | ~np.isfinite(have) | (exact == 0)
    error[(have == 0) & (np.abs(exact) < np.finfo(np.float32).tiny) & flushes] = 0
    return np.where(is_special, np.where(is_same, 0, np.inf), error)


def main(folder):
    x = draw_inputs()
    tensor = f"tensor<{x.size}xf32>"
    types = ", ".join([tensor] * len(FUNCTIONS))
    lines = [f"func.func @main(%x: {tensor}) -> ({types}) {{"]
    lines += [f"%{i} = {op} %x : {tensor}" for i, (op, *_) in enumerate(FUNCTIONS)]
    lines += ["return", ", ".join(f"%{i}" for i in range(len(FUNCTIONS))), ":", types]
    folder.mkdir(exist_ok=True)
    (folder / "all.mlir").write_text("\n".join([*lines, "}"]))
    np.savez(folder / "in.npz", x)
    command = ["shard-run", "all.mlir", "--inputs=in.npz", "--outputs=out.npz"]
    subprocess.run(command, cwd=folder, check=True)

    results = np.load(folder / "out.npz")
    is_accurate = True
    for i, (op, reference, allowed) in enumerate(FUNCTIONS):
        have, exact = results[f"result{i}"], reference(x.astype(np.float64))
        errors = measure(have, exact, op in FLUSHING)
        at = errors.argmax()
        print(f"{op}: {errors[at]:.1f} at {x[at]}: {have[at]}, not {exact[at]}")
        is_accurate &= errors[at] <= allowed
    return is_accurate


with np.errstate(all="ignore"):
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
