"""Holds a long sort to NumPy's, and its scratch space to less than a row."""

import json
import subprocess
import sys

import numpy as np

LENGTH = 1_000_003
# Many ties show stability, and a falling row needs every round.
keys = np.float32([np.random.default_rng(0).integers(0, 1000, LENGTH), -np.arange(LENGTH)])
np.save("keys.npy", keys)
files = ["--inputs=keys.npy", "--outputs=out.npz", "--stats=-"]
stats = json.loads(subprocess.check_output(["shard-run", *sys.argv[1:], *files]))
results = np.load("out.npz")
assert np.array_equal(results["result0"], np.sort(keys))
assert np.array_equal(results["result1"], np.argsort(keys, kind="stable"))
# The argument and the two results, and at most a row of each result.
assert stats["peak_bytes"] < 4 * keys.nbytes, stats
