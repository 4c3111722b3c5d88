"""Safetensors files, of which each process reads or writes its own parts."""

import json
import math
import operator
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

_DTYPES: dict[str, np.dtype[Any]] = {
    **{
        f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
        for kind in "iu"
        for size in (1, 2, 4, 8)
    },
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BOOL": np.dtype(bool),
    "C64": np.dtype("<c8"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_LENGTH_BYTES, _MAX_HEADER_BYTES = 8, 100_000_000


class Entry(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # From the start of the file.
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


class File:
    """It stays open, so its tensors can still be read after a later save has removed it."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        size = os.fstat(self._descriptor).st_size
        length = int.from_bytes(os.pread(self._descriptor, _LENGTH_BYTES, 0), "little")
        self._start, self._size = _LENGTH_BYTES + length, size
        try:
            if length > min(size - _LENGTH_BYTES, _MAX_HEADER_BYTES):
                raise ValueError("its header is cut short")
            self.header = dict(json.loads(os.pread(self._descriptor, length, _LENGTH_BYTES)))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is no safetensors file: {error}") from None
        self.header.pop("__metadata__", None)

    def find(self, name: str) -> Entry:
        try:
            described = self.header[name]
            begin, end = (self._start + operator.index(one) for one in described["data_offsets"])
            entry = Entry(
                tuple(map(operator.index, described["shape"])), _DTYPES[described["dtype"]], begin
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{self.path} has no valid entry for {name!r}: {error!r}") from None
        if (
            not self._start <= begin <= entry.end == end <= self._size
            or min(entry.shape, default=0) < 0
        ):
            raise ValueError(
                f"the data of {name!r} in {self.path} is cut short, or does not fit its shape"
            )
        return entry

    def read(self, entry: Entry, first: int, run: NDArray[Any]) -> None:
        stored = run if run.dtype == entry.dtype else np.empty(len(run), entry.dtype)
        rest, offset = stored.view(np.uint8), entry.offset + first * entry.dtype.itemsize
        while len(rest):
            if not (count := os.preadv(self._descriptor, [rest.data], offset)):
                raise ValueError(f"{self.path} was cut short after it had been opened")
            rest, offset = rest[count:], offset + count
        if stored is not run:
            run[:] = stored


def lay_out(tensors: Mapping[str, Any]) -> tuple[bytes, dict[str, Entry]]:
    """The header of a file, and where each tensor goes.

    The widest come first, so that all are aligned.
    """
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    entries, end = {}, 0
    for name, value in sorted(tensors.items(), key=lambda pair: -pair[1].dtype.itemsize):
        if value.dtype not in _NAMES:
            raise TypeError(f"{name} is {value.dtype}, which safetensors cannot hold")
        entries[name] = entry = Entry(tuple(value.shape), value.dtype, end)
        header[name] = {
            "dtype": _NAMES[value.dtype],
            "shape": entry.shape,
            "data_offsets": [end, end := entry.end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    start = len(text).to_bytes(_LENGTH_BYTES, "little") + text
    return start, {
        name: entry._replace(offset=len(start) + entry.offset) for name, entry in entries.items()
    }


def write_at(descriptor: int, data: Any, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        count = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[count:], offset + count


def write_box(descriptor: int, entry: Entry, index: tuple[slice, ...], data: NDArray[Any]) -> None:
    """Only its own bytes, since a network's file system would lose a neighbour's part of a mapped
    page.
    """
    if not data.size:
        return
    strides = [math.prod(entry.shape[dim + 1 :]) * entry.dtype.itemsize for dim in range(data.ndim)]
    start = entry.offset + sum(
        (one.start or 0) * stride for one, stride in zip(index, strides, strict=True)
    )
    outer = max((dim for dim in range(data.ndim) if data.shape[dim] != entry.shape[dim]), default=0)
    runs = np.ascontiguousarray(data).reshape(math.prod(data.shape[:outer]), -1).view(np.uint8)
    for run, position in zip(runs, np.ndindex(data.shape[:outer]), strict=True):
        write_at(descriptor, run, start + sum(map(operator.mul, position, strides)))
