"""One rank of mpi.py: calls the compiled entry, and compares its results."""

import ctypes
import sys
from pathlib import Path

import numpy as np


def describe(array):
    """MLIR's descriptor of a memref."""
    strides = [stride // array.itemsize for stride in array.strides]
    fields = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(fields))(*fields)


def load(name, prefix):
    arrays = np.load(Path(sys.argv[1], name))
    return [arrays[f"{prefix}{i}"] for i in range(len(arrays))]


inputs, expected = load("inputs.npz", "arg"), load("expected.npz", "result")
results = [np.zeros_like(array) for array in expected]
library = ctypes.CDLL(str(Path(sys.argv[1], "libstep.so").resolve()), ctypes.RTLD_GLOBAL)
library.MPI_Init(None, None)
library._mlir_ciface_all(*map(describe, inputs + results))
library.MPI_Finalize()
for i, (have, want) in enumerate(zip(results, expected, strict=True)):
    if want.dtype.kind == "f":
        tolerance = 2e-2 if want.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(have, want, tolerance, tolerance, err_msg=f"result {i}")
    else:
        np.testing.assert_array_equal(have, want, err_msg=f"result {i}")
print(f"{len(results)} results match")
