"""Times the compiler: small functions from Python, a large plan, and a second start."""

import json
import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import shardopt
from cases import CASES

BIN = pathlib.Path(os.environ["SHARDOPT_HOME"]) / "bin"


def time_call(call: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def run(tool: str, *arguments: object) -> None:
    subprocess.run([BIN / tool, *map(str, arguments)], check=True, capture_output=True)


def measure_small_functions() -> None:
    """Each function is new to both sides, and the time is that of its first call."""

    def make(scale: int) -> Any:
        return lambda x, w: jnp.tanh(x @ w) * scale

    x = np.ones((64, 64), np.float32)
    times = [
        (
            time_call(shardopt.jit(make(scale), devices=2), x, x),
            time_call(jax.jit(make(scale)), x, x),
        )
        for scale in range(2, 23)
    ]
    ours, theirs = 1e3 * np.median(times[1:], axis=0)
    print(f"The first call of a small function takes {ours:.0f} ms, and {theirs:.0f} ms in JAX.")
    print(f"A process's first such call takes {1e3 * times[0][0]:.0f} ms.")


def measure_planning(source: pathlib.Path) -> None:
    source.write_text(CASES["llama_fsdp"]("full").lower(jax.devices(), "bfloat16").as_text())
    output = source.with_suffix(".out")
    for options in "plan=propagate", "overlap=off", "overlap=on":
        command = "shard-opt", source, f"--spmd-pipeline={options}", "-o", output
        seconds = statistics.median(time_call(run, *command) for _ in range(3))
        print(f"Full-size llama_fsdp with {options} takes {seconds:.1f} s.", flush=True)


def measure_second_start(source: pathlib.Path) -> None:
    source.write_text(CASES["llama_fsdp"]("bench").lower(jax.devices(), "float32").as_text())
    os.environ["SPMD_CACHE"], stats = str(source.parent / "cache"), source.with_suffix(".json")
    for start in "first", "second":
        run("shard-run", source, f"--stats={stats}")
        seconds = json.loads(stats.read_text())["compile_seconds"]
        print(f"The {start} start of llama_fsdp on two ranks is ready after {seconds:.2f} s.")


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 512)
    measure_small_functions()
    with tempfile.TemporaryDirectory() as scratch:
        measure_planning(pathlib.Path(scratch, "step.mlir"))
        measure_second_start(pathlib.Path(scratch, "step.mlir"))
