"""Prints a small module that nests or unfolds as far as it is asked to."""

import sys

kind, depth = sys.argv[1], int(sys.argv[2])
if kind == "brackets":
    print(f"module attributes {{a.b = {'[' * depth}{']' * depth}}} {{}}")
else:
    calls = {"chain": 1, "tree": 2}[kind]
    print("func.func private @f0() { return }")
    for level in range(1, depth + 1):
        body = f"call @f{level - 1}() : () -> () " * calls
        print(f"func.func private @f{level}() {{ {body} return }}")
    print(f"func.func @main() {{ call @f{depth}() : () -> () return }}")
