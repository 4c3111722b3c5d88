"""How a program holds the types that the compiler lacks: PRNG keys and complex numbers."""

from typing import Any

import jax
import numpy as np


def is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def is_complex(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, np.complexfloating))


def to_stored(value: Any) -> Any:
    """A program has a key's words, or a complex number's parts, along one more dimension."""
    if is_complex(value):
        return jax.numpy.stack([value.real, value.imag], -1)
    return jax.random.key_data(value) if is_key(value) else value


def from_stored(value: Any, kind: Any) -> Any:
    if is_complex(kind):
        return jax.lax.complex(value[..., 0], value[..., 1])
    return jax.random.wrap_key_data(value, dtype=kind.dtype) if is_key(kind) else value


def split_complex(traced: Any) -> Any:
    """Makes the complex arguments and results of a function real, as `to_stored` does."""
    closed = traced.jaxpr
    kinds = closed.in_avals
    if not any(map(is_complex, [*kinds, *closed.out_avals])):
        return traced

    def store(value: Any) -> Any:
        return to_stored(value) if is_complex(value) else value

    def main(*values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        whole = [from_stored(value, kind) if is_complex(kind) else value for value, kind in pairs]
        return list(map(store, jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *whole)))

    return jax.jit(main, keep_unused=True).trace(*(jax.eval_shape(store, kind) for kind in kinds))
