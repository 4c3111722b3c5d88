"""Fills a folder with seeds for ImporterFuzzer: each function of the lit tests."""

import re
import sys
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for topic in ("Import", "Transforms"):
    for path in (Path(__file__).parents[1] / topic).glob("*.mlir"):
        for i, module in enumerate(path.read_text().split("// -----")):
            text = re.sub(r" *//.*\n", "", module)
            start, *functions = re.split(r"(?=func\.func @)", text)
            aliases = re.findall(r"^!.*\n", text, re.MULTILINE)
            for j, function in enumerate(functions):
                seed = start + "".join(aliases) + re.sub(r"(?m)^!.*\n", "", function)
                (folder / f"{topic}-{path.stem}-{i}-{j}").write_text(seed)
