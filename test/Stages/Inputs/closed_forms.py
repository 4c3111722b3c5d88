"""Holds the report to the closed forms for p stages of v chunks, and m micro-batches."""

import json
import subprocess
import unittest
from pathlib import Path

from layers import make_step

CLUSTER = Path(__file__).with_name("products-only.json")
SIZES = ((2, 4), (4, 4), (4, 16))


def report(p, m, options, layers=8):
    options += f" cluster={CLUSTER} mesh=pp:{p} stage-axis=pp microbatches={m} recompute=none"
    command = ["shard-opt", f"--spmd-pipeline={options}", "--spmd-report=format=json"]
    # The layers are so wide that only their products count.
    program = make_step(layers, 4096, 32768)
    return json.loads(subprocess.check_output([*command, "-o=/dev/null"], input=program, text=True))


class ClosedForms(unittest.TestCase):
    def check(self, found, bubble, held):
        self.assertAlmostEqual(found["pipeline"]["bubble"], bubble, delta=0.01 * bubble)
        self.assertEqual([stage["passes_held"] for stage in found["pipeline"]["stages"]], held)
        parts = ("compute_seconds", "exposed_seconds", "bubble_seconds")
        self.assertAlmostEqual(sum(found[part] for part in parts) / found["step_seconds"], 1)

    def test_gpipe(self):
        for p, m in SIZES:
            self.check(report(p, m, "interleave=1 schedule=gpipe"), (p - 1) / m, [m] * p)

    def test_1f1b(self):
        for p, m in (*SIZES, (4, 2)):
            found = report(p, m, "interleave=1 schedule=1f1b")
            self.check(found, (p - 1) / m, [min(p - i, m) for i in range(p)])
            peaks = [stage["peak_bytes"] for stage in found["pipeline"]["stages"]]
            self.assertEqual(peaks[0], found["peak_bytes"])
            self.assertLess(peaks[-1], peaks[0])

    def test_interleaved(self):
        for p, m in SIZES:
            v = 8 // p
            held = [min(v * p + p - 1 - 2 * i, v * m) for i in range(p)]
            self.check(report(p, m, f"interleave={v}"), (p - 1) / (v * m), held)

    def test_shared_loss(self):
        for p, m in (2, 4), (4, 8), (4, 16):
            v = 8 // p
            held = [min(v * p + 2 * p - 1 - 2 * i, v * m) for i in range(p)]
            found = report(p, m, f"interleave={v} schedule=shared-loss")
            self.check(found, (p - 1) / (v * m), held)

    def test_zero_bubble(self):
        for p, m in SIZES:
            self.check(report(p, m, "schedule=zero-bubble"), (p - 1) / (3 * m), [p] * p)

    def test_layers_that_do_not_divide(self):
        stages = report(4, 4, "interleave=1", layers=10)["pipeline"]["stages"]
        self.assertEqual([layer for stage in stages for layer in stage["layers"]], [*range(10)])
        self.assertEqual(max(len(stage["layers"]) for stage in stages), 3)


unittest.main()
