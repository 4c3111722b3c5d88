"""What the wheel holds, and what it says when something else is missing."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import shardopt

PACKAGE = Path(shardopt.__file__).parent


def test_is_installed_with_its_types_and_its_own_runtime():
    assert PACKAGE.is_relative_to(sysconfig.get_path("platlib"))
    assert (PACKAGE / "py.typed").exists()
    libraries = subprocess.check_output(["ldd", PACKAGE / "native/bin/shard-run"], text=True)
    assert f"libSpmdRuntime.so.1 => {PACKAGE}" in libraries


def test_imports_without_the_frameworks(python):
    script = """
import sys
sys.modules.update(jax=None, torch=None, ml_dtypes=None)
import shardopt
try:
    shardopt.jit(abs, devices=2)
except shardopt.SetupError as error:
    print(error)
"""
    assert "pip install 'shardopt[jax]'" in python(script)


def test_names_the_packages_that_a_run_lacks(python, tmp_path):
    def rename(path, library):
        """Makes a copied file ask for a library that is not there."""
        content = path.read_bytes()
        assert library in content
        path.write_bytes(content.replace(library, library[:-1] + b"_"))

    for home in "first", "second":
        shutil.copytree(PACKAGE / "native", tmp_path / home)
    rename(tmp_path / "first/bin/shard-run", b"libzip.so")
    rename(tmp_path / "second/lib/libSpmdRuntime.so.1", b"libopenblas.so")
    plugin = tmp_path / "second/lib/libSpmdMpi.so"
    if not plugin.exists():
        pytest.skip("the build has no MPI")
    rename(plugin, b"libmpi.so")
    script = """
import os, jax, numpy as np, shardopt

# A large product of f64 goes to BLAS on any processor.
jax.config.update("jax_enable_x64", True)

def attempt(home, path=os.environ["PATH"], backend="cpu"):
    os.environ.update(SHARDOPT_HOME=home, PATH=path)
    try:
        shardopt.jit(lambda x: x @ x, devices=1, backend=backend)(np.eye(256))
    except shardopt.SetupError as error:
        print(str(error).splitlines()[-1].removeprefix("On Debian 12: sudo "))

attempt("first")
attempt("second", path="nowhere")
attempt("second")
attempt("second", backend="mpi")
"""
    packages = "libmlir-22 libzip4", "binutils", "libopenblas0-pthread", "openmpi-bin"
    assert python(script).splitlines() == [f"apt-get install {one}" for one in packages]


def test_names_the_packages_that_a_build_lacks(root, tmp_path):
    command = ["cmake", "-S", root / "python", "-B", tmp_path, f"-DSPMD_LLVM_ROOT={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    line = "sudo apt-get install clang-22 llvm-22-dev libmlir-22-dev mlir-22-tools"
    assert done.returncode != 0 and line in done.stderr
