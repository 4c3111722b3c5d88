"""Times products on one core beside OpenBLAS and oneDNN, and how the machine's own speed drifts."""

import ctypes
import os
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tools

ROUNDS = 5
# The batch, the rows, the columns and the depth.
PRODUCTS = {
    "large": ((1, 1536, 1536, 1536), "float32"),
    "large, bf16": ((1, 1536, 1536, 1536), "bfloat16"),
    "batched": ((256, 128, 128, 64), "float32"),
    "4 rows": ((1, 4, 8192, 4096), "float32"),
    "1 row": ((1, 1, 8192, 4096), "float32"),
    "1 row, bf16": ((1, 1, 8192, 4096), "bfloat16"),
}
Gemm = Callable[[Any, Any, Any], None]


def load_libraries() -> dict[str, Gemm]:
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    openblas, onednn = ctypes.CDLL("libopenblas.so.0"), ctypes.CDLL("libdnnl.so.2")

    def spell(integer: Any, lhs: Any, rhs: Any, result: Any) -> list[Any]:
        (m, k), n = map(integer, lhs.shape), integer(rhs.shape[1])
        a, b, c = (ctypes.c_void_p(matrix.ctypes.data) for matrix in (lhs, rhs, result))
        return [m, n, k, ctypes.c_float(1), a, k, b, n, ctypes.c_float(0), c, n]

    row_major, plain = 101, 111
    return {
        "OpenBLAS": lambda *x: openblas.cblas_sgemm(
            row_major, plain, plain, *spell(ctypes.c_int, *x)
        ),
        "oneDNN": lambda *x: onednn.dnnl_sgemm(ord("N"), ord("N"), *spell(ctypes.c_int64, *x)),
    }


def time_call(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_library(gemm: Gemm, lhs: Any, rhs: Any) -> float:
    """Neither library multiplies bf16 on every processor, so that is widened first."""
    results = np.zeros((*lhs.shape[:2], rhs.shape[2]), np.float32)

    def multiply() -> None:
        for a, b, c in zip(lhs, rhs, results, strict=True):
            gemm(np.asarray(a, np.float32), np.asarray(b, np.float32), c)

    return time_call(multiply)


def compile_library(function: Any, shapes: list[Any], folder: pathlib.Path) -> pathlib.Path:
    source, library = folder / "product.mlir", folder / "product.so"
    source.write_text(jax.jit(function).lower(*shapes).as_text())
    tools.call("shard-run", source, f"--compile={library}")
    return library


def measure_products(libraries: dict[str, Gemm], folder: pathlib.Path) -> None:
    print(
        "| product | ours, GFLOP/s |", " | ".join(libraries), "| ours, GB/s of the right operand |"
    )
    print("| --- " * 5 + "|")
    for name, ((batch, m, n, k), dtype) in PRODUCTS.items():
        lhs, rhs = np.ones((batch, m, k), dtype), np.ones((batch, k, n), dtype)
        library = compile_library(jnp.matmul, [lhs, rhs], folder)
        rounds = [
            [tools.time_step(library), *(time_library(one, lhs, rhs) for one in libraries.values())]
            for _ in range(ROUNDS)
        ]
        times = np.median(rounds, axis=0)
        rates = " | ".join(f"{2e-9 * batch * m * n * k / seconds:.1f}" for seconds in times)
        print(f"| {name} | {rates} | {1e-9 * rhs.nbytes / times[0]:.1f} |", flush=True)
    memory = np.ones(1 << 25, np.float32)
    print(f"\nOne core reads memory at {1e-9 * memory.nbytes / time_call(memory.max):.1f} GB/s.\n")


def measure_convolutions(folder: pathlib.Path) -> None:
    def convolve(x: Any, w: Any) -> Any:
        return jax.lax.conv_general_dilated(
            x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )

    def with_gradients(x: Any, w: Any, dy: Any) -> Any:
        y, pull_back = jax.vjp(convolve, x, w)
        return y, pull_back(dy)

    print("| 3x3 convolution and both gradients | GFLOP/s |\n| --- | --- |")
    for side, channels in (112, 32), (56, 64), (28, 128), (14, 256):
        x, w = np.ones((8, side, side, channels), "f4"), np.ones((3, 3, channels, channels), "f4")
        library = compile_library(with_gradients, [x, w, x], folder)
        rate = 3 * 2e-9 * x.size * 9 * channels / tools.time_step(library)
        print(f"| {side}x{side}, {channels} channels | {rate:.1f} |", flush=True)


def measure_drift(gemm: Gemm) -> None:
    """The thread's own clock leaves out the time for which it did not run."""
    a, b, c = np.ones((3, 192, 192), np.float32)
    rates = []
    for _ in range(200):
        start, count = time.thread_time(), 0
        while (seconds := time.thread_time() - start) < 0.1:
            gemm(a, b, c)
            count += 1
        rates.append(2e-9 * 192**3 * count / seconds)
    print(
        "\nOpenBLAS in cache, in 200 windows of 0.1 s of one thread's own time:",
        f"{min(rates):.0f} to {max(rates):.0f} GFLOP/s, with a median of {np.median(rates):.0f}.",
    )


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    jax.config.update("jax_platforms", "cpu")
    peers = load_libraries()
    with tempfile.TemporaryDirectory() as scratch:
        measure_products(peers, pathlib.Path(scratch))
        measure_convolutions(pathlib.Path(scratch))
    measure_drift(peers["OpenBLAS"])
