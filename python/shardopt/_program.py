"""A traced program, and the annotations that the compiler is given with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._sharding import Dims, Mesh, Part

_MESH_SYMBOL = "shardopt.mesh"


@dataclass(frozen=True)
class Tensor:
    """An argument or a result."""

    name: str
    # Its keys within the argument that it is a leaf of, or within all the results.
    path: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pin: Dims | None = None
    is_donated: bool = False
    weak_type: bool = False


@dataclass(frozen=True)
class Program:
    # A framework's own bindings of MLIR, and a module of theirs with a function `main`.
    ir: Any
    module: Any
    arguments: Sequence[Tensor]
    results: Sequence[Tensor]
    # These put one value for each tensor into the user's pytrees.
    nest_arguments: Callable[[Sequence[Any]], Any]
    nest_results: Callable[[Sequence[Any]], Any]
    # The values of the last arguments, which no call gives.
    constants: Sequence[Any] = ()


@dataclass(frozen=True)
class Annotations:
    mesh: Mesh
    # For each argument.
    pins: Sequence[Dims | None]
    # From an argument to the result that has its sharding, and if it is donated, its memory.
    ties: Mapping[int, int] = field(default_factory=dict)
    # Whether the back end copies the results that it keeps, which takes memory.
    copies_results: bool = False


def _spell_sharding(dims: Dims) -> str:
    def spell(axis: str | Part) -> str:
        if isinstance(axis, Part):
            return f'"{axis.axis}":({axis.before}){axis.size}'
        return f'"{axis}"'

    lists = ("{?}" if dim is None else "{" + ", ".join(map(spell, dim)) + "}" for dim in dims)
    return f"#spmd.sharding<@{_MESH_SYMBOL}, [{', '.join(lists)}]>"


def write_annotated(program: Program, annotations: Annotations, is_generic: bool) -> str:
    """The program's text. Shardings go in here, since JAX refuses one that does not divide."""
    ir = program.ir

    def describe(pin: Dims | None) -> dict[str, Any]:
        return {} if pin is None else {"spmd.sharding": ir.Attribute.parse(_spell_sharding(pin))}

    def join(attributes: list[dict[str, Any]], count: int) -> Any:
        # Ordered effects put their tokens first.
        tokens: list[dict[str, Any]] = [{}] * (count - len(attributes))
        return ir.ArrayAttr.get([ir.DictAttr.get(one) for one in tokens + attributes])

    with program.module.context as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = program.module.operation.clone()
        axes = ", ".join(f'"{name}" = {size}' for name, size in annotations.mesh)
        ir.Operation.create(
            "spmd.mesh",
            attributes={
                "sym_name": ir.StringAttr.get(_MESH_SYMBOL),
                "axes": ir.Attribute.parse(f"#spmd.mesh<{axes}>"),
            },
            ip=ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]),
        )
        main = ir.SymbolTable(module.operation)["main"]
        signature = ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value)
        tokens = len(signature.results) - len(program.results)
        arguments = [describe(pin) for pin in annotations.pins]
        for attributes, tensor in zip(arguments, program.arguments, strict=True):
            attributes["spmd.name"] = ir.StringAttr.get(tensor.name)
        for argument, result in annotations.ties.items():
            is_donated = program.arguments[argument].is_donated
            key = "tf.aliasing_output" if is_donated else "spmd.tied_result"
            arguments[argument][key] = ir.IntegerAttr.get(
                ir.IntegerType.get_signless(32), tokens + result
            )
        results = [describe(tensor.pin) for tensor in program.results]
        for tensors, all_attributes in (program.arguments, arguments), (program.results, results):
            for attributes, tensor in zip(all_attributes, tensors, strict=True):
                if tensor.dtype.name.startswith("uint"):
                    attributes["spmd.unsigned"] = ir.UnitAttr.get()

        main.attributes["arg_attrs"] = join(arguments, len(signature.inputs))
        main.attributes["res_attrs"] = join(results, len(signature.results))
        if annotations.copies_results:
            main.attributes["spmd.copies_results"] = ir.UnitAttr.get()
        text = module.operation.get_asm(
            enable_debug_info=True, print_generic_op_form=is_generic, assume_verified=True
        )
        return str(text)
