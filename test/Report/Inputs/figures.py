"""Holds the JSON report to closed forms and published figures: figures.py ROOT [unittest flags]."""

import json
import math
import subprocess
import sys
import unittest
from collections import Counter
from pathlib import Path

from models import DEVICES, SIZES

ROOT = Path(sys.argv.pop(1))
LAYER = (ROOT / "examples/layer_step.mlir").read_text()
MLP = (ROOT / "examples/mlp_step.mlir").read_text()
# One kind of link, with no hops, gives times a closed form.
FLAT = f"cluster={Path(__file__).with_name('flat.json')}"
# The bytes of that layer's tensors.
X, W, Y = 2 * 32768 * 16384, 2 * 16384 * 32768, 2 * 32768 * 32768
ACTIVATION = 4 * SIZES["b"] * SIZES["l"] * SIZES["w"]


def report(program, options="", overlap=True):
    passes = [] if overlap else ["--spmd-pipeline=plan=propagate overlap=off"]
    command = ["shard-opt", *passes, f"--spmd-report=format=json {options}", "-o", "/dev/null"]
    return json.loads(subprocess.check_output(command, input=program, text=True))


def model(name, layers=1):
    script = Path(__file__).with_name("models.py")
    return subprocess.check_output([sys.executable, script, name, str(layers)], text=True)


def count_calls(figures):
    """Leaves out the reduction of the loss, which is one number."""
    calls = Counter()
    for row in figures["collectives"]:
        if row["bytes"] > 4:
            calls[row["phase"], row["kind"], row["bytes"]] += row["count"]
    return calls


def get_sent(figures):
    return sum(row["sent_bytes"] for row in figures["collectives"] if row["bytes"] > 4)


def by_name(entrants):
    return {entrant["strategy"]: entrant for entrant in entrants}


class ClosedForms(unittest.TestCase):
    def test_one_layer(self):
        # A narrower X, so that no two tensors have one size.
        layer = LAYER.replace("!x = tensor<32768", "!x = tensor<8192")
        layer = layer.replace("!y = tensor<32768", "!y = tensor<8192")
        x, y, share = X / 4, Y / 4, 15 / 16
        found = by_name(report(layer, "devices=16 compare")["strategies"])
        expected = {
            "data-parallel": (({}, 0), ({"all_reduce": 1}, 2 * W * share)),
            "row": (({"all_reduce": 1}, 2 * y * share), ({}, 0)),
            "column": (({}, 0), ({"all_reduce": 1}, 2 * x * share)),
        }
        for name, phases in expected.items():
            totals = [found[name]["by_phase"][phase] for phase in ("forward", "backward")]
            self.assertEqual(tuple((t["calls"], t["sent_bytes"]) for t in totals), phases, name)

    def test_2d_moves_the_two_smaller_tensors(self):
        grid = by_name(report(LAYER, "devices=16 compare")["strategies"])["2D"]["by_phase"]
        for phase, kind in (("forward", "all_gather"), ("backward", "reduce_scatter")):
            self.assertEqual(grid[phase]["calls"], {kind: 2})
            self.assertEqual(grid[phase]["sent_bytes"], (X + W) / 4 * 3 / 4)

    def test_2d_traffic_falls_with_the_root_of_the_devices(self):
        (sweep,) = report(LAYER, f"{FLAT} sweep=devices")["sweeps"]
        points = {point["value"]: by_name(point["strategies"]) for point in sweep["points"]}
        self.assertEqual(list(points), [2**i for i in range(1, 13)])
        for q in (2, 4, 8, 16, 32, 64):
            there = points[q * q]
            self.assertEqual(there["2D"]["sent_bytes"], 2 * (X + W) / q * (q - 1) / q)
            self.assertEqual(there["row"]["sent_bytes"], 2 * Y * (1 - 1 / q**2))

        def is_2d_faster(there):
            seconds = {name: there[name].get("step_seconds", math.inf) for name in there}
            return seconds["2D"] < min(seconds["row"], seconds["column"])

        last_loss = max(devices for devices in points if not is_2d_faster(points[devices]))
        self.assertEqual(sweep["2d_overtakes_at"], 2 * last_loss)
        low = sweep["ratio_under_3_at"]["row"]
        ratios = [points[devices]["row"]["compute_to_communication"] for devices in (low / 2, low)]
        self.assertTrue(ratios[0] >= 3 > ratios[1], ratios)

    def test_time_follows_the_bandwidth(self):
        (sweep,) = report(LAYER, f"{FLAT} devices=8 sweep=bandwidth")["sweeps"]
        self.assertEqual(len(sweep["points"]), 9)
        for point in sweep["points"]:
            seconds = by_name(point["strategies"])["row"]["communication_seconds"]
            self.assertAlmostEqual(seconds, 20e-6 + 2 * Y * 7 / 8 / point["value"])


class PublishedFigures(unittest.TestCase):
    def test_megatron_layer_has_four_all_reduces(self):
        self.assertEqual(
            count_calls(report(model("megatron", 3), "plan=propagate")),
            {(phase, "all_reduce", ACTIVATION): 2 * 3 for phase in ("forward", "backward")},
        )

    def test_sequence_parallelism_has_the_same_volume(self):
        plain, split = (report(model(n, 3), "plan=propagate") for n in ("megatron", "sequence"))
        expected = {
            (phase, kind, ACTIVATION): 2 * 3
            for phase in ("forward", "backward")
            for kind in ("all_gather", "reduce_scatter")
        }
        self.assertEqual(count_calls(split), expected)
        self.assertEqual(get_sent(split), get_sent(plain))

    def test_cross_entropy_never_gathers_the_logits(self):
        calls = count_calls(report(model("cross-entropy"), "plan=propagate"))
        self.assertEqual(list(calls), [("forward", "all_reduce", 4 * SIZES["b"] * SIZES["l"])])
        self.assertLessEqual(calls.total(), 3)

    def test_sharded_parameters_cost_half_as_much_again(self):
        plain, sharded = (report(model(n, 2), "plan=propagate") for n in ("data", "sharded-data"))
        parameters = 4 * 4 * SIZES["w"] * SIZES["f"]
        self.assertEqual(get_sent(plain), 2 * parameters * (DEVICES - 1) / DEVICES)
        self.assertEqual(get_sent(sharded), 1.5 * get_sent(plain))


class Consistency(unittest.TestCase):
    def test_totals_add_up(self):
        found = report(model("sequence", 2), "advice=off")
        for parts in (found["collectives"], found["by_axes"], found["by_phase"].values()):
            total = sum(part["bandwidth_seconds"] + part["latency_seconds"] for part in parts)
            self.assertAlmostEqual(total / found["communication_seconds"], 1)
        live = sum(held["bytes"] for held in found["live_at_peak"])
        self.assertTrue(0.9 * found["peak_bytes"] < live <= found["peak_bytes"])

    def test_layers_fold_with_or_without_locations(self):
        located = model("megatron", 80)
        rows = report(located, "plan=propagate advice=off")["collectives"]
        self.assertEqual([row["count"] for row in rows if row["phase"] == "forward"], [80, 80])
        self.assertLessEqual(len(rows), 5)
        plain = "\n".join(line.split(" loc(")[0] for line in located.splitlines())
        rows = report(plain, "plan=propagate advice=off")["collectives"]
        self.assertLessEqual(len(rows), 5)
        self.assertEqual(sum(len(row["sources"]) for row in rows), 320)

    def test_following_advice_gives_its_figures(self):
        before = report(MLP, overlap=False)
        meshes = [item for item in before["advice"] if item["change"].startswith("change the mesh")]
        self.assertEqual([item["devices"] == 64 for item in meshes], [True, False])
        for item in meshes:
            changed = MLP.replace("dp = 2, tp = 32", item["mesh"].replace(":", " = "))
            after = report(changed, "cluster=h100 advice=off", overlap=False)
            self.assertEqual(item["step_seconds"], after["step_seconds"])
            self.assertAlmostEqual(item["speedup"], before["step_seconds"] / after["step_seconds"])
        self.assertGreaterEqual(meshes[1]["compute_to_communication"], 3)

    def test_no_advice_at_a_healthy_ratio(self):
        found = report(MLP.replace("tp = 32", "tp = 2"), "plan=propagate")
        self.assertGreater(found["compute_to_communication"], 3)
        self.assertEqual(found["advice"], [])

    def test_recommendation_fits(self):
        found = report(LAYER, "devices=16 compare memory-budget=1.5GB")
        fitting = [entrant for entrant in found["strategies"] if entrant.get("fits")]
        self.assertNotIn("column", by_name(fitting))
        best = by_name(fitting)[found["recommended"]]
        self.assertLess(best["step_seconds"], 1.002 * min(e["step_seconds"] for e in fitting))

    def test_wide_all_to_all(self):
        program = """
        spmd.mesh @m = <x = 4096>
        func.func @main(%a: tensor<4096x8192xf32> {spmd.sharding = #spmd.row<@m, x>})
            -> (tensor<4096x8192xf32> {spmd.sharding = #spmd.column<@m, x>}) {
          return %a : tensor<4096x8192xf32>
        }"""
        (call,) = report(program, "plan=propagate advice=off")["collectives"]
        self.assertEqual((call["kind"], call["bytes"]), ("all_to_all", 4 * 8192))


unittest.main()
