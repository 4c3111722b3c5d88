"""Checks that no library includes or links one in a later row of docs/architecture.md."""

import re
import sys
from pathlib import Path

root, links_file = map(Path, sys.argv[1:])
table = (root / "docs/architecture.md").read_text("utf-8").split("## The layers")[1].split("##")[0]
rows = {
    name: row
    for row, cell in enumerate(re.findall(r"^\| (`.*?) \|", table, re.M))
    for name in re.findall(r"`(\w+)`", cell)
}
# The runtime's folder holds two targets.
TARGETS = {"Runtime": "runtime", "Manifest": "runtime"}


def find_library(path):
    """The library that a file belongs to, or else the top folder that it is in."""
    match path.relative_to(root).parts:
        case ("include", "Spmd-c", *_):
            return "CAPI"
        case ("include", "Spmd", name, *_) | ("lib", name, *_):
            return name.split(".")[0]
        case (folder, *_):
            return folder


def find_includes():
    for folder in ("include", "lib", "runtime"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in (".h", ".cpp", ".td"):
                continue
            for name in re.findall(r'^#?include [<"](.*?)[>"]', path.read_text("utf-8"), re.M):
                name = re.sub(r"\.h\.inc$", ".h", name)
                for start in (path.parent, root / "include", root / "runtime/include"):
                    if (start / name).exists():
                        used = find_library((start / name).resolve())
                        yield find_library(path), used, f"{path} includes {name}"
                        break


links = {}
for line in links_file.read_text("utf-8").splitlines():
    target, *linked = re.findall(r"(?:^|(?<=;))Spmd(\w+)", line)
    links[target] = linked
# The plug-in is a tool, and may use anything.
links.pop("Plugin", None)
uses = list(find_includes()) + [
    (TARGETS.get(user, user), TARGETS.get(used, used), f"Spmd{user} links Spmd{used}")
    for user, linked in links.items()
    for used in linked
    if used in links
]
assert len(uses) > 500 and len(rows) > 15, "the table or the sources were misread"

folders = {path.name for path in (root / "lib").iterdir() if path.is_dir()} | {"runtime"}
faults = [f"{name} is in only one of the table and lib" for name in folders ^ rows.keys()]
faults += [
    f"{how}, which is above {user}"
    for user, used, how in uses
    if rows.get(used, len(rows)) > rows.get(user, len(rows))
]

reached = ["Passes", "Conversion", "CAPI"]
for target in reached:
    reached += [used for used in links.get(target, []) if used not in reached]
faults += [
    f"the passes come to link Spmd{name}" for name in ("Runtime", "Import") if name in reached
]
sys.exit("\n".join(faults) or 0)
