"""The scripts that the bundle runs on a real GPU, here on the stand-in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.torch


@pytest.fixture
def run(root):
    folder = Path(os.environ.get("SPMD_BUILD_DIR", root / "build")) / "fake-gpu"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the stand-in for a GPU is not built")
    environment = {
        "SPMD_LIBRARY_PATH": str(folder),
        "PYTHONPATH": str(root / "examples"),
        "FAKE_GPU_COUNT": "1",
        # Inductor would take a minute on a CPU.
        "TORCH_COMPILE_DISABLE": "1",
    }

    def run_script(name, *flags):
        command = [sys.executable, "-B", root / "benchmarks/gpu" / name, *flags]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_script


def test_four_engines_give_the_same_losses(run):
    printed = run("train.py", "--small")
    assert "The losses agree." in printed and printed.count("\n| ") == 5


def test_four_ranks_share_one_card(run):
    assert run("features.py").count("relative error") == 5
