"""Writes inputs for tied_step.mlir. Usage: zipf.py SEED FILE [SHARE OF ONE ROW]."""

import sys

import numpy as np

ROWS, WIDTH = 20001, 4

random = np.random.default_rng(int(sys.argv[1]))
odds = np.arange(1, ROWS + 1) ** -1.05
odds /= odds.sum()
if len(sys.argv) > 3:
    odds *= 1 - float(sys.argv[3])
    odds[12345] += float(sys.argv[3])
ids = random.choice(ROWS, (16, 2048), p=odds).astype(np.int32)
np.savez(sys.argv[2], *random.standard_normal((2, ROWS, WIDTH), np.float32), ids)
