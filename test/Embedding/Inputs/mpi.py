"""Runs every function of a file through --spmd-to-mpi, stock MLIR and Open MPI.

usage: mpi.py SOURCE SCRATCH PIPELINE-OPTIONS MPIRUN...

One entry calls them all, and takes and gives whole tensors. Every rank must get what shard-run
gets, which --check holds against the unpartitioned program.
"""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

TO_LLVM = """builtin.module(canonicalize, empty-tensor-to-alloc-tensor,
  one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
                     function-boundary-type-conversion=identity-layout-map},
  buffer-results-to-out-params{modify-public-functions},
  func.func(convert-linalg-to-loops, llvm-request-c-wrappers), expand-strided-metadata,
  lower-affine, convert-scf-to-cf, convert-math-to-llvm, convert-math-to-libm,
  arith-expand{include-bf16}, convert-to-llvm, reconcile-unrealized-casts)"""
OPEN_MPI = 'module attributes {dlti.map = #dlti.map<"MPI:Implementation" = "OpenMPI">} {'
DTYPES = {"f32": "f4", "f64": "f8", "f16": "f2", "i1": "?", "i8": "i1", "i32": "i4", "i64": "i8"}


def run(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def wrap(source):
    """Returns the program with its new entry, the types of its arguments, and its devices."""
    local = run("shard-opt", source, "--spmd-pipeline=plan=propagate gathers=ignore")
    mesh, axes = re.search(r"spmd.mesh (@\S+) = <(.*)>", local).groups()
    inputs, outputs, body, made = [], [], [], []
    for name, signature in re.findall(r"func\.func (?:public )?(@\w+)(.*)", local):
        takes, gives = (
            re.findall(r"spmd.global = (tensor<.*?>)", part) for part in signature.split(") -> (")
        )
        operands = ", ".join(f"%a{len(inputs) + i}" for i in range(len(takes)))
        results = [f"%r{len(outputs) + i}" for i in range(len(gives))]
        kind = f"({', '.join(takes)}) -> ({', '.join(gives)})"
        body.append(f"{', '.join(results)} = call {name}({operands}) : {kind}")
        inputs, outputs, made = inputs + takes, outputs + gives, made + results

    def whole(tensor):
        dims = ", ".join(["{}"] * len(re.findall(r"\d+x", tensor)))
        return f"{tensor} {{spmd.sharding = #spmd.sharding<{mesh}, [{dims}]>}}"

    arguments = ", ".join(f"%a{i}: {whole(tensor)}" for i, tensor in enumerate(inputs))
    entry = [f"func.func @all({arguments}) -> ({', '.join(map(whole, outputs))}) {{", *body]
    entry += [f"return {', '.join(made)} : {', '.join(outputs)}", "}}"]
    text = re.sub(r"func\.func (public )?@", "func.func private @", run("shard-opt", source))
    devices = math.prod(map(int, re.findall(r"= (\d+)", axes)))
    return text.rstrip()[:-1] + "\n".join(entry), inputs, devices


def draw(tensor, random):
    *shape, element = re.findall(r"\d+(?=x)|[a-z]+\d+", tensor[len("tensor<") :].replace("x", "x "))
    shape, dtype = tuple(map(int, shape)), np.dtype(DTYPES[element])
    if dtype.kind == "f":
        return np.asarray(random.normal(size=shape), dtype)
    return np.asarray(random.integers(0, 2 if element == "i1" else 5, size=shape), dtype)


source, folder, options, *mpirun = sys.argv[1:]
scratch = Path(folder)
scratch.mkdir(parents=True, exist_ok=True)
whole, local, library = scratch / "whole.mlir", scratch / "local.mlir", scratch / "libstep.so"
text, types, devices = wrap(source)
whole.write_text(text)
random = np.random.default_rng(0)
np.savez(scratch / "inputs.npz", **{f"arg{i}": draw(t, random) for i, t in enumerate(types)})
run("shard-opt", whole, f"--spmd-pipeline={options}", "-o", local)
files = [f"--inputs={scratch}/inputs.npz", f"--outputs={scratch}/expected.npz"]
run("shard-run", local, "--check", f"--reference={whole}", *files)

text = run("shard-opt", local, "--spmd-to-mpi", "--mlir-print-debuginfo")
text = re.sub(r"^module.*\{$", OPEN_MPI, text, flags=re.M)
text = run("mlir-opt", f"--pass-pipeline={TO_LLVM}", text=text)
text = run("mlir-translate", "--mlir-to-llvmir", text=text)
helpers = Path(run("llvm-config", "--libdir").strip())
run("llc", "-O0", "-filetype=obj", "-relocation-model=pic", "-o", f"{library}.o", text=text)
links = ["-lm", f"-L{helpers}", "-lmlir_c_runner_utils", f"-Wl,-rpath,{helpers}"]
run("mpicc", "-shared", f"{library}.o", "-o", library, *links)
rank = Path(__file__).with_name("mpi_rank.py")
print(run(*mpirun, "-n", str(devices), sys.executable, rank, scratch))
