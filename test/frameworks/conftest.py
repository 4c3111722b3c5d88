"""Tests of the installed package `shardopt`. `suite` runs them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "examples"))
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["SPMD_CACHE"] = "off"
# jemalloc then overwrites what the compiler frees, so that a later use shows.
os.environ["MALLOC_CONF"] = "junk:free"


def pytest_configure(config):
    config.addinivalue_line("markers", "torch: needs PyTorch, so it runs under one JAX only")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(np.float32)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, and gives what it printed."""

    def run(script, launcher=(), **environment):
        (tmp_path / "script.py").write_text(script)
        done = subprocess.run(
            [*launcher, sys.executable, "script.py"],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
