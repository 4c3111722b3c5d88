"""Prints a program with products of every kind that the runtime tells apart."""

import itertools
import sys

arguments, lines, results = [], [], []


def tensor(element, *shape):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def add(op, lhs, rhs, result):
    number = len(results)
    arguments.extend([f"%a{number}: {lhs}", f"%b{number}: {rhs}"])
    operands = f"%a{number}, %b{number}"
    lines.append(f"%r{number} = stablehlo.{op.format(operands)} : ({lhs}, {rhs}) -> {result}")
    results.append(result)


def multiply(element, m, n, k, flips=(0, 0), result=None):
    lhs, rhs = (m, k)[:: 1 - 2 * flips[0]], (k, n)[:: 1 - 2 * flips[1]]
    dims = f"contracting_dims = [{1 - flips[0]}] x [{flips[1]}]"
    types = tensor(element, *lhs), tensor(element, *rhs), tensor(result or element, m, n)
    add("dot_general {}, " + dims, *types)


def multiply_batch(element, spec, result=None, **sizes):
    """`spec` is as for einsum, with the result in the order that dot_general gives."""
    lhs, rhs, names = spec.split()
    shared = [name for name in lhs if name in rhs]

    def pair(chosen):
        return " x ".join(str([side.index(name) for name in chosen]) for side in (lhs, rhs))

    batch = pair([name for name in shared if name in names])
    sums = pair([name for name in shared if name not in names])
    types = (tensor(element, *map(sizes.get, side)) for side in (lhs, rhs))
    add(
        f"dot_general {{}}, batching_dims = {batch}, contracting_dims = {sums}",
        *types,
        tensor(result or element, *map(sizes.get, names)),
    )


def convolve(element, layouts, image, window, step=1, dilation=1, groups=1, channels=(5, 19)):
    """The layouts name the batch b, the features f, i and o, and the dimensions of space."""
    found = [
        (size - (one - 1) * dilation - 1) // step + 1
        for size, one in zip(image, window, strict=True)
    ]
    inputs, outputs = channels
    named = (
        {"b": 2, "f": groups * inputs} | {str(i): size for i, size in enumerate(image)},
        {"i": inputs, "o": groups * outputs} | {str(i): size for i, size in enumerate(window)},
        {"b": 2, "f": groups * outputs} | {str(i): size for i, size in enumerate(found)},
    )
    numbers = "[{}]x[{}]->[{}]".format(*map(", ".join, layouts.split()))
    spelled = f"stride = {[step] * len(image)}, rhs_dilate = {[dilation] * len(image)}"
    counts = f"batch_group_count = 1 : i64, feature_group_count = {groups} : i64"
    add(
        f"convolution({{}}) dim_numbers = {numbers}, window = {{{{{spelled}}}}} {{{{{counts}}}}}",
        *(
            tensor(element, *map(sizes.get, one))
            for sizes, one in zip(named, layouts.split(), strict=True)
        ),
    )


kind, element = sys.argv[1:]
if kind == "matrices":
    # These end inside a tile, and cross a block of rows, of columns and of depth.
    shapes = (1, 45, 37), (3, 17, 50), (14, 70, 21), (37, 3, 40), (23, 41, 19), (19, 21, 400)
    for shape, flips in itertools.product(shapes, itertools.product((0, 1), repeat=2)):
        multiply(element, *shape, flips)
    for shape in (1540, 17, 3), (17, 4100, 2), (2, 4100, 3), (20, 20, 0), (128, 128, 128):
        multiply(element, *shape)
    if element == "bf16":
        multiply(element, 20, 33, 40, result="f32")
        multiply(element, 2, 33, 40, result="f32")
elif kind == "batches":
    # The batch ends inside a vector, and is one loop or two.
    specs = "bmk bkn bmn", "bkm bnk bmn", "mbk knb bmn", "bmck ckbn bcmn", "bmkj bjnk bmn"
    shapes = (3, 3, 3), (1, 1, 9), (2, 5, 1), (1, 7, 4), (9, 11, 8), (20, 37, 2), (2, 2, 0)
    for spec, (m, n, k) in itertools.product(specs, shapes):
        multiply_batch(element, spec, b=37, c=3, j=2, m=m, n=n, k=k)
    if element == "bf16":
        multiply_batch(element, specs[0], "f32", b=37, m=3, n=3, k=3)
else:
    channels_last, channels_first = "b01f 01io b01f", "bf01 oi01 bf01"
    for layouts in channels_last, channels_first:
        convolve(element, layouts, (6, 15), (3, 3))
        convolve(element, layouts, (9, 12), (2, 3), step=2, dilation=2)
        convolve(element, layouts, (6, 7), (3, 3), groups=2, channels=(3, 4))
        convolve(element, layouts, (6, 7), (3, 3), groups=9, channels=(1, 1))
        convolve(element, layouts, (6, 7), (1, 1), step=2)
    # The gradients of filters, in both layouts.
    convolve(element, "f01b i01o 01bf", (9, 12), (7, 10))
    convolve(element, "fb01 io01 fb01", (9, 12), (4, 5), dilation=2, groups=2, channels=(3, 4))
    convolve(element, "b0f 0io b0f", (30,), (4,))
    convolve(element, "b012f 012io b012f", (4, 4, 5), (2, 2, 2))

print(f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{", *lines, sep="\n")
print("return", ", ".join(f"%r{i}" for i in range(len(results))), ":", ", ".join(results), "\n}")
