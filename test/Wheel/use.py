"""Uses the wheel in the bare tree that `check` has made."""

import platform
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

import shardopt

TOOLS = Path(shardopt.__file__).parent / "native/bin"


def check_tree_is_bare() -> None:
    patterns = "cc gcc *-gcc clang* ld ld.* *-ld libLLVM* libMLIR* libopenblas* libblas*".split()
    found = [
        path
        for folder in ("/lib64", "/python/bin", "/python/lib")
        for pattern in patterns
        for path in Path(folder).glob(pattern)
    ]
    assert not found and not Path("/usr").exists(), found


def predict(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    """Its products need BLAS, and its sine the C library."""
    return jnp.sin(x @ up) @ down


def check_jit(**options: Any) -> None:
    random = np.random.default_rng(0)
    shapes = (64, 256), (256, 512), (512, 128)
    arguments = [random.standard_normal(shape, np.float32) / 4 for shape in shapes]
    result = shardopt.jit(predict, **options)(*arguments)
    np.testing.assert_allclose(result, predict(*arguments), atol=1e-4)


def check_builtins() -> None:
    """Rounding f64 to f16 calls one of the compiler's builtins."""
    x = np.linspace(-3, 3, 1000)
    with jax.enable_x64(True):
        result = shardopt.jit(lambda x: x.astype(jnp.float16), devices=2)(x)
        np.testing.assert_array_equal(result, x.astype(np.float16))


def check_tools() -> None:
    def run(tool: str, *arguments: str) -> None:
        subprocess.run([TOOLS / tool, *arguments], check=True, stdout=subprocess.DEVNULL)

    run("shard-run", "hybrid_block.mlir", "--check", "--save-inputs=in.npz", "--outputs=out.npz")
    run("shard-run", "hybrid_block.mlir", "--compile=cpu.so")
    run("shard-launch", "cpu.so", "--inputs=in.npz", "--expect=out.npz")


def check_cuda_is_there() -> None:
    """With no GPU, a step compiles, and the runtime gets as far as looking for the driver."""
    try:
        shardopt.jit(lambda x: x @ x + 1, devices=2, backend="cuda")(np.eye(64))
    except shardopt.RunError as error:
        assert "NVIDIA's driver" in str(error), error
    else:
        raise AssertionError("it ran without a driver")


jax.config.update("jax_num_cpu_devices", 2)
check_tree_is_bare()
check_jit(devices=2)
check_jit(mesh={"x": 2}, in_shardings=(P(), P(None, "x"), P("x")))
check_jit(mesh={"x": 2}, in_shardings=(P(), P(None, "x"), P("x")), backend="xla")
check_builtins()
check_tools()
check_cuda_is_there()
print(f"The wheel works on {' '.join(platform.libc_ver())}, with only Python.")
