"""Prints a step of SGD on equal layers, written out: layers.py LAYERS BATCH WIDTH [forward]."""

import sys


def make_step(layers, batch, width, is_forward_only=False):
    x, w = f"tensor<{batch}x{width}xf32>", f"tensor<{width}x{width}xf32>"

    def dot(result, lhs, rhs, dims, types):
        contracted = f"contracting_dims = [{dims[0]}] x [{dims[1]}]"
        signature = f"({types[0]}, {types[1]}) -> {types[2]}"
        return f"{result} = stablehlo.dot_general {lhs}, {rhs}, {contracted} : {signature}"

    lines = [f"%h0 = stablehlo.tanh %x : {x}"]
    for i in range(layers):
        lines += [dot(f"%y{i}", f"%h{i}", f"%w{i}", (1, 0), (x, w, x))]
        lines += [f"%h{i + 1} = stablehlo.sine %y{i} : {x}"]
    results, types = [f"%h{layers}"], [x]
    if not is_forward_only:
        lines += [
            f"%g{layers} = stablehlo.subtract %h{layers}, %x : {x}",
            f"%squares = stablehlo.multiply %g{layers}, %g{layers} : {x}",
            "%zero = stablehlo.constant dense<0.0> : tensor<f32>",
            "%loss = stablehlo.reduce(%squares init: %zero) applies stablehlo.add",
            f"  across dimensions = [0, 1] : ({x}, tensor<f32>) -> tensor<f32>",
        ]
        for i in reversed(range(layers)):
            lines += [
                f"%s{i} = stablehlo.cosine %y{i} : {x}",
                f"%d{i} = stablehlo.multiply %s{i}, %g{i + 1} : {x}",
                dot(f"%dw{i}", f"%h{i}", f"%d{i}", (0, 0), (x, x, w)),
                dot(f"%g{i}", f"%d{i}", f"%w{i}", (1, 1), (x, w, x)),
            ]
        lines += [f"%n{i} = stablehlo.subtract %w{i}, %dw{i} : {w}" for i in range(layers)]
        results = ["%loss", "%g0", *(f"%n{i}" for i in range(layers))]
        types = ["tensor<f32>", x, *[w] * layers]
    arguments = "".join(f", %w{i}: {w}" for i in range(layers))
    return "\n".join(
        [
            f"func.func @main(%x: {x}{arguments}) -> ({', '.join(types)}) {{",
            *lines,
            f"return {', '.join(results)} : {', '.join(types)}\n}}",
        ]
    )


if __name__ == "__main__":
    print(make_step(*map(int, sys.argv[1:4]), sys.argv[4:] == ["forward"]))
