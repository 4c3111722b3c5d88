"""Calls an exported module from a JAX program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import ad, batching, mlir

from ._jax_meshes import find_ops


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    text: str
    result_types: Sequence[Any]
    # The lowering of the user's function, whose callbacks the module calls by number.
    source: Any
    has_effects: bool

    def __call__(self, *arguments: Any) -> list[Any]:
        return list(_CALL.bind(*arguments, module=self))


def _find_effects(module: Module) -> set[Any]:
    if not module.has_effects:
        return set()
    # JAX has no public effect that only keeps a call and lets `effects_barrier` wait for it.
    from jax._src.debugging import debug_effect

    return {debug_effect}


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


def _lower(rule: Any, *arguments: Any, module: Module) -> Any:
    context = rule.module_context
    parsed = ir.Module.parse(module.text)
    _adopt_callbacks(context, parsed, module.source)
    types = ir.SymbolTable(parsed.operation)["main"].type.results
    name = mlir.merge_mlir_modules(context.module, "shardopt", parsed, context.symbol_table)
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), arguments).results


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
