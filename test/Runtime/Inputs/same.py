"""same.py A B: two .npz files, or folders of .npy, hold the same bits."""

import pathlib
import sys

import numpy as np


def load(path):
    if pathlib.Path(path).is_dir():
        return {file.stem: np.load(file) for file in pathlib.Path(path).iterdir()}
    return dict(np.load(path))


first, second = map(load, sys.argv[1:])
assert first and first.keys() == second.keys()
for name in first:
    assert first[name].shape == second[name].shape, name
    assert first[name].tobytes() == second[name].tobytes(), name
