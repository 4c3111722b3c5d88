"""A training loop on the back ends that have no shared memory."""

import os
import shutil
from pathlib import Path

import pytest

from shardopt import _installation

MPIRUN = "mpirun --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo -n 2".split()
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
LOOP = """
import os, numpy as np, shardopt
from shardopt import P

def descend(w, x):
    y = x @ w
    return w - 0.1 * x.T @ y, (y * y).sum()

rng = np.random.default_rng(0)
want, x = rng.normal(size=(5, 7)).astype("f"), rng.normal(size=(3, 5)).astype("f")
step = shardopt.jit(
    descend, mesh={"x": 2}, in_shardings=(P("x"), P("x")), donate_argnums=0, timeout=60, **OPTIONS
)
have = want
for _ in range(4):
    (have, loss), (want, expected) = step(have, x), descend(want, x)
    # One process may read what every rank holds whole.
    if os.environ.get("OMPI_COMM_WORLD_RANK", "1") == "1":
        np.testing.assert_allclose(loss, expected, rtol=1e-4)
assert step.counters.bytes_to_ranks == want.nbytes + 4 * x.nbytes
assert step.last_step()["collectives"]
np.testing.assert_allclose(have, want, atol=1e-5)
print("agrees")
"""
EXPERTS = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import expert_models, shardopt
expert_models.check(shardopt.jit, mesh={{"ep": 2}}, timeout=120, **OPTIONS)
print("agrees")
"""
STEPS = pytest.mark.parametrize("script", [LOOP, EXPERTS], ids=["dense", "experts"])


def has_mpi():
    lib = _installation.find("lib/libSpmdRuntime.so.1").parent
    return shutil.which("mpirun") and (lib / "libSpmdMpi.so").exists()


needs_mpi = pytest.mark.skipif(not has_mpi(), reason="the build or the machine has no MPI")


@needs_mpi
@STEPS
def test_trains_under_mpirun(python, script):
    output = python("OPTIONS = {'backend': 'mpi'}" + script, MPIRUN, **AS_ROOT)
    assert output.count("agrees") == 2


@needs_mpi
def test_refuses_calls_in_different_orders(python):
    script = """
import os, numpy as np, shardopt
split = {"in_shardings": shardopt.P("x"), "out_shardings": shardopt.P("x")}
results = shardopt.jit(lambda x: (x + 1, x + 2), mesh={"x": 2}, backend="mpi", **split)(np.ones(4))
try:
    np.asarray(results[int(os.environ["OMPI_COMM_WORLD_RANK"])])
except shardopt.RunError as error:
    print(error)
"""
    assert "every process must make the same calls" in python(script, MPIRUN, **AS_ROOT)


@needs_mpi
def test_lets_the_host_end_mpi(python):
    ending = "import ctypes; ctypes.CDLL('libmpi.so.40').MPI_Finalize()"
    output = python("OPTIONS = {'backend': 'mpi'}" + LOOP + ending, MPIRUN, **AS_ROOT)
    assert output.count("agrees") == 2


def test_leaves_the_environment_to_child_processes_as_it_was(python):
    script = """
import subprocess, jax
before = subprocess.check_output("env")
OPTIONS = {}
"""
    ending = "print(*set(subprocess.check_output('env').split()) - set(before.split()))"
    assert "BLAS" not in python(script + LOOP + ending)


@STEPS
def test_trains_on_the_stand_in_gpu(python, root, script):
    folder = Path(os.environ.get("SPMD_BUILD_DIR", root / "build")) / "fake-gpu"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the stand-in for a GPU is not built")
    options = {"backend": "cuda", "library_path": str(folder)}
    assert "agrees" in python(f"OPTIONS = {options}" + script, FAKE_GPU_COUNT="2")
