"""A traced program, and the annotations that the compiler is given with it."""

import os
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
class FunctionText:
    """A function `main`, in MLIR's syntax. Each argument and result is a name and a type."""

    aliases: Sequence[str]
    arguments: Sequence[tuple[str, str]]
    body: Sequence[str]
    results: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Program:
    # A framework's own bindings of MLIR, and a module of theirs with a function `main`. Or None,
    # and a `FunctionText`.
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
    stage_axis: str | None = None


def _spell_sharding(dims: Dims) -> str:
    def spell(axis: str | Part) -> str:
        if isinstance(axis, Part):
            return f'"{axis.axis}":({axis.before}){axis.size}'
        return f'"{axis}"'

    lists = ("{?}" if dim is None else "{" + ", ".join(map(spell, dim)) + "}" for dim in dims)
    return f"#spmd.sharding<@{_MESH_SYMBOL}, [{', '.join(lists)}]>"


def quote(text: str) -> str:
    """A string literal of MLIR."""
    return (
        '"'
        + "".join(
            chr(n) if 32 <= n < 127 and n not in b'"\\' else f"\\{n:02X}" for n in os.fsencode(text)
        )
        + '"'
    )


def _spell_attributes(program: Program, annotations: Annotations, tokens: int) -> list[list[str]]:
    """Those of each argument, and of each result. `tokens` results come before the program's."""

    def describe(tensor: Tensor, pin: Dims | None) -> list[str]:
        sharding = [] if pin is None else [f"spmd.sharding = {_spell_sharding(pin)}"]
        return sharding + ["spmd.unsigned"] * tensor.dtype.name.startswith("uint")

    arguments = [
        [*describe(tensor, pin), f"spmd.name = {quote(tensor.name)}"]
        for tensor, pin in zip(program.arguments, annotations.pins, strict=True)
    ]
    for argument, result in annotations.ties.items():
        key = "tf.aliasing_output" if program.arguments[argument].is_donated else "spmd.tied_result"
        arguments[argument].append(f"{key} = {tokens + result} : i32")
    results = [describe(tensor, tensor.pin) for tensor in program.results]
    return [["{" + ", ".join(one) + "}" for one in side] for side in (arguments, results)]


def _spell_mesh(mesh: Mesh) -> str:
    return "<" + ", ".join(f'"{name}" = {size}' for name, size in mesh) + ">"


def _write_text(program: Program, annotations: Annotations) -> str:
    function: FunctionText = program.module
    of_arguments, of_results = _spell_attributes(program, annotations, tokens=0)
    arguments = (
        f"{name}: {kind} {attrs}"
        for (name, kind), attrs in zip(function.arguments, of_arguments, strict=True)
    )
    results = (
        f"{kind} {attrs}" for (_, kind), attrs in zip(function.results, of_results, strict=True)
    )
    returned = " : ".join(map(", ".join, zip(*function.results, strict=True)))
    copies = "attributes {spmd.copies_results} " * annotations.copies_results
    lines = [
        *function.aliases,
        f"spmd.mesh @{_MESH_SYMBOL} = {_spell_mesh(annotations.mesh)}",
        f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {copies}{{",
        *function.body,
        f"return {returned} loc(unknown)",
        "}\n",
    ]
    return "\n".join(lines)


def write_annotated(program: Program, annotations: Annotations, is_generic: bool) -> str:
    """The program's text. Shardings go in here, since JAX refuses one that does not divide."""
    ir = program.ir
    if ir is None:
        return _write_text(program, annotations)
    with program.module.context as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = program.module.operation.clone()
        ir.Operation.create(
            "spmd.mesh",
            attributes={
                "sym_name": ir.StringAttr.get(_MESH_SYMBOL),
                "axes": ir.Attribute.parse(f"#spmd.mesh{_spell_mesh(annotations.mesh)}"),
            },
            ip=ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]),
        )
        main = ir.SymbolTable(module.operation)["main"]
        signature = ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value)
        tokens = len(signature.results) - len(program.results)
        sides = _spell_attributes(program, annotations, tokens)
        for key, attrs, types in zip(
            ("arg_attrs", "res_attrs"), sides, (signature.inputs, signature.results), strict=True
        ):
            # Ordered effects put their tokens first.
            main.attributes[key] = ir.ArrayAttr.get(
                list(map(ir.Attribute.parse, ["{}"] * (len(types) - len(attrs)) + attrs))
            )
        if annotations.copies_results:
            main.attributes["spmd.copies_results"] = ir.UnitAttr.get()
        text = module.operation.get_asm(
            enable_debug_info=True, print_generic_op_form=is_generic, assume_verified=True
        )
        return str(text)
