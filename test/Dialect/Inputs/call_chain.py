"""Prints a chain of DEPTH functions, each calling the next WIDTH times."""

import sys

depth, width = map(int, sys.argv[1:])
for level in range(depth):
    print(f"func.func {'private' if level else ''} @f{level}() {{")
    if level + 1 < depth:
        print(f"  call @f{level + 1}() : () -> ()\n" * width, end="")
    print("  return\n}")
