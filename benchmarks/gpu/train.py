"""Trains a Llama on one GPU with each engine, and compares the losses, the times and the memory.

Each engine runs in a process of its own, so that it has the whole card.
"""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from plan_llama import Job, describe_arguments, make_step

import shardopt

# 1.1 billion parameters.
FULL = Job(22, 2048, 32, 4, 5632, 32000, batch=1, tokens=4096, devices=1)
SMALL = Job(2, 64, 4, 2, 96, 128, batch=1, tokens=64, devices=1)
STEPS = 8
# The engines round bf16 at different points.
LOSS_TOLERANCE = 0.02


@dataclasses.dataclass
class Run:
    losses: list[float]
    seconds: float
    peak_bytes: int | None = None
    # The report's figures, for our own engines.
    modelled_seconds: float | None = None
    modelled_bytes: int | None = None


def draw_arguments(job: Job) -> tuple[dict[str, Any], Any]:
    """The weights repeat a block of random numbers, since drawing a billion is slow."""
    random = np.random.default_rng(0)
    shapes, _, _, ids = describe_arguments(job)
    weights = {
        name: np.resize(0.02 * random.standard_normal(1_000_003, np.float32), one.shape)
        for name, one in shapes.items()
    }
    return weights, random.integers(job.words, size=ids.shape, dtype=np.int32)


def time_steps(step: Callable[[], float]) -> Run:
    """The first two steps compile and warm up."""
    losses, times = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        losses.append(step())
        times.append(time.perf_counter() - start)
    return Run(losses, statistics.median(times[2:]))


def train(job: Job, step: Any) -> Run:
    weights, ids = draw_arguments(job)
    state = [weights, *(jax.tree.map(np.zeros_like, weights) for _ in range(2))]

    def advance() -> float:
        *state[:], loss = step(*state, ids)
        return float(jax.block_until_ready(loss))

    run = time_steps(advance)
    run.peak_bytes = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return run


def run_ours(backend: str, job: Job) -> Run:
    options: Any = {"backend": backend, "library_path": os.environ.get("SPMD_LIBRARY_PATH")}
    step = shardopt.jit(
        make_step(job), devices=1, cluster="h100", donate_argnums=(0, 1, 2), **options
    )
    run, report = train(job, step), step.report(*describe_arguments(job))
    if backend == "cuda":
        run.peak_bytes = step.last_step()["peak_bytes"]
    run.modelled_seconds, run.modelled_bytes = report["step_seconds"], report["peak_bytes"]
    return run


def run_jax(job: Job) -> Run:
    if jax.default_backend() == "gpu":
        job = dataclasses.replace(job, attend=functools.partial(job.attend, implementation="cudnn"))
    return train(job, jax.jit(make_step(job), donate_argnums=(0, 1, 2)))


def run_torch(job: Job) -> Run:
    import torch_llama

    run = time_steps(torch_llama.make_step(job.heads, *draw_arguments(job)))
    run.peak_bytes = torch_llama.get_peak_bytes()
    return run


ENGINES: dict[str, Callable[[Job], Run]] = {
    "jax.jit": run_jax,
    "torch.compile": run_torch,
    "shardopt-cuda": functools.partial(run_ours, "cuda"),
    "shardopt-xla": functools.partial(run_ours, "xla"),
}


def run_apart(engine: str) -> Run | None:
    # JAX only traces for these two, and must leave them the card.
    platform = {"JAX_PLATFORMS": "cpu"} if engine in ("shardopt-cuda", "torch.compile") else {}
    command = [sys.executable, *sys.argv, "--only", engine]
    done = subprocess.run(command, env=os.environ | platform, stdout=subprocess.PIPE, text=True)
    return None if done.returncode else Run(**json.loads(done.stdout.splitlines()[-1]))


def compare() -> bool:
    def show(value: float | None, scale: float) -> str:
        return "" if value is None else f"{value * scale:.4g}"

    runs = {engine: run for engine in ENGINES if (run := run_apart(engine))}
    peers = [run.seconds for run in runs.values() if run.modelled_seconds is None]
    print("| engine | last loss | step, ms | modelled | to the faster peer | peak, GB | modelled |")
    print("| --- " * 7 + "|")
    for engine, run in runs.items():
        times = show(run.seconds, 1e3), show(run.modelled_seconds, 1e3)
        ratio = f"{run.seconds / min(peers):.2f}" if peers else ""
        sizes = show(run.peak_bytes, 1e-9), show(run.modelled_bytes, 1e-9)
        print("|", " | ".join([engine, f"{run.losses[-1]:.4f}", *times, ratio, *sizes]), "|")

    problems = [f"{engine} failed" for engine in ENGINES if engine not in runs]
    for engine, run in runs.items():
        first, expected = next((name, one.losses) for name, one in runs.items())
        # Beside the fall of the loss, so that an engine that does not learn cannot pass.
        fall = expected[0] - expected[-1]
        if not np.allclose(run.losses, expected, 0, min(LOSS_TOLERANCE * expected[0], fall / 4)):
            problems.append(f"{engine} has the losses {run.losses}, and {first} has {expected}")
    print("\n".join(problems) or "The losses agree.")
    return not problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a tiny model, as for the fake GPU")
    parser.add_argument("--only", choices=ENGINES, help="run one engine, and print JSON")
    options = parser.parse_args()
    if not options.only:
        sys.exit(not compare())
    print(json.dumps(dataclasses.asdict(ENGINES[options.only](SMALL if options.small else FULL))))
