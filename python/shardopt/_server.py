"""Keeps `shard-run --serve` running, so that no LLVM of ours meets a framework's own."""

import json
import os
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _installation
from ._errors import CompileError
from ._progress import Progress

_PROTOCOL_VERSION = 1
# The dynamic linker ends with this status when it cannot load a tool's libraries.
_NOT_LOADED, _TOOL_PACKAGES = 127, ["libmlir-22", "libzip4"]
# A longer job may leave the process much memory, and beside it a new start is nothing.
_MOST_SECONDS_TO_KEEP = 2.0


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    # A forked child shares the pipes, but not the process.
    if owner == os.getpid():
        process.kill()
        process.communicate()


class _Server:
    def __init__(self) -> None:
        self.setting = _get_setting()
        with tempfile.TemporaryFile() as log:
            # In its own session, it is not interrupted with a prompt at which it is idle.
            self._process = subprocess.Popen(
                [_installation.find("bin/shard-run"), "--serve"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
            self._log = os.dup(log.fileno())
        weakref.finalize(self, os.close, self._log)
        self.stop = weakref.finalize(self, _stop, self._process, os.getpid())

    def is_usable(self) -> bool:
        return self.setting == _get_setting() and self._process.poll() is None

    def ask(self, request: Mapping[str, object], tell: Callable[[Progress], None]) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            raise self._explain_ending() from None
        with open(self._process.stdout.fileno(), "rb", closefd=False) as lines:
            for answer in map(json.loads, lines):
                if "activity" not in answer:
                    return answer
                tell(Progress(answer["activity"], answer["seconds"]))
        raise self._explain_ending()

    def _explain_ending(self) -> CompileError:
        status = self._process.wait()
        printed = os.pread(self._log, 1 << 16, 0).decode(errors="replace")
        if status == _NOT_LOADED:
            _installation.require_packages(printed, _TOOL_PACKAGES)
        ending = signal.strsignal(-status) if status < 0 else f"status {status}"
        return CompileError(f"shard-run ended with {ending}\n{printed}", (), printed)


def _get_setting() -> object:
    """What a server takes over from this process when it starts."""
    names = "SHARDOPT_HOME SPMD_CACHE XDG_CACHE_HOME HOME PATH CUDA_ROOT CUDA_HOME CUDA_PATH"
    return os.getpid(), [os.environ.get(name) for name in names.split()]


_idle: list[_Server] = []


def _take() -> _Server:
    try:
        while not (server := _idle.pop()).is_usable():
            server.stop()
    except IndexError:
        return _Server()
    return server


def warm_up() -> None:
    """Starts a server, which gets ready while the program is traced."""
    _idle.append(_take())


def ask(request: Mapping[str, object], tell: Callable[[Progress], None]) -> Any:
    """Each thread that asks at the same time gets a server of its own."""
    server, start = _take(), time.monotonic()
    try:
        answer = server.ask({"version": _PROTOCOL_VERSION, **request}, tell)
    except BaseException:
        server.stop()
        raise
    if time.monotonic() - start < _MOST_SECONDS_TO_KEEP:
        _idle.append(server)
    else:
        server.stop()
    return answer
