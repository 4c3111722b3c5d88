"""A tensor that stays on the ranks between calls."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import DonatedError
from ._runtime import LOCK, Session, Shards
from ._sharding import P, Sharding


def _on_host(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.numpy(), name)(*arguments)


class Array:
    """A result, or what `place` gives. Its value never changes.

    A call of a sharded function uses it where it lies. Anything else copies it to the
    host, where it acts as a read-only NumPy array.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], weak_type: bool) -> None:
        self.shape, self.dtype, self.weak_type = shape, dtype, weak_type
        # The value is in one of these: on the host, or in each sharding that a call has needed.
        self._host: NDArray[Any] | None = None
        self._copies: list[tuple[Sharding, Shards]] = []
        # A token of the program that made it, and which result it was.
        self._origin: tuple[object, int] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def spec(self) -> P | None:
        """How it was first split, or None if it is not on the ranks."""
        return self._sharding.to_spec() if self._sharding else None

    @property
    def is_donated(self) -> bool:
        return self._host is None and not self._copies

    def numpy(self) -> NDArray[Any]:
        """The whole value, read-only."""
        whole = self._fetch()
        whole.flags.writeable = False
        return whole

    @property
    def _sharding(self) -> Sharding | None:
        return self._copies[0][0] if self._copies else None

    def _check_value(self, name: str = "the array") -> None:
        if self.is_donated:
            raise DonatedError(f"{name} was donated to an earlier call; use that call's result")

    def _fetch(self) -> NDArray[Any]:
        with LOCK:
            self._check_value()
            if self._host is not None:
                return self._host.copy()
            return self._copies[0][1].assemble(self.shape, self.dtype)

    def _find(self, session: Session, index: int) -> Shards | None:
        return next((one for _, one in self._copies if session.accepts(index, one)), None)

    def _serve(self, session: Session, index: int, sharding: Sharding) -> Shards:
        """Its shards for an argument. They go through the host only the first time."""
        if shards := self._find(session, index):
            return shards
        shards = session.split(index, self._fetch() if self._host is None else self._host)
        self._copies.append((sharding, shards))
        self._host = None
        return shards

    def _donate(self) -> None:
        self._host, self._copies = None, []

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array cannot leave the ranks without a copy")
        return np.asarray(self._fetch() if copy else self.numpy(), dtype)

    def __jax_array__(self) -> Any:
        return importlib.import_module("jax.numpy").asarray(self.numpy())

    def __reduce__(self) -> tuple[Any, ...]:
        return hold, (self._fetch(), self.weak_type)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Array' object has no attribute {name!r}")
        return getattr(self.numpy(), name)

    def __repr__(self) -> str:
        state = "donated" if self.is_donated else self.spec or "not yet placed"
        return f"Array({self.dtype}{list(self.shape)}, {state})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numpy())

    __str__, __format__ = _on_host("__str__"), _on_host("__format__")
    __bool__, __float__ = _on_host("__bool__"), _on_host("__float__")
    __int__, __index__ = _on_host("__int__"), _on_host("__index__")
    __getitem__, __invert__ = _on_host("__getitem__"), _on_host("__invert__")
    __neg__, __abs__ = _on_host("__neg__"), _on_host("__abs__")
    __eq__, __ne__ = _on_host("__eq__"), _on_host("__ne__")
    __lt__, __le__ = _on_host("__lt__"), _on_host("__le__")
    __gt__, __ge__ = _on_host("__gt__"), _on_host("__ge__")
    __add__, __radd__ = _on_host("__add__"), _on_host("__radd__")
    __sub__, __rsub__ = _on_host("__sub__"), _on_host("__rsub__")
    __mul__, __rmul__ = _on_host("__mul__"), _on_host("__rmul__")
    __mod__, __rmod__ = _on_host("__mod__"), _on_host("__rmod__")
    __pow__, __rpow__ = _on_host("__pow__"), _on_host("__rpow__")
    __and__, __rand__ = _on_host("__and__"), _on_host("__rand__")
    __or__, __ror__ = _on_host("__or__"), _on_host("__ror__")
    __matmul__, __rmatmul__ = _on_host("__matmul__"), _on_host("__rmatmul__")
    __truediv__, __rtruediv__ = _on_host("__truediv__"), _on_host("__rtruediv__")
    __floordiv__, __rfloordiv__ = _on_host("__floordiv__"), _on_host("__rfloordiv__")


def hold(value: NDArray[Any], weak_type: bool = False) -> Array:
    """An array of `value`, which nobody may change afterwards."""
    array = Array(value.shape, value.dtype, weak_type)
    array._host = value
    return array
