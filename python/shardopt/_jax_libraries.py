"""Lets the libraries around JAX take an `Array` as they take one of JAX's."""

import sys
from collections.abc import Callable
from typing import Any

from ._array import Array


def _tell_equinox(filters: Any) -> None:
    # It has no public way, and its filters would take an `Array` for a constant.
    for name in vars(filters).keys() & {"_ARRAY_TYPES", "_NDARRAY_TYPES"}:
        vars(filters)[name] += (Array,)


def _tell_flax(serialization: Any) -> None:
    serialization.register_serialization_state(Array, Array.numpy, lambda _, stored: stored)


_UNTOLD: dict[str, Callable[[Any], None]] = {
    "equinox._filters": _tell_equinox,
    "flax.serialization": _tell_flax,
}


def register() -> None:
    """With those that have been imported by now. To import one here would slow every program."""
    for name in _UNTOLD.keys() & sys.modules.keys():
        _UNTOLD.pop(name)(sys.modules[name])
