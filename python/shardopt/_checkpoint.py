"""A folder of safetensors files with an index, laid out as Hugging Face's are.

Each save writes files of new names, and then replaces the index in one step. Until then, the old
index names only old files.
"""

import difflib
import functools
import json
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ._array import Array, defer
from ._safetensors import File, lay_out, write_at, write_box

_VERSION = 1
_INDEX, _SINGLE = "model.safetensors.index.json", "model.safetensors"
# What a save makes, and so what a later one may remove.
_OWN_FILE = re.compile(r"(model|state)-[0-9a-f]{12}-\d{5}\.safetensors|.*\.json\.[0-9a-f]{12}")
_MAX_FILE_BYTES = 5 * 10**9


@dataclass(frozen=True)
class Contents:
    weights: Mapping[str, Any]
    # Tensors that `from_pretrained` is not to see, numbers that JSON holds, and text files by name.
    state: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)


class Processes(Protocol):
    process_index: int

    def broadcast(self, number: int) -> int:
        """That of process 0, once every process has called this."""


class Checkpoint:
    """What `save` wrote, or Hugging Face's `save_pretrained`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.values = folder, dict[str, Any]()
        if (folder / _INDEX).exists():
            places = self._read_index(folder / _INDEX)
            files = {name: File(folder / name) for name in set(places.values())}
            self._files = {tensor: files[name] for tensor, name in places.items()}
        elif (folder / _SINGLE).exists() or folder.is_file():
            file = File(folder if folder.is_file() else folder / _SINGLE)
            self._files = dict.fromkeys(file.header, file)
        else:
            raise FileNotFoundError(f"{folder} has neither {_INDEX} nor {_SINGLE}")

    def _read_index(self, path: Path) -> dict[str, str]:
        try:
            index = json.loads(path.read_bytes())
            own = index.get("metadata", {}).get("shardopt", {"version": _VERSION})
            if own["version"] != _VERSION:
                raise ValueError(
                    f"it has version {own['version']}, and this release reads {_VERSION}"
                )
            self.values, places = (
                dict(own.get("values", {})),
                {**index["weight_map"], **own.get("state_map", {})},
            )
            if outside := [name for name in places.values() if Path(name).name != name]:
                raise ValueError(f"{outside[0]!r} is not a file of its folder")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read the index {path}: {error!r}") from None
        return places

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def open(
        self, name: str, shape: tuple[int, ...] | None = None, dtype: np.dtype[Any] | None = None
    ) -> Array:
        """A float may become another float. Nothing is read yet."""
        if name not in self:
            near = difflib.get_close_matches(name, self._files, cutoff=0)
            raise ValueError(f"{self.folder} has no tensor {name!r}; the nearest are {near}")
        entry = self._files[name].find(name)
        shape, dtype = (
            entry.shape if shape is None else shape,
            entry.dtype if dtype is None else dtype,
        )
        if shape != entry.shape or (
            dtype != entry.dtype and not ("float" in dtype.name and "float" in entry.dtype.name)
        ):
            raise ValueError(
                f"{name} is {entry.dtype}{list(entry.shape)} in {self.folder}; expected "
                f"{dtype}{list(shape)}"
            )
        return defer(shape, dtype, functools.partial(self._files[name].read, entry))


class Stateful(ABC):
    """What can be saved, and loaded in place."""

    @abstractmethod
    def _list_contents(self) -> Contents: ...

    @abstractmethod
    def _restore(self, checkpoint: Checkpoint) -> None:
        """If it raises, it has changed nothing."""


def _group(tensors: Mapping[str, Any], stem: str) -> dict[str, dict[str, Any]]:
    groups: list[dict[str, Any]] = []
    room = 0
    for name, value in tensors.items():
        if not groups or value.nbytes > room:
            groups.append({})
            room = _MAX_FILE_BYTES
        groups[-1][name], room = value, room - value.nbytes
    return {f"{stem}-{number:05}.safetensors": group for number, group in enumerate(groups, 1)}


def _write_file(path: Path, tensors: Mapping[str, Any], is_first: bool) -> None:
    header, entries = lay_out(tensors)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        if is_first:
            write_at(descriptor, header, 0)
        for name, value in tensors.items():
            if getattr(value, "sharding", None) is None:
                if is_first:
                    write_box(
                        descriptor, entries[name], (slice(0),) * value.ndim, np.asarray(value)
                    )
                continue
            for shard in value.addressable_shards:
                if shard.replica_id == 0:
                    write_box(descriptor, entries[name], shard.index, np.asarray(shard.data))
        os.fsync(descriptor)


def _replace(path: Path, text: str, tag: str) -> None:
    temporary = path.with_name(f"{path.name}.{tag}")
    with temporary.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def write(folder: Path, contents: Contents, processes: Processes | None) -> None:
    def agree(number: int = 0) -> int:
        return processes.broadcast(number) if processes else number

    is_first = not processes or processes.process_index == 0
    tag = f"{agree(secrets.randbits(24)):06x}{agree(secrets.randbits(24)):06x}"
    weights, state = (
        _group(contents.weights, f"model-{tag}"),
        _group(contents.state, f"state-{tag}"),
    )
    weight_map, state_map = (
        {name: file for file, group in one.items() for name in group} for one in (weights, state)
    )
    own = {"version": _VERSION, "state_map": state_map, "values": contents.values}
    metadata = {"total_size": sum(one.nbytes for one in contents.weights.values()), "shardopt": own}
    index = json.dumps({"metadata": metadata, "weight_map": weight_map}, indent=2)

    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, tensors in (weights | state).items():
            _write_file(folder / name, tensors, is_first)
        # A process that has failed never gets here, so no other goes on.
        agree()
    except BaseException:
        for name in weights | state:
            (folder / name).unlink(missing_ok=True)
        raise
    if is_first:
        for name, text in {**contents.files, _INDEX: index}.items():
            _replace(folder / name, text, tag)
        for path in folder.iterdir():
            # `from_pretrained` would prefer a single file to the index.
            if path.name == _SINGLE or (_OWN_FILE.fullmatch(path.name) and tag not in path.name):
                path.unlink()
    agree()
