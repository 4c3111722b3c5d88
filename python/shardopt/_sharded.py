"""What a sharded function and a sharded module have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _server
from ._array import Array
from ._compiler import Job
from ._errors import Error, RunError
from ._executable import Executable
from ._options import Options
from ._program import Program, write_annotated
from ._report import Report
from ._runtime import LOCK, Counters, Session
from ._sharding import Sharding
from ._state import annotate, find_ties


@dataclass(frozen=True)
class Call:
    # Equal for the calls that one program serves.
    key: Hashable
    # One for each argument of that program, but for its constants.
    values: Sequence[Any]
    trace: Callable[[], Program]


class Sharded(ABC):
    """Compiles once for each set of shapes, and runs on the ranks."""

    def __init__(self, options: Options) -> None:
        self.counters = Counters()
        self._options = options
        self._executables: dict[Hashable, Executable] = {}
        self._last_session: Session | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._describe(args, kwargs)
        with LOCK:
            executable = self._executables.get(call.key)
            if executable is None:
                executable = Executable(self._make_job(call), self.counters)
            elif missing := executable.find_missing_ties(call.values):
                job = executable.job
                job = self._annotate(call, job.program, {**job.annotations.ties, **missing})
                executable = Executable(job, self.counters)
            self._executables[call.key] = executable
            try:
                results = executable.run(call.values, self._to_host)
            except RunError:
                # A failure ends the use of a session.
                del self._executables[call.key]
                raise
            self._last_session = executable.session
        return self._hand_over(executable.job.program, results)

    def report(self, /, *args: Any, **kwargs: Any) -> Report:
        """What such a call would send, multiply and hold. It needs only shapes."""
        return Report(self._make_job(self._describe(args, kwargs)))

    @abstractmethod
    def partition_specs(self, /, *args: Any, **kwargs: Any) -> Any:
        """The mesh and the shardings of such a call. It needs only shapes."""

    def to_mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """The annotated program of such a call, for `shard-opt` and `shard-run`."""
        job = self._make_job(self._describe(args, kwargs))
        return write_annotated(job.program, job.annotations, is_generic=False)

    def last_step(self) -> dict[str, Any]:
        """What the last call really sent, multiplied and held, under the keys of a report."""
        with LOCK:
            if self._last_session is None:
                raise Error("nothing has run yet")
            return self._last_session.count_last_step()

    def _plan(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Program, dict[str, int], list[Sharding]]:
        call = self._describe(args, kwargs)
        job = self._make_job(call)
        executable = self._executables.get(call.key)
        shardings = executable.shardings if executable else job.plan()
        mesh = shardings[0].mesh if shardings else job.annotations.mesh
        return job.program, dict(mesh), shardings

    def _make_job(self, call: Call) -> Job:
        if executable := self._executables.get(call.key):
            return executable.job
        _server.warm_up()
        program = call.trace()
        return self._annotate(call, program, find_ties(program))

    def _annotate(self, call: Call, program: Program, ties: Mapping[int, int]) -> Job:
        held = list(map(self._find_sharding, call.values))
        meshes = {one.mesh for other in self._executables.values() for one in other.shardings[:1]}
        return Job(program, annotate(program, self._options, ties, held, meshes), self._options)

    def _find_sharding(self, value: Any) -> Sharding | None:
        """How the ranks hold an argument already, if they do."""
        return value._sharding if isinstance(value, Array) else None

    @abstractmethod
    def _describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call: ...

    @abstractmethod
    def _to_host(self, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]: ...

    @abstractmethod
    def _hand_over(self, program: Program, results: list[Array]) -> Any: ...
