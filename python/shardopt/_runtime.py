"""The C interface of `spmd/runtime.h`, as objects that free what they own."""

import ctypes
import json
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _installation
from ._errors import RunError, SetupError
from ._options import Options

# A session is for one thread at a time, and so is MPI, which all sessions share.
LOCK = threading.RLock()
# Fills a vector with the elements of a tensor from a row-major position on.
Reader = Callable[[int, NDArray[Any]], None]
# Those that span several processes.
SHARED_SESSIONS: "weakref.WeakSet[Session]" = weakref.WeakSet()


@dataclass
class Counters:
    """What a function has done so far. Bytes to and from the host are of whole tensors."""

    compilations: int = 0
    bytes_to_ranks: int = 0
    bytes_from_ranks: int = 0
    # On each rank, of the results that were not handed over where they lay.
    bytes_copied_within_ranks: int = 0


class _Options(ctypes.Structure):
    _fields_ = [
        ("backend", c_char_p),
        ("poison", c_int),
        ("timeoutSeconds", c_double),
        ("allowsTf32", c_int),
        ("libraryPath", c_char_p),
        ("processes", c_void_p),
        ("collectiveSeconds", c_void_p),
        ("defersArguments", c_int),
    ]


class _TensorInfo(ctypes.Structure):
    _fields_ = [
        ("elementType", c_char_p),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
        ("bytes", c_int64),
    ]


_STATUS, _HANDLE, _HANDLES = c_void_p, c_void_p, POINTER(c_void_p)
_MOVER = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_int64, c_void_p)
_RECEIVER = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)
# The result, and then the parameters.
_FUNCTIONS: dict[str, list[Any]] = {
    "spmdGetErrorMessage": [c_char_p, _STATUS],
    "spmdGetMissingPackages": [c_char_p, _STATUS],
    "spmdDestroyError": [None, _STATUS],
    "spmdLoadProgram": [_STATUS, c_char_p, _HANDLES],
    "spmdCreateSession": [_STATUS, _HANDLE, POINTER(_Options), _HANDLES],
    "spmdDestroySession": [None, _HANDLE],
    "spmdGetNumArguments": [c_int64, _HANDLE],
    "spmdGetNumResults": [c_int64, _HANDLE],
    "spmdDescribeArgument": [_STATUS, _HANDLE, c_int64, POINTER(_TensorInfo)],
    "spmdDescribeResult": [_STATUS, _HANDLE, c_int64, POINTER(_TensorInfo)],
    "spmdCreateShards": [_STATUS, _HANDLE, c_int64, c_void_p, _HANDLES],
    "spmdReadShards": [_STATUS, _HANDLE, c_int64, _MOVER, c_void_p, _HANDLES],
    "spmdCopyBlock": [_STATUS, _HANDLE, _HANDLE, c_int64, c_void_p, c_int64],
    "spmdGetProcessIndex": [c_int64, _HANDLE],
    "spmdGetNumProcesses": [c_int64, _HANDLE],
    "spmdBroadcast": [_STATUS, _HANDLE, c_void_p, c_int64],
    "spmdGetLaunchedRank": [c_int64],
    "spmdShareAmongProcesses": [_STATUS, c_char_p, c_int64, c_double, _RECEIVER, c_void_p],
    "spmdDestroyShards": [None, _HANDLE],
    "spmdCanServeAsArgument": [c_int, _HANDLE, c_int64, _HANDLE],
    "spmdRunStepOnShards": [_STATUS, _HANDLE, _HANDLES, _HANDLES],
    "spmdAssembleShards": [_STATUS, _HANDLE, _HANDLE, c_void_p],
    "spmdGetCopiedBytes": [c_int64, _HANDLE],
    "spmdGetCounters": [_STATUS, _HANDLE, POINTER(c_char_p)],
}


@cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(_installation.find("lib/libSpmdRuntime.so.1")))
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise SetupError(f"cannot load the runtime: {error}") from None
    return library


def _check(status: int | None) -> None:
    if status is None:
        return
    message = _load().spmdGetErrorMessage(status).decode(errors="replace")
    packages = _load().spmdGetMissingPackages(status).decode().split()
    _load().spmdDestroyError(status)
    _installation.require_packages(message, packages)
    raise RunError(message)


def get_launched_rank() -> int | None:
    """None unless mpirun or its like has started several processes."""
    rank: int = _load().spmdGetLaunchedRank()
    return rank if rank >= 0 else None


def share_among_processes(data: bytes, timeout: float) -> bytes:
    """That of process 0, once every process has called this."""
    shared: list[bytes] = []
    receive = _RECEIVER(lambda _, start, size: shared.append(ctypes.string_at(start, size)))
    with LOCK:
        _check(_load().spmdShareAmongProcesses(data, len(data), timeout, receive, None))
    return shared[0]


def _own(owner: object, destroy: Callable[[c_void_p], None], handle: c_void_p) -> None:
    def release(process: int = os.getpid()) -> None:
        # A forked child has none of the threads that this would wait for.
        if process == os.getpid():
            with LOCK:
                destroy(handle)

    weakref.finalize(owner, release)


class Shards:
    """A tensor on the ranks."""

    def __init__(self, session: "Session", handle: c_void_p, size: int) -> None:
        self.handle, self.session, self._size = handle, session, size
        _own(self, _load().spmdDestroyShards, handle)

    def assemble(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        whole = np.empty(shape, dtype)
        _check_size(whole, self._size)
        _check(_load().spmdAssembleShards(self.session.handle, self.handle, whole.ctypes.data))
        self.session.counters.bytes_from_ranks += whole.nbytes
        return whole

    def copy_block(self, device: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        block = np.empty(shape, dtype)
        with LOCK:
            _check(
                _load().spmdCopyBlock(
                    self.session.handle, self.handle, device, block.ctypes.data, block.nbytes
                )
            )
        return block


def _check_size(whole: NDArray[Any], size: int) -> None:
    if whole.nbytes != size:
        raise RunError(f"the program has {size} bytes for {whole.dtype}{list(whole.shape)}")


class Session:
    """A compiled program on its ranks. Hold `LOCK` to use it or its shards."""

    def __init__(self, library: Path, options: Options, counters: Counters) -> None:
        runtime = _load()
        program, self._handle = c_void_p(), c_void_p()
        self._process = os.getpid()
        self.counters = counters
        settings = _Options(
            backend=options.backend.encode(),
            timeoutSeconds=options.timeout,
            libraryPath=os.fsencode(options.library_path or ""),
            defersArguments=True,
        )
        _check(runtime.spmdLoadProgram(bytes(library), byref(program)))
        _check(runtime.spmdCreateSession(program, byref(settings), byref(self._handle)))
        _own(self, runtime.spmdDestroySession, self._handle)
        self._argument_sizes = self._measure(
            runtime.spmdGetNumArguments, runtime.spmdDescribeArgument
        )
        self._result_sizes = self._measure(runtime.spmdGetNumResults, runtime.spmdDescribeResult)
        self.process_index: int = runtime.spmdGetProcessIndex(self._handle)
        self.num_processes: int = runtime.spmdGetNumProcesses(self._handle)
        if self.num_processes > 1:
            SHARED_SESSIONS.add(self)

    @property
    def handle(self) -> c_void_p:
        if self._process != os.getpid():
            raise RunError("ranks do not survive a fork; start the process with 'spawn'")
        return self._handle

    def split(self, index: int, whole: NDArray[Any]) -> Shards:
        whole = np.ascontiguousarray(whole)
        _check_size(whole, self._argument_sizes[index])
        handle = c_void_p()
        _check(_load().spmdCreateShards(self.handle, index, whole.ctypes.data, byref(handle)))
        self.counters.bytes_to_ranks += whole.nbytes
        return Shards(self, handle, whole.nbytes)

    def read(self, index: int, reader: Reader, dtype: np.dtype[Any]) -> Shards:
        """Asks `reader` for only what the ranks of this process hold."""
        errors: list[BaseException] = []

        def move(_: int, first: int, count: int, data: int) -> None:
            # An exception cannot cross the runtime's frames.
            try:
                if not errors:
                    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(data)
                    reader(first, np.frombuffer(memoryview(memory), dtype))
            except BaseException as error:
                errors.append(error)

        handle = c_void_p()
        _check(_load().spmdReadShards(self.handle, index, _MOVER(move), None, byref(handle)))
        shards = Shards(self, handle, self._argument_sizes[index])
        if errors:
            raise errors[0]
        self.counters.bytes_to_ranks += self._argument_sizes[index]
        return shards

    def broadcast(self, number: int) -> int:
        """That of process 0, once every process has called this."""
        word = c_int64(number)
        with LOCK:
            _check(_load().spmdBroadcast(self.handle, byref(word), ctypes.sizeof(word)))
        return word.value

    def accepts(self, index: int, shards: Shards) -> bool:
        return bool(_load().spmdCanServeAsArgument(self.handle, index, shards.handle))

    def run(self, arguments: Sequence[Shards]) -> list[Shards]:
        runtime = _load()
        handles = (c_void_p * len(self._argument_sizes))(*(one.handle for one in arguments))
        results = (c_void_p * len(self._result_sizes))()
        copied = runtime.spmdGetCopiedBytes(self.handle)
        _check(runtime.spmdRunStepOnShards(self.handle, handles, results))
        self.counters.bytes_copied_within_ranks += runtime.spmdGetCopiedBytes(self.handle) - copied
        return [
            Shards(self, c_void_p(handle), size)
            for handle, size in zip(results, self._result_sizes, strict=True)
        ]

    def count_last_step(self) -> dict[str, Any]:
        text = c_char_p()
        _check(_load().spmdGetCounters(self.handle, byref(text)))
        return dict(json.loads(text.value or b""))

    def _measure(self, count: Callable[..., int], describe: Callable[..., int | None]) -> list[int]:
        sizes, info = [], _TensorInfo()
        for index in range(count(self.handle)):
            _check(describe(self.handle, index, byref(info)))
            sizes.append(info.bytes)
        return sizes
