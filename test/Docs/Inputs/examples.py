"""Checks the MLIR examples of Markdown pages.

Each must parse and verify. One that opens with `// shard-opt FLAGS` must instead be what those
flags make of the example before it, but for white space, and with `...` for any text.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path


def run_shard_opt(program, flags=()):
    command = ["shard-opt", *flags]
    return subprocess.run(
        command, input=program, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def remove_spaces(text):
    return re.sub(r"\s|//.*", "", text)


for page in sys.argv[1:]:
    examples = re.findall(r"^```mlir\n(.*?)^```", Path(page).read_text("utf-8"), re.M | re.S)
    assert examples, f"{page} has no examples"
    for before, example in zip([None, *examples], examples, strict=False):
        if command := re.match(r"// shard-opt (.*)", example):
            actual = run_shard_opt(before, shlex.split(command[1]))
            pattern = ".*".join(map(re.escape, remove_spaces(example).split("...")))
            assert re.search(pattern, remove_spaces(actual)), f"{page} should show:\n{actual}"
        else:
            run_shard_opt(example)
