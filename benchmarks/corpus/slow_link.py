"""Times training steps on XLA under our plan and under XLA's own, in four JAX processes.

The processes talk over the loopback of a network namespace of their own, whose rate is limited.
Both sides get the reference shardings, and ours may take a tenth more memory than XLA's.
"""

import argparse
import dataclasses
import os
import pathlib
import statistics
import subprocess
import sys
import time
from typing import Any

import jax
import numpy as np

import shardopt
from cases import CASES
from compare import MEMORY_ALLOWANCE, TOLERANCE

MESH = {"dp": 2, "tp": 2}
PROCESSES, STEPS = 4, 5
# The namespace is new, so the port is free.
COORDINATOR = "127.0.0.1:29500"


def count_sent_bytes() -> int:
    devices = pathlib.Path("/proc/net/dev").read_text()
    return int(devices.split("lo:")[1].split()[0])


def compare(name: str, cluster: dict[str, Any]) -> str:
    case = dataclasses.replace(CASES[name]("bench"), mesh=MESH)
    theirs = case.lower(jax.devices(), "float32").compile()
    memory = theirs.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    ours = case.plan_for_xla(
        jax.devices(), cluster=cluster, memory_budget=int(MEMORY_ALLOWANCE * peak)
    )
    inputs = jax.tree.map(
        lambda whole, sharding: jax.make_array_from_callback(
            whole.shape, sharding, whole.__getitem__
        ),
        case.draw(seed=0),
        theirs.input_shardings[0],
    )
    for have, want in zip(
        jax.tree.leaves(ours(*inputs)), jax.tree.leaves(theirs(*inputs)), strict=True
    ):
        have, want = np.asarray(have.addressable_data(0)), np.asarray(want.addressable_data(0))
        if not np.linalg.norm(have - want) <= TOLERANCE * np.linalg.norm(want):
            sys.exit(f"{name}: a result differs from that of XLA's plan")

    seconds: list[list[float]] = [[], []]
    sent = [0, 0]
    for _ in range(STEPS):
        for side, step in enumerate((ours, theirs)):
            start, before = time.perf_counter(), count_sent_bytes()
            jax.block_until_ready(step(*inputs))
            seconds[side].append(time.perf_counter() - start)
            sent[side] += count_sent_bytes() - before
    medians = list(map(statistics.median, seconds))
    cells = [f"{one:.2f}" for one in (*medians, medians[0] / medians[1])]
    return f"| {name} | {' | '.join(cells + [f'{one / STEPS / 1e6:.0f}' for one in sent])} |"


def work(process: int, names: list[str]) -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.distributed.initialize(
        COORDINATOR, PROCESSES, process, coordinator_bind_address=COORDINATOR
    )
    cluster = shardopt.calibrate()
    rows = [compare(name, cluster) for name in names]
    if process == 0:
        print("| program | our plan, s | XLA's plan, s | ours / XLA's | ours, MB | XLA's, MB |")
        print("| --- " * 6 + "|", *rows, sep="\n")


def launch(rate: str) -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    limit = ["tbf", "rate", rate, "burst", "256kb", "latency", "1s"]
    subprocess.run(["tc", "qdisc", "add", "dev", "lo", "root", *limit], check=True)
    command = [sys.executable, *sys.argv]
    processes = [subprocess.Popen([*command, f"--process={i}"]) for i in range(PROCESSES)]
    return max(abs(process.wait()) for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="MODEL", default=["gpt2", "mixtral"])
    parser.add_argument("--rate", default="1gbit", help="of the loopback, which all pairs share")
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no model {min(unknown)}; choose from {', '.join(CASES)}")
    if options.process is not None:
        work(options.process, options.names)
    elif options.isolated:
        sys.exit(launch(options.rate))
    else:
        isolate = ["unshare", "--net", "--map-root-user"]
        os.execvp(isolate[0], [*isolate, sys.executable, *sys.argv, "--isolated"])


if __name__ == "__main__":
    main()
