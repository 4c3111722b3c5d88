"""Runs the commands of the README and the manual, each page in a folder of its own.

An `mlir` block that opens with a file's name is saved under it, and each line of a `text` block
must be in the output of the commands before it. `model.mlir` is an example for four devices.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

# These build or install the project, which `.ci/run` does, need JAX, or are long runs.
NOT_RUN = re.compile(
    r"tools/dev |cmake |ctest |cpack |ninja |pip |apt|sudo |.*build-fuzz|.*--count=\d{4}"
    r"|(test|build)/frameworks/|python -m shardopt"
)
FIXTURES = """
cp examples/hybrid_block.mlir model.mlir
cp examples/layer_step.mlir bare.mlir
shard-run model.mlir --save-inputs=in.safetensors
"""

parser = argparse.ArgumentParser()
for name in ("root", "build", "scratch"):
    parser.add_argument(name, type=Path)
parser.add_argument("--mpirun")
parser.add_argument("--gpu")
options = parser.parse_args()


def run(command, folder):
    done = subprocess.run(
        ["sh", "-ec", command], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{folder.name}: {command}\n{done.stdout}{done.stderr}"
    return " ".join(done.stdout.split())


def adapt(command):
    """The command as this machine can run it, if it can."""
    if "mpirun" in command:
        command = options.mpirun and command.replace("mpirun", options.mpirun, 1)
    if command and command.startswith("python3 "):
        command = command.replace("python3", sys.executable, 1)
    if command and "cuda" in command.partition("#")[0]:
        command = options.gpu and f"{options.gpu} {command}"
    return command


count = 0
for page in [options.root / "README.md", *sorted(options.root.glob("docs/*.md"))]:
    # The extra suites run these, since they need JAX or an installed package.
    if page.stem in ("embedding", "importing", "python"):
        continue
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    folder, output = options.scratch / page.stem, None
    folder.mkdir(parents=True)
    for name in ("examples", "test"):
        (folder / name).symlink_to(options.root / name)
    (folder / "build").symlink_to(options.build)
    if any(re.search(r"(model|bare)\.mlir", text) for kind, text in blocks if kind == "sh"):
        run(FIXTURES, folder)
    for kind, text in blocks:
        if kind == "mlir" and (name := re.match(r"// (\w+\.mlir)\n", text)):
            (folder / name[1]).write_text(text)
        elif kind == "sh":
            lines = text.replace("\\\n", "").splitlines()
            commands = [adapt(line) for line in lines if not NOT_RUN.match(line)]
            outputs = [run(command, folder) for command in commands if command]
            output, count = " ".join(outputs), count + len(outputs)
        elif kind == "text" and output:
            for line in text.splitlines():
                assert " ".join(line.split()) in output, f"{page} shows {line!r}, not in:\n{output}"
assert count > 20, count
