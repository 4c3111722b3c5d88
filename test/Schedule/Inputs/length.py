"""Checks that ops which store nothing change no fusion elsewhere in a program."""

import json
import subprocess

HEAD = """!t = tensor<64x64xf32>
func.func @main(%a: !t, %w: !t, %s0: tensor<f32>) -> (!t, tensor<f32>) {
  %x = stablehlo.dot %a, %w : (!t, !t) -> !t
  %y = stablehlo.dot %w, %a : (!t, !t) -> !t
  %z = stablehlo.dot %a, %a : (!t, !t) -> !t
  %xy = stablehlo.multiply %x, %y : !t
  %gate = stablehlo.add %xy, %z : !t
  %h0 = stablehlo.dot %gate, %w : (!t, !t) -> !t
  %h1 = stablehlo.dot %h0, %w : (!t, !t) -> !t
"""
LAYERS = 12


def get_peak(scalar_ops):
    """`gate` is used early and late, and its three inputs are kept for as long."""
    lines = [
        f"%h{i + 2} = stablehlo.dot %h{i + 1}, %h{i} : (!t, !t) -> !t" for i in range(LAYERS - 1)
    ]
    lines.append(f"%k = stablehlo.dot %h{LAYERS}, %gate : (!t, !t) -> !t")
    for name, before in ("x", "k"), ("y", "dx"), ("z", "dy"):
        lines.append(f"%d{name} = stablehlo.dot %{before}, %{name} : (!t, !t) -> !t")
    lines += [f"%s{i + 1} = stablehlo.negate %s{i} : tensor<f32>" for i in range(scalar_ops)]
    lines.append(f"return %dz, %s{scalar_ops} : !t, tensor<f32>\n}}")
    command = ["shard-opt", "--spmd-report=format=json", "-o", "/dev/null"]
    report = subprocess.check_output(command, input=HEAD + "\n".join(lines), text=True)
    return json.loads(report)["peak_bytes"] // (64 * 64 * 4)


# Two arguments, the three inputs, and the operands and result of one matmul, but not `gate`.
peaks = [get_peak(count) for count in (1, 100, 2000)]
assert peaks == [8, 8, 8], peaks
