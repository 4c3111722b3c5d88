"""Calls an exported module from a JAX program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from jax._src.debugging import debug_effect
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import ad, batching, mlir

from . import _xla_partitioning
from ._jax_meshes import find_ops


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    text: str
    result_types: Sequence[Any]
    # The lowering of the user's function, whose callbacks the module calls by number.
    source: Any = None
    axis_names: tuple[str, ...] = ()

    def __call__(self, *arguments: Any) -> list[Any]:
        return list(_CALL.bind(*arguments, module=self))


def _find_effects(module: Module) -> set[Any]:
    # JAX has no public effect that only keeps a call and lets `effects_barrier` wait for it.
    return {debug_effect} if "has_side_effect = true" in module.text else set()


def _adopt_callbacks(context: Any, parsed: Any, source: Any) -> None:
    """Gives the callbacks of `source` to the module that is being built, and renumbers them."""
    calls = [
        op
        for op in find_ops(parsed, "stablehlo.custom_call")
        if op.attributes["call_target_name"].value.startswith("xla_ffi_")
        and "python" in op.attributes["call_target_name"].value
    ]
    first = len(context.host_callbacks)
    for op in calls:
        config = {entry.name: entry.attr for entry in op.attributes["mhlo.backend_config"]}
        config["index"] = ir.IntegerAttr.get(config["index"].type, first + config["index"].value)
        op.attributes["mhlo.backend_config"] = ir.DictAttr.get(config)
    if calls:
        # JAX has no public way to them either.
        for callback in source._lowering.compile_args["host_callbacks"]:
            context.add_host_callback(callback)


def _call(context: Any, parsed: Any, arguments: Sequence[Any], within: Any = None) -> Any:
    """Moves the functions of `parsed` into a module, and calls its `main`."""
    types = ir.SymbolTable(parsed.operation)["main"].type.results
    name = mlir.merge_mlir_modules(
        within or context.module, "shardopt", parsed, None if within else context.symbol_table
    )
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), list(arguments)).results


def _replace_kernel(context: Any, parsed: Any, call: Any, axis_names: tuple[str, ...]) -> None:
    lowered = _xla_partitioning.lower_locally(call, axis_names, tuple(context.platforms))
    kernel = ir.Module.parse(lowered.as_text(debug_info=True))
    _adopt_callbacks(context, kernel, lowered)
    # Every device runs it, wherever JAX has placed it.
    for op in find_ops(kernel, "stablehlo.custom_call"):
        if "sdy.sharding" in op.attributes:
            del op.attributes["sdy.sharding"]
    with ir.InsertionPoint(call), call.location:
        for old, new in zip(
            call.results, _call(context, kernel, call.operands, parsed), strict=True
        ):
            old.replace_all_uses_with(new)
    call.erase()


def _lower(rule: Any, *arguments: Any, module: Module) -> Any:
    context = rule.module_context
    parsed = ir.Module.parse(module.text)
    _adopt_callbacks(context, parsed, module.source)
    for op in find_ops(parsed, "stablehlo.custom_call"):
        if op.attributes["call_target_name"].value == _xla_partitioning.TARGET:
            _replace_kernel(context, parsed, op, module.axis_names)
    return _call(context, parsed, arguments)


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError(
        "a planned function can be called in jax.jit, but not under grad or vmap; "
        "apply JAX's transformations before shardopt.jit"
    )


_CALL = Primitive("shardopt_call")
_CALL.multiple_results = True
_CALL.def_effectful_abstract_eval(lambda *_, module: (module.result_types, _find_effects(module)))
mlir.register_lowering(_CALL, _lower)
ad.primitive_jvps[_CALL] = batching.fancy_primitive_batchers[_CALL] = _refuse
