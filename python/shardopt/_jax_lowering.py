"""Lowers a traced function to the ops that the compiler knows."""

from typing import Any

from jax._src.lax import lax
from jax.interpreters import mlir

# For a CPU, JAX would multiply every row by the matrix of every group. It has no public way to ask
# for the op that it gives other platforms.
_RULES = ((lax.ragged_dot_general_p, lax._ragged_dot_general_lower),)


def lower(traced: Any, platform: str, *rules: tuple[Any, Any]) -> Any:
    """`rules` are more primitives, each with a lowering in place of JAX's."""
    parameters = mlir.LoweringParameters(override_lowering_rules=_RULES + rules)
    return traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)
