"""`save` and `load`, for the state of either framework."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _checkpoint, _jax_libraries
from ._array import Array
from ._checkpoint import Checkpoint, Contents, Processes, Stateful
from ._runtime import LOCK, SHARED_SESSIONS


class _JaxProcesses:
    def __init__(self, jax: Any) -> None:
        self.process_index: int = jax.process_index()

    def broadcast(self, number: int) -> int:
        hosts = importlib.import_module("jax.experimental.multihost_utils")
        return int(hosts.process_allgather(np.int32(number))[0])


def _find_processes() -> Processes | None:
    jax = sys.modules.get("jax")
    if jax and jax.distributed.is_initialized() and jax.process_count() > 1:
        return _JaxProcesses(jax)
    return next(iter(SHARED_SESSIONS), None)


def _map_leaves(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """Names a leaf by its keys, with dots between them."""

    def visit(key: Any, child: Any) -> Any:
        return _map_leaves(function, child, f"{path}.{key}" if path else str(key))

    if jax := sys.modules.get("jax"):
        return jax.tree.map_with_path(
            lambda keys, leaf: function(
                jax.tree_util.keystr(keys, simple=True, separator="."), leaf
            ),
            tree,
        )
    if isinstance(tree, Mapping):
        return {key: visit(key, child) for key, child in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map(visit, range(len(tree)), tree))
    return None if tree is None else function(path, tree)


def _is_from(value: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def _is_key(value: Any) -> bool:
    return str(getattr(value, "dtype", "")).startswith("key<")


def _to_stored(name: str, leaf: Any) -> Any:
    if _is_key(leaf):
        return sys.modules["jax"].random.key_data(leaf)
    if _is_from(leaf, "torch") and hasattr(leaf, "dtype"):
        return importlib.import_module("._torch.dtypes", __package__).to_numpy(leaf)
    if not hasattr(leaf, "dtype") and not isinstance(leaf, bool | int | float):
        raise TypeError(
            f"{name or 'the state'} is a {type(leaf).__name__}; expected an array, a number, or "
            "what jit or train_step gives"
        )
    return leaf if hasattr(leaf, "dtype") else np.asarray(leaf)


def save(state: Any, folder: str | os.PathLike[str]) -> None:
    tensors: dict[str, Any] = {}

    def add(name: str, leaf: Any) -> None:
        if name in tensors:
            raise ValueError(f"two leaves of the state are both named {name!r}")
        tensors[name] = _to_stored(name, leaf)

    with LOCK:
        if not isinstance(state, Stateful):
            _map_leaves(add, state)
        contents = state._list_contents() if isinstance(state, Stateful) else Contents(tensors)
        _checkpoint.write(Path(folder), contents, _find_processes())


def _read_box(array: Array, index: tuple[slice, ...]) -> Any:
    assert array._reader
    ranges = [range(size)[one] for size, one in zip(array.shape, index, strict=True)]
    box = np.empty(list(map(len, ranges)), array.dtype)
    outer = max((dim for dim in range(box.ndim) if box.shape[dim] != array.shape[dim]), default=0)
    for position in np.ndindex(box.shape[:outer]) if box.size else ():
        first = [one[i] for one, i in zip(ranges, position + (0,) * box.ndim, strict=False)]
        array._reader(
            int(np.ravel_multi_index(first, array.shape)) if first else 0,
            box[(*position, ...)].reshape(-1),
        )
    return box


def _open_like(checkpoint: Checkpoint, name: str, like: Any) -> Any:
    jax = sys.modules.get("jax")
    if jax and _is_key(like):
        return jax.random.wrap_key_data(checkpoint.open(name).numpy(), dtype=like.dtype)
    if _is_from(like, "torch"):
        dtypes = importlib.import_module("._torch.dtypes", __package__)
        return dtypes.to_torch(
            checkpoint.open(
                name, tuple(like.shape), dtypes.to_numpy_type(like.dtype, name)
            )._fetch()
        )
    if not hasattr(like, "dtype"):
        return type(like)(checkpoint.open(name, ()).numpy())
    array = checkpoint.open(name, tuple(like.shape), np.dtype(like.dtype))
    sharding = getattr(like, "sharding", None)
    if jax and isinstance(sharding, jax.sharding.NamedSharding):
        return jax.make_array_from_callback(
            array.shape, sharding, lambda index: _read_box(array, index)
        )
    array._acts_as_jax, array.weak_type = jax is not None, getattr(like, "weak_type", False)
    return array


def load(folder: str | os.PathLike[str], target: Any) -> Any:
    checkpoint = Checkpoint(Path(folder))
    _jax_libraries.register()
    if target is None:
        return {name: checkpoint.open(name) for name in checkpoint}
    if not isinstance(target, Stateful):
        return _map_leaves(lambda name, like: _open_like(checkpoint, name, like), target)
    with LOCK:
        target._restore(checkpoint)
    return target
