"""A tensor that stays on the ranks between calls."""

import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import DonatedError
from ._runtime import LOCK, Reader, Session, Shards
from ._sharding import P, Sharding, count_devices


def _on_host(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.numpy(), name)(*arguments)


def _computed(name: str) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        first, *others = (one._to_operand() if isinstance(one, Array) else one for one in operands)
        return getattr(first, name)(*others)

    return compute


@dataclass(frozen=True)
class Shard:
    """What one rank holds of an array."""

    device: int
    index: tuple[slice, ...]
    # It is 0 on the first of the ranks that hold the same.
    replica_id: int
    _fetch: Callable[[], NDArray[Any]] = field(repr=False)

    @property
    def data(self) -> NDArray[Any]:
        return self._fetch()


class _Advising(type):
    def __repr__(cls) -> str:
        # A library that refuses a type, as Orbax does, prints it.
        return "<class 'shardopt.Array'; convert it with np.asarray, or use shardopt.save and load>"


class Array(metaclass=_Advising):
    """A result, or what `place` gives. Its value never changes.

    A call of a sharded function uses it where it lies. Anything else copies it to the
    host, where it acts as a JAX array, or if a PyTorch module made it, a read-only NumPy one.
    """

    # JAX reads this, and so does not look for the ranks among its own devices.
    _committed = False

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], weak_type: bool) -> None:
        self.shape, self.dtype, self.weak_type = shape, dtype, weak_type
        # The value is in one of these: still to be read, on the host, or in each sharding that a
        # call has needed.
        self._reader: Reader | None = None
        self._host: NDArray[Any] | None = None
        self._copies: list[tuple[Sharding, Shards]] = []
        # A token of the program that made it, and which result it was.
        self._origin: tuple[object, int] | None = None
        # NumPy promotes types in another way, and adds up bf16 in bf16.
        self._acts_as_jax = False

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
    def sharding(self) -> Any:
        """Its `mesh` and its `spec`, or None if it is not on the ranks."""
        if self._sharding is None or "jax" not in sys.modules:
            return self._sharding
        return importlib.import_module("._jax_sharding", __package__).JaxSharding(self._sharding)

    @property
    def _sharding(self) -> Sharding | None:
        return self._copies[0][0] if self._copies else None

    @property
    def addressable_shards(self) -> list[Shard]:
        """Those of this process's ranks.

        An array that is not on the ranks has one, which is whole. A rank with interleaved layers
        has one for each run of them.
        """
        self._check_value()
        if not self._copies:
            return [Shard(0, tuple(map(slice, [0] * self.ndim, self.shape)), 0, self._fetch)]
        sharding, shards = self._copies[0]

        def fetch(device: int, place: Any) -> NDArray[Any]:
            block = shards.copy_block(device, sharding.shard_shape(self.shape), self.dtype)
            return block[(*place, ...)]

        session, found = shards.session, []
        is_alone = session.num_processes == 1
        for device in range(count_devices(sharding.mesh)) if is_alone else [session.process_index]:
            stored, replica = sharding.locate(self.shape, device)
            found += [
                Shard(device, index, replica, functools.partial(fetch, device, place))
                for index, place in sharding.list_runs(stored)
            ]
        return found

    @property
    def is_donated(self) -> bool:
        """Whether its value is gone, by donation or by `delete`."""
        return self._host is None and self._reader is None and not self._copies

    def is_deleted(self) -> bool:
        return self.is_donated

    def delete(self) -> None:
        """Frees its memory now."""
        self._reader, self._host, self._copies = None, None, []

    def numpy(self) -> NDArray[Any]:
        """The whole value, read-only."""
        whole = self._fetch()
        whole.flags.writeable = False
        return whole

    def block_until_ready(self) -> "Array":
        """A call returns only once its results are ready."""
        self._check_value()
        return self

    def _to_operand(self) -> Any:
        return self.__jax_array__() if self._acts_as_jax else self.numpy()

    def _check_value(self, name: str = "the array") -> None:
        if self.is_donated:
            raise DonatedError(
                f"{name} was donated to an earlier call, or deleted; use that call's result"
            )

    def _fetch(self) -> NDArray[Any]:
        with LOCK:
            self._check_value()
            if self._reader:
                whole = np.empty(self.shape, self.dtype)
                self._reader(0, whole.reshape(-1))
                return whole
            if self._host is not None:
                return self._host.copy()
            return self._copies[0][1].assemble(self.shape, self.dtype)

    def _find(self, session: Session, index: int) -> Shards | None:
        return next((one for _, one in self._copies if session.accepts(index, one)), None)

    def _serve(self, session: Session, index: int, sharding: Sharding) -> Shards:
        """Its shards for an argument. They go through the host only the first time."""
        if shards := self._find(session, index):
            return shards
        # A process with all the ranks needs every element, which one read gives soonest.
        if self._reader and session.num_processes > 1:
            shards = session.read(index, self._reader, self.dtype)
        else:
            shards = session.split(index, self._fetch() if self._host is None else self._host)
        self._copies.append((sharding, shards))
        self._reader = self._host = None
        return shards

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array cannot leave the ranks without a copy")
        return np.asarray(self._fetch() if copy else self.numpy(), dtype)

    def __jax_array__(self) -> Any:
        return importlib.import_module("jax.numpy").asarray(self.numpy())

    def __reduce__(self) -> tuple[Any, ...]:
        return hold, (self._fetch(), self.weak_type, self._acts_as_jax)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (hasattr(np.ndarray, name) or name == "at"):
            raise AttributeError(f"'Array' object has no attribute {name!r}")
        operand = self._to_operand()
        return getattr(operand if hasattr(operand, name) else self.numpy(), name)

    def __repr__(self) -> str:
        state = "donated" if self.is_donated else self.spec or "not yet placed"
        return f"Array({self.dtype}{list(self.shape)}, {state})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        operand: Iterable[Any] = self._to_operand()
        return iter(operand)

    __str__, __format__ = _on_host("__str__"), _on_host("__format__")
    __bool__, __float__ = _on_host("__bool__"), _on_host("__float__")
    __int__, __index__ = _on_host("__int__"), _on_host("__index__")
    __getitem__, __invert__ = _computed("__getitem__"), _computed("__invert__")
    __neg__, __abs__ = _computed("__neg__"), _computed("__abs__")
    __eq__, __ne__ = _computed("__eq__"), _computed("__ne__")
    __lt__, __le__ = _computed("__lt__"), _computed("__le__")
    __gt__, __ge__ = _computed("__gt__"), _computed("__ge__")
    __add__, __radd__ = _computed("__add__"), _computed("__radd__")
    __sub__, __rsub__ = _computed("__sub__"), _computed("__rsub__")
    __mul__, __rmul__ = _computed("__mul__"), _computed("__rmul__")
    __mod__, __rmod__ = _computed("__mod__"), _computed("__rmod__")
    __pow__, __rpow__ = _computed("__pow__"), _computed("__rpow__")
    __and__, __rand__ = _computed("__and__"), _computed("__rand__")
    __or__, __ror__ = _computed("__or__"), _computed("__ror__")
    __matmul__, __rmatmul__ = _computed("__matmul__"), _computed("__rmatmul__")
    __truediv__, __rtruediv__ = _computed("__truediv__"), _computed("__rtruediv__")
    __floordiv__, __rfloordiv__ = _computed("__floordiv__"), _computed("__rfloordiv__")
    __xor__, __rxor__ = _computed("__xor__"), _computed("__rxor__")
    __lshift__, __rlshift__ = _computed("__lshift__"), _computed("__rlshift__")
    __rshift__, __rrshift__ = _computed("__rshift__"), _computed("__rrshift__")
    __pos__, __round__ = _computed("__pos__"), _computed("__round__")


def hold(value: NDArray[Any], weak_type: bool = False, acts_as_jax: bool = False) -> Array:
    """An array of `value`, which nobody may change afterwards."""
    array = Array(value.shape, value.dtype, weak_type)
    array._host, array._acts_as_jax = value, acts_as_jax
    return array


def defer(shape: tuple[int, ...], dtype: np.dtype[Any], reader: Reader) -> Array:
    """An array of which each process reads only its own part, once a call needs that."""
    array = Array(shape, dtype, weak_type=False)
    array._reader = reader
    return array
