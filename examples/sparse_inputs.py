"""Writes inputs for sparse_product.mlir, whose columns follow Zipf's law.

Usage: python3 sparse_inputs.py SEED FILE.npz
"""

import sys

import numpy as np

ROWS, NONZEROS, COLUMNS, WIDTH = 512, 64, 100_000, 16

random = np.random.default_rng(int(sys.argv[1]))
odds = 1 / np.arange(1, COLUMNS + 1)
columns = random.choice(COLUMNS, (ROWS, NONZEROS), p=odds / odds.sum()).astype(np.int32)
shapes = [(ROWS, NONZEROS), (COLUMNS, WIDTH), (ROWS, WIDTH)]
np.savez(sys.argv[2], columns, *(random.standard_normal(shape, np.float32) for shape in shapes))
