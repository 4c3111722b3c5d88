"""Holds the tools against JAX or PyTorch, on programs exported from them."""

import argparse
import importlib
import re
import sys
from pathlib import Path

from harness import Mismatch, Tools

FAMILIES = {"jax": "jax_checks", "random": "jax_random", "torch": "torch_checks"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("pattern", nargs="?", default="", help="picks checks by name")
    parser.add_argument("--every-type", action="store_true", help="not only the first")
    parser.add_argument(
        "--tools",
        default=Path(__file__).parents[2] / "build" / "bin",
        help="the folder of shard-opt and shard-run",
    )
    parser.add_argument("--stride", type=int, default=1, help="takes only every Nth check")
    parser.add_argument("--xla", action="store_true", help="runs our plans on XLA")
    options = parser.parse_intermixed_args()

    checks = importlib.import_module(FAMILIES[options.family])
    kind = importlib.import_module("xla_tools").XlaTools if options.xla else Tools
    passed = failed = 0
    for name, check in list(checks.list_checks(options.every_type))[:: options.stride]:
        if not re.search(options.pattern, name):
            continue
        try:
            check(kind(options.tools))
            passed += 1
        except Mismatch as mismatch:
            failed += 1
            print(f"FAILED {name}\n    {mismatch}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
