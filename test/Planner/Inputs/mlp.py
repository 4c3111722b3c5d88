"""Prints one SGD step of an MLP as StableHLO: mlp.py BATCH WIDTH LAYERS [fsdp].

The weights are updated in place. With `fsdp`, they and the batch are sharded by
row over four devices; otherwise nothing is annotated.
"""

import sys

batch, width, layers = map(int, sys.argv[1:4])
fsdp = sys.argv[4:] == ["fsdp"]
sizes = [width, 4 * width] * layers + [width]
count = len(sizes) - 1
lines = []


def matrix(rows, columns):
    return f"tensor<{rows}x{columns}xf32>"


def activation(i):
    return matrix(batch, sizes[i])


def weight(i):
    return matrix(sizes[i], sizes[i + 1])


def dot(name, lhs, rhs, dims, types):
    lines.append(
        f"{name} = stablehlo.dot_general {lhs}, {rhs}, contracting_dims = {dims}"
        f" : ({types[0]}, {types[1]}) -> {types[2]}"
    )


def attributes(*given):
    rows = 'sdy.sharding = #sdy.sharding<@m, [{"dp"}, {}]>'
    return "{" + ", ".join([*given, rows] if fsdp else given) + "}"


for i in range(count):
    types = (activation(i), weight(i), activation(i + 1))
    dot(f"%y{i}", f"%x{i}", f"%w{i}", "[1] x [0]", types)
    lines.append(f"%x{i + 1} = stablehlo.tanh %y{i} : {types[2]}")
lines.append(f"%dx{count} = stablehlo.negate %x{count} : {activation(count)}")
for i in reversed(range(count)):
    before, own, after = activation(i), weight(i), activation(i + 1)
    lines.append(f"%dy{i} = stablehlo.multiply %dx{i + 1}, %x{i + 1} : {after}")
    dot(f"%dw{i}", f"%x{i}", f"%dy{i}", "[0] x [0]", (before, after, own))
    dot(f"%dx{i}", f"%dy{i}", f"%w{i}", "[1] x [1]", (after, own, before))
    lines.append(f"%new{i} = stablehlo.subtract %w{i}, %dw{i} : {own}")

weights = [
    f"%w{i}: {weight(i)} " + attributes(f"tf.aliasing_output = {i} : i32") for i in range(count)
]
results = ", ".join(weight(i) for i in range(count))
if fsdp:
    print('sdy.mesh @m = <["dp"=4]>')
print(f"func.func @main({', '.join(weights)}, %x0: {activation(0)} {attributes()})")
print(f"    -> ({results}) {{", *lines, sep="\n  ")
print(f"  return {', '.join(f'%new{i}' for i in range(count))} : {results}\n}}")
