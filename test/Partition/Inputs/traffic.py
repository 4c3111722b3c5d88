"""Partitions a file by propagation, runs each function with --check, and prints what it sent.

A line reads `@name: all_reduce/4 256 x2`, for two calls of 256 bytes in groups of four.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

source, scratch = sys.argv[1:]
local, stats = f"{scratch}.mlir", Path(f"{scratch}.json")
subprocess.run(
    ["shard-opt", source, "--spmd-pipeline=plan=propagate gathers=error", "-o", local], check=True
)
for name in re.findall(r"^func\.func @(\w+)", Path(source).read_text(), re.MULTILINE):
    flags = [f"--entry={name}", "--check", f"--reference={source}", f"--stats={stats}"]
    subprocess.run(["shard-run", local, *flags], check=True, stdout=subprocess.DEVNULL)
    counts: Counter[tuple[str, int, int]] = Counter()
    for call in json.loads(stats.read_text())["collectives"]:
        counts[call["kind"], len(call["group"]), call["bytes"]] += call["count"]
    calls = [f"{kind}/{n} {size} x{count}" for (kind, n, size), count in sorted(counts.items())]
    print(f"@{name}:", ", ".join(calls) or "nothing")
