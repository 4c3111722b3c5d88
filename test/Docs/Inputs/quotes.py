"""Checks every block of code on a page, from the root of the project.

One after `<!-- From FILE -->` must be in that file, but for white space, and with `...` for any
text. One after `<!-- Run -->` must succeed in a shell.
"""

import re
import subprocess
import sys
from pathlib import Path


def remove_spaces(text):
    return re.sub(r"\s", "", text)


page = Path(sys.argv[1]).read_text("utf-8")
blocks = re.findall(r"^(.*)\n```\w+\n((?s:.*?))^```", page, re.M)
assert blocks, "the page has no code"
for marker, code in blocks:
    if marker == "<!-- Run -->":
        # Only Debian puts the version in the names of the tools.
        script = code.replace("mlir-opt-22", "mlir-opt")
        subprocess.run(["bash", "-eo", "pipefail", "-c", script], check=True)
        continue
    source = re.fullmatch(r"<!-- From (\S+) -->", marker)
    assert source, f"nothing checks this:\n{code}"
    pattern = ".*".join(map(re.escape, remove_spaces(code).split("...")))
    text = remove_spaces(Path(source[1]).read_text("utf-8"))
    assert re.search(pattern, text), f"{source[1]} does not have:\n{code}"
