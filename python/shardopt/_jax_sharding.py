"""The sharding of an `Array` in a process that has JAX.

JAX reads the `sharding` of whatever it is given, and refuses one of another class.
"""

from typing import Any

import jax

from ._sharding import Sharding


class JaxSharding(jax.sharding.Sharding):  # type: ignore[misc]
    """Acts as the sharding that it wraps, and leaves JAX free to place its own copy."""

    _is_concrete = False

    def __init__(self, sharding: Sharding) -> None:
        super().__init__()
        self._sharding = sharding

    @property
    def num_devices(self) -> int:
        """Of JAX's: it gets the value whole, from the host."""
        return 1

    @property
    def is_fully_replicated(self) -> bool:
        return not self._sharding.is_split

    def shard_shape(self, global_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._sharding.shard_shape(global_shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sharding, name)

    def __eq__(self, other: object) -> bool:
        return other == self._sharding

    def __hash__(self) -> int:
        return hash(self._sharding)

    def __repr__(self) -> str:
        return repr(self._sharding)

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxSharding, (self._sharding,)
