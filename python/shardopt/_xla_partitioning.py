"""Splits a kernel under `custom_partitioning` by its rule.

A kernel is traced for its shapes, so it cannot just be given a shard. The compiler sees only a
call with the rule, and once that has its local shapes, the user's `partition` is asked for the
function of those shapes, as if they were whole. JAX has no public way to any of this.
"""

import re
from typing import Any

import jax
import numpy as np
from jax._src import custom_partitioning
from jax._src.sharding_impls import ShardingContext
from jax.extend.core import jaxpr_as_fun
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import _jax_lowering

TARGET = "CustomSPMDPartitioning"
# A custom call that has no rule of its own, and that the compiler does not read as attention.
_KERNEL = re.compile(r"custom_call @(?!__cudnn\$fmha)(?!.*sdy\.sharding_rule)")


def _lower_call(rule: Any, *values: Any, **params: Any) -> Any:
    context, call = rule.module_context, params["call"]
    function = jaxpr_as_fun(call)
    if isinstance(context.axis_context, ShardingContext) and params["sharding_rule"] is not None:
        kinds = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in call.in_avals]
        lowered = jax.jit(function).trace(*kinds).lower(lowering_platforms=context.platforms)
        if _KERNEL.search(lowered.as_text()):
            # JAX emits the call and its rule only if it has several devices.
            devices = (jax.devices()[0],) * 2
            rule = rule.replace(
                module_context=context.replace(axis_context=ShardingContext(2, devices))
            )
            return custom_partitioning._custom_partitioning_lowering_rule(rule, *values, **params)
    # The compiler has rules of its own for all that is in it.
    return mlir.lower_fun(function, multiple_results=True)(rule, *values)


def lower(traced: Any, platform: str) -> Any:
    rule = custom_partitioning.custom_partitioning_p, _lower_call
    return _jax_lowering.lower(traced, platform, rule)


def lower_locally(call: Any, axis_names: tuple[str, ...], platforms: tuple[str, ...]) -> Any:
    """The kernel of a call of `TARGET`, lowered for the types that the call has now."""
    site = custom_partitioning._sharding_callbacks[call.attributes["backend_config"].value_bytes]
    mesh = Mesh(np.array(jax.local_devices()[:1]).reshape([1] * len(axis_names)), axis_names)

    def describe(values: Any) -> list[Any]:
        kinds = [value.type for value in values]
        return [
            jax.ShapeDtypeStruct(
                kind.shape,
                _find_dtype(kind.element_type),
                sharding=NamedSharding(mesh, PartitionSpec(*[None] * kind.rank)),
            )
            for kind in kinds
        ]

    arguments = describe(call.operands)
    shapes = site.in_tree.unflatten(arguments), site.out_tree.unflatten(describe(call.results))

    def main(*values: Any) -> Any:
        return jax.tree.leaves(local(*site.in_tree.unflatten(values)))

    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        local = site.partition(*site.static_args, mesh, *shapes)[1]
        whole = PartitionSpec()
        mapped = jax.shard_map(main, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
        kinds = [one.update(sharding=None) for one in arguments]
        return jax.jit(mapped, keep_unused=True).trace(*kinds).lower(lowering_platforms=platforms)


def _find_dtype(element: Any) -> Any:
    names = "bool bfloat16 float16 float32 float64 complex64 complex128".split()
    names += ["float8_e4m3fn", "float8_e5m2"]
    names += [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]
    return next(one for one in map(np.dtype, names) if mlir.dtype_to_ir_type(one) == element)
