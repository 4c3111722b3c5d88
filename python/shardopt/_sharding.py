"""Meshes and shardings as values, and how the user's spellings become them."""

import itertools
import math
import operator
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Entry: TypeAlias = str | tuple[str, ...] | None


class P:
    """The mesh axes that split each dimension: a `PartitionSpec` that needs no JAX."""

    def __init__(self, *entries: Entry) -> None:
        self._entries = entries

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, P) and self._entries == other._entries

    def __hash__(self) -> int:
        return hash(self._entries)

    def __repr__(self) -> str:
        return f"P({', '.join(map(repr, self._entries))})"


Mesh: TypeAlias = tuple[tuple[str, int], ...]
Box: TypeAlias = tuple[slice, ...]


class Part(NamedTuple):
    """The middle term of an axis that is seen as `before * size * rest`."""

    axis: str
    before: int
    size: int


# For each dimension, what splits it, or None where the planner may choose.
Dims: TypeAlias = tuple[tuple[str | Part, ...] | None, ...]


class Order(NamedTuple):
    """The rows along `dim`, in the order in which an interleaved pipeline stores them."""

    dim: int
    rows: tuple[int, ...]


@dataclass(frozen=True)
class Sharding:
    """Which axes of a mesh split each dimension of a tensor."""

    mesh: Mesh
    dims: Dims
    order: Order | None = None

    @property
    def is_split(self) -> bool:
        return any(self.dims)

    def _list_parts(self, dim: tuple[str | Part, ...] | None) -> list[tuple[int, int]]:
        """The stride among the devices, and the size, of each axis."""
        strides = {name: count_devices(self.mesh[i:]) for i, (name, _) in enumerate(self.mesh)}
        parts = (
            Part(axis, 1, dict(self.mesh)[axis]) if isinstance(axis, str) else axis
            for axis in dim or ()
        )
        return [(strides[name] // (before * size), size) for name, before, size in parts]

    def shard_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """With the padding that makes all shards alike."""
        counts = (math.prod(size for _, size in self._list_parts(dim)) for dim in self.dims)
        return tuple(-(-size // count) for size, count in zip(shape, counts, strict=True))

    def locate(self, shape: tuple[int, ...], device: int) -> tuple[Box, int]:
        """The stored elements that `device` holds, and how many before it hold them too."""
        index, rest = [], device
        for dim, size, block in zip(self.dims, shape, self.shard_shape(shape), strict=True):
            number = 0
            for stride, count in self._list_parts(dim):
                number = number * count + device // stride % count
            index.append(slice(min(number * block, size), min((number + 1) * block, size)))
        for stride, count in sorted(
            (part for dim in self.dims for part in self._list_parts(dim)), reverse=True
        ):
            rest = rest // (stride * count) * stride + rest % stride
        return tuple(index), rest

    def list_runs(self, stored: Box) -> list[tuple[Box, Box]]:
        """Cuts a device's block into boxes of the tensor, each with its place in the block."""
        local = tuple(slice(0, one.stop - one.start) for one in stored)
        if self.order is None:
            return [(stored, local)]
        dim, rows = self.order

        def narrow(box: Box, start: int, length: int) -> Box:
            return (*box[:dim], slice(start, start + length), *box[dim + 1 :])

        runs = []
        for _, run in itertools.groupby(enumerate(rows[stored[dim]]), lambda at: at[1] - at[0]):
            (place, row), *rest = run
            runs.append((narrow(stored, row, 1 + len(rest)), narrow(local, place, 1 + len(rest))))
        return runs

    @property
    def spec(self) -> P:
        return self.to_spec()

    def to_spec(self, shape: tuple[int, ...] | None = None) -> P:
        """Ends each dimension at what a spec cannot say: a part of an axis.

        With `shape`, it also ends where the axes no longer divide the size.
        """
        sizes = dict(self.mesh)
        entries: list[Entry] = []
        for index, dim in enumerate(self.dims):
            axes: list[str] = []
            for axis in dim or ():
                if isinstance(axis, Part):
                    break
                if shape and shape[index] % math.prod(sizes[name] for name in [*axes, axis]):
                    break
                axes.append(axis)
            entries.append(axes[0] if len(axes) == 1 else tuple(axes) or None)
        while entries and entries[-1] is None:
            entries.pop()
        return P(*entries)


def count_devices(mesh: Mesh) -> int:
    return math.prod(size for _, size in mesh)


def _is_jaxs(value: object, kind: str) -> bool:
    # Whoever holds one of JAX's objects has imported it.
    module = sys.modules.get("jax.sharding")
    return module is not None and isinstance(value, getattr(module, kind))


def read_mesh(mesh: Any) -> Mesh:
    if _is_jaxs(mesh, "Mesh") or _is_jaxs(mesh, "AbstractMesh"):
        mesh = mesh.shape
    if not isinstance(mesh, Mapping) or not mesh:
        raise TypeError(f"mesh is {mesh!r}; expected a JAX mesh, or a dict like {{'tp': 4}}")
    for name, size in mesh.items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError(f"an axis is named {name!r}; use letters, digits, '_', '.' and '-'")
        read_count(size, f"the size of axis {name!r}")
    return tuple((name, int(size)) for name, size in mesh.items())


def read_count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{what} is {value!r}; expected a positive integer")
    return operator.index(value)


def is_spec(value: object) -> bool:
    """Whether `value` ends a pytree of shardings."""
    return (
        value is None
        or isinstance(value, P)
        or _is_jaxs(value, "PartitionSpec")
        or _is_jaxs(value, "NamedSharding")
    )


def read_spec(spec: Any, mesh: Mesh, name: str, rank: int) -> Dims | None:
    """What `spec` pins of the tensor `name`, which is nothing if it is None."""
    if spec is None:
        return None
    if not is_spec(spec):
        raise TypeError(f"the sharding of {name} is {spec!r}; expected a PartitionSpec or None")
    if _is_jaxs(spec, "NamedSharding"):
        if read_mesh(spec.mesh) != mesh:
            raise ValueError(f"the sharding of {name} is on {spec.mesh}; pass that as mesh=")
        spec = spec.spec
    what = f"the sharding of {name}, {spec},"
    if getattr(spec, "unreduced", None) or getattr(spec, "reduced", None):
        raise ValueError(f"{what} has reduced or unreduced axes, which are not supported")
    dims: list[tuple[str, ...] | None] = []
    for entry in spec:
        if entry is getattr(spec, "UNCONSTRAINED", ...):
            dims.append(None)
        elif isinstance(entry, tuple | list):
            dims.append(tuple(entry))
        else:
            dims.append(() if entry is None else (entry,))
    if len(dims) > rank:
        raise ValueError(f"{what} has {len(dims)} dimensions, but the tensor has {rank}")
    axes = [axis for dim in dims for axis in dim or ()]
    for axis in axes:
        if axis not in dict(mesh):
            known = f"the mesh is {dict(mesh)}" if mesh else "that needs mesh= in place of devices="
            raise ValueError(f"{what} names the axis {axis!r}, but {known}")
        if axes.count(axis) > 1:
            raise ValueError(f"{what} names the axis {axis!r} twice")
    return (*dims, *[()] * (rank - len(dims)))


def spread_specs(trees: Any, prefix: Any, tree: Any, what: str) -> list[Any]:
    """The spec of each leaf of `tree`. `trees` is a framework's module for pytrees."""
    specs, structure = trees.tree_flatten(prefix, is_leaf=is_spec)
    try:
        subtrees = structure.flatten_up_to(tree)
    except ValueError as error:
        raise ValueError(f"{what} is not a prefix of what it describes: {error}") from None
    return [
        spec
        for spec, subtree in zip(specs, subtrees, strict=True)
        for _ in trees.tree_leaves(subtree)
    ]


def split_by_argument(in_shardings: Any, count: int) -> list[Any]:
    """One prefix for each of `count` positional arguments."""
    if not isinstance(in_shardings, tuple | list):
        return [in_shardings] * count
    if len(in_shardings) != count:
        raise ValueError(
            f"in_shardings has {len(in_shardings)} entries, but the call has {count} positional "
            "arguments that are not static"
        )
    return list(in_shardings)
