"""Holds the examples of reports in docs/ to what shard-opt prints: guide.py ROOT [--update]."""

import difflib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(sys.argv[1])
OPTIONS = "plan=propagate compare format=html"
PAGE = f"shard-opt examples/mlp_step.mlir --spmd-report='{OPTIONS}' -o /dev/null"


def run(command):
    return subprocess.check_output(["bash", "-eo", "pipefail", "-c", command], cwd=ROOT, text=True)


def make_guide(old):
    def fill(block):
        return f"```console\n$ {block[1]}\n{run(block[1])}```"

    return re.sub(r"^```console\n\$ (.*?)\n.*?^```", fill, old, flags=re.M | re.S)


def make_picture(_):
    picture = re.search(r'<svg id="strategies".*?</svg>\n', run(PAGE), re.S)[0]
    return picture.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)


PAGES = {"report.md": make_guide, "pipelines.md": make_guide, "strategies.svg": make_picture}
for name, make in PAGES.items():
    path = ROOT / "docs" / name
    old = path.read_text("utf-8")
    new = make(old)
    if sys.argv[2:] == ["--update"]:
        path.write_text(new, "utf-8")
    elif new != old:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True)))
        sys.exit(f"docs/{name} is out of date; run {sys.argv[0]} {ROOT} --update")
