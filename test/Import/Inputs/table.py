"""Holds the manual's table of ops against the list on standard input."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
manual = (root / "docs" / "importing.md").read_text()
listed = {
    f"{dialect}.{name}"
    for dialect, names in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", manual, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}
imported = set(sys.stdin.read().split())
foreign = {op for op in listed if op.startswith(("stablehlo.", "chlo.", "sdy."))}

tested = set()
for folder in ("Export", "Import", "Transforms"):
    for path in (root / "test" / folder).glob("*.mlir"):
        text = path.read_text()
        if re.search(r"RUN:.*(show\.py|shard-run.*--check|spmd-to-stablehlo)", text):
            tested.update(re.findall(r"\w+\.\w+", re.sub(r"//.*", "", text)))

faults = {
    "not in the manual": imported - listed,
    "not imported": foreign - imported,
    "not run by a test": listed - tested,
}
for fault, ops in faults.items():
    if ops:
        sys.exit(f"{fault}: {', '.join(sorted(ops))}")
