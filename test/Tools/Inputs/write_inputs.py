"""Writes good and bad inputs for product.mlir into the current folder."""

import pickle
import zipfile
from pathlib import Path

import numpy as np

x = np.array([[1, 2, 3], [4, 5, 6]], np.float32)
w = np.array([[1, 0], [10, 1], [100, -1]], np.float32)
np.savez("good.npz", arg0=x, arg1=w)
np.savez("float64.npz", x.astype(np.float64), w)
np.savez("missing.npz", arg0=x)
np.savez("misshapen.npz", arg0=x, arg1=w.T)
Path("truncated.npz").write_bytes(Path("good.npz").read_bytes()[:200])
with zipfile.ZipFile("pickled.npz", "w") as archive:
    archive.writestr("inputs/data.pkl", pickle.dumps({}, protocol=2))
