"""Runs modules on XLA, by way of `--spmd-to-stablehlo`."""

import re
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from harness import Mismatch, Tools
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shardopt._xla_module import Module


def read_type(shape, element):
    kind, bits = re.fullmatch(r"([a-z]+)(\d+)", element).groups()
    name = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint"}[kind] + bits
    return jax.core.ShapedArray(
        tuple(map(int, shape.split("x")[:-1])), jnp.dtype(bool if bits == "1" else name)
    )


def run_exported(text, inputs):
    count = int(re.search(r"mhlo.num_partitions = (\d+)", text)[1])
    whole = NamedSharding(Mesh(jax.devices()[:count], "all"), PartitionSpec())
    returned = re.search(r"^    return.*", text, re.MULTILINE)[0]
    with jax.enable_x64():
        types = [read_type(*parts) for parts in re.findall(r"tensor<((?:\d+x)*)(\w+)>", returned)]
        options = {"xla_allow_excess_precision": False}
        call = jax.jit(
            Module(text, types), in_shardings=whole, out_shardings=whole, compiler_options=options
        )
        return list(map(np.asarray, call(*inputs)))


class XlaTools(Tools):
    def run(self, text, inputs, options=(), plan="propagate"):
        with tempfile.TemporaryDirectory() as name:
            whole, exported = Path(name) / "program.mlir", Path(name) / "xla.mlir"
            whole.write_text(text)
            pipeline = f"--spmd-pipeline=plan={plan} engine=xla"
            self.require("shard-opt", whole, pipeline, "--spmd-to-stablehlo=cpu", "-o", exported)
            try:
                return run_exported(exported.read_text(), inputs)
            except jax.errors.JaxRuntimeError as error:
                raise Mismatch(str(error)[:400]) from None
