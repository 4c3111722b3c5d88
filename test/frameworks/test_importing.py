"""A sample of the checks of `run.py`, on the wheel's tools."""

import subprocess
import sys
from pathlib import Path

import pytest

from shardopt import _installation


# Those of JAX need eight devices, and so a process of their own. Its stride meets each layout.
@pytest.mark.parametrize(
    "arguments",
    [
        "jax --stride=7",
        "jax --stride=19 --xla",
        "random",
        pytest.param("torch indexing", marks=pytest.mark.torch),
    ],
)
def test_agrees_with_the_framework(arguments):
    tools = _installation.find("bin/shard-run").parent
    script = Path(__file__).with_name("run.py")
    subprocess.run([sys.executable, script, *arguments.split(), f"--tools={tools}"], check=True)
