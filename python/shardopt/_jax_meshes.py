"""Traces under the user's mesh, whose axes JAX may treat as automatic or as explicit."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Set
from typing import Any, TypeVar

import jax
from jax.extend.mlir import ir
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from ._options import Options
from ._sharding import Dims

_Result = TypeVar("_Result")


@contextlib.contextmanager
def _use_mesh(options: Options, explicit_axes: Set[str]) -> Iterator[None]:
    """Gives a meaning to a bare `PartitionSpec` in the function."""
    sizes = dict(options.mesh)
    kinds = tuple(AxisType.Explicit if name in explicit_axes else AxisType.Auto for name in sizes)
    # A `shard_map` compares its mesh with this one, down to the kind of device.
    like = options.jax_mesh or jax.sharding.Mesh(jax.devices()[:1], "any")
    device = like.abstract_mesh.abstract_device if sizes else None
    abstract = AbstractMesh((*sizes.values(),), (*sizes,), kinds, abstract_device=device)
    with contextlib.ExitStack() as contexts:
        # Inside `jax.jit`, JAX lets only the abstract mesh change.
        with contextlib.suppress(ValueError):
            contexts.enter_context(jax.set_mesh(None))
        # It refuses to go straight from the caller's mesh to one of another size.
        for mesh in AbstractMesh((), ()), abstract:
            contexts.enter_context(jax.sharding.use_abstract_mesh(mesh))
        try:
            yield
        except RuntimeError as error:
            if not sizes and "mesh" in str(error):
                error.add_note("Give shardopt.jit a mesh= with those axes, in place of devices=.")
            raise


def trace_under_mesh(options: Options, trace: Callable[[], _Result]) -> _Result:
    """Calls `trace` under the mesh. What only automatic axes allow gets those, and a warning."""
    try:
        with _use_mesh(options, options.explicit_axes):
            return trace()
    except Exception as refusal:
        if not options.explicit_axes:
            raise
        try:
            with _use_mesh(options, frozenset()):
                result = trace()
        except Exception:
            raise refusal from None
        warnings.warn(
            "This function does not work on the mesh's explicit axes, so it was traced as if they "
            f"were automatic; to ask for that, give mesh= a dict. The reason: {refusal}",
            stacklevel=2,
        )
        return result


def find_typed_spec(value: Any, options: Options) -> PartitionSpec | None:
    """The split that is part of an array's type, if it is on the explicit axes of the mesh."""
    sharding = getattr(value, "sharding", None) if options.explicit_axes else None
    is_typed = isinstance(sharding, NamedSharding) and sharding.mesh.explicit_axes
    if not sharding or not is_typed or tuple(sharding.mesh.shape.items()) != options.mesh:
        return None
    return sharding.spec if any(sharding.spec) else None


def add_sharding(kind: Any, pin: Dims | None) -> Any:
    """The type `kind`, split as `pin` says along the explicit axes of the current mesh."""
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.explicit_axes:
        return kind
    dims = (
        tuple(axis for axis in dim or () if axis in mesh.explicit_axes) or None
        for dim in (pin or ())[: kind.ndim]
    )
    return kind.update(sharding=NamedSharding(mesh, PartitionSpec(*dims)))


def find_ops(module: Any, name: str) -> list[Any]:
    found = []

    def collect(op: Any) -> Any:
        if op.name == name:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(collect)
    return found


def free_unsplit_program(module: Any) -> None:
    """Explicit types pin every value. If they split none, this leaves all to the planner."""
    constraints = find_ops(module, "sdy.sharding_constraint")
    # Only the name of an axis is quoted.
    if not any('"' in str(op.attributes["sharding"]) for op in constraints):
        for op in constraints:
            op.results[0].replace_all_uses_with(op.operands[0])
            op.erase()
