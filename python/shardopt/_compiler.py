"""Has the compiler plan, report on, compile or export a program."""

import hashlib
import json
import math
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _installation, _progress, _runtime, _server
from ._errors import CompileError, Frame
from ._options import Options
from ._program import Annotations, Program, write_annotated
from ._sharding import Order, Part, Sharding

_SOURCE, _PER_DEVICE, _CLUSTER = "program.mlir", "device.mlir", "cluster.json"
_REPORT, _ERROR, _LIBRARY = "report", "error.json", "step.so"
# The one remark that says of a slow step what the user can do about it.
_RUNS_WHOLE = re.compile(r"^(.*): remark: (.* runs whole on every device)$", re.MULTILINE)


def _explain(folder: Path, printed: str) -> CompileError:
    """The first error, with its notes."""
    if not (folder / _ERROR).exists():
        return CompileError(printed, (), printed)
    error = json.loads((folder / _ERROR).read_bytes())
    _installation.require_packages(printed, error["missing_packages"])
    parts = [error, *error["notes"]]
    frames = [
        Frame(frame["file"], frame["line"])
        for part in parts
        for frame in part["frames"]
        if frame["file"] not in (_SOURCE, _PER_DEVICE)
    ]
    return CompileError("\n".join(part["message"] for part in parts), frames, printed)


def _spell_pass(name: str, options: Mapping[str, object]) -> str:
    # Quotes keep a space or a brace in a value from ending it.
    words = (
        f'{key}="{value}"' if re.search("[ {}]", str(value)) else f"{key}={value}"
        for key, value in options.items()
    )
    return f"{name}{{{' '.join(words)}}}"


def _read_shardings(folder: Path) -> list[Sharding]:
    report = json.loads((folder / _REPORT).read_bytes())
    mesh = tuple((axis["axis"], axis["size"]) for axis in report["mesh"])
    # How many consecutive devices an axis spans.
    spans, span = {}, 1
    for name, size in reversed(mesh):
        spans[name] = span = span * size

    def read(part: Mapping[str, Any]) -> str | Part:
        name: str = part["axis"]
        if part["size"] == dict(mesh)[name]:
            return name
        return Part(name, spans[name] // (part["stride"] * part["size"]), part["size"])

    def read_tensor(tensor: Mapping[str, Any]) -> Sharding:
        dims, order = tuple(tuple(map(read, dim)) for dim in tensor["dims"]), tensor.get("order")
        return Sharding(mesh, dims, order and Order(order["dim"], tuple(order["rows"])))

    return list(map(read_tensor, report["tensors"]))


@dataclass(frozen=True)
class Job:
    """All that decides a plan. Each method works in a folder of its own."""

    program: Program
    annotations: Annotations
    options: Options

    def report(self, **options: object) -> str:
        with self._write_inputs() as (folder, planning):
            self._ask(
                folder, [_spell_pass("spmd-report", {**planning, **options, "file": _REPORT})]
            )
            return (folder / _REPORT).read_text("utf-8", "replace")

    def plan(self) -> list[Sharding]:
        """The shardings of the arguments, and then of the results."""
        with self._write_inputs() as (folder, planning):
            self._partition(folder, planning)
            return _read_shardings(folder)

    @contextmanager
    def compile(self) -> Iterator[tuple[Path, list[Sharding]]]:
        """Gives a library, which is deleted afterwards, and its plan."""
        with self._write_inputs() as (folder, planning):
            wanted = {"library": _LIBRARY, "backend": self.options.backend}
            if self.options.backend != "cpu" and _runtime.get_launched_rank() is not None:
                self._partition_once(folder, planning)
                self._ask(folder, [], inputs=[_PER_DEVICE], **wanted)
            else:
                self._partition(folder, planning, **wanted)
            yield folder / _LIBRARY, _read_shardings(folder)

    def export(self, switches: Mapping[str, bool]) -> tuple[str, list[Sharding]]:
        """The text of the module for XLA, and its plan."""
        export = _spell_pass("spmd-to-stablehlo", {key: int(on) for key, on in switches.items()})
        with self._write_inputs() as (folder, planning):
            self._partition(folder, planning, export, text=_PER_DEVICE)
            return (folder / _PER_DEVICE).read_text("utf-8"), _read_shardings(folder)

    def _ask(self, folder: Path, passes: list[str], **fields: object) -> str:
        """Returns the compiler's remarks."""
        request = {
            "folder": str(folder),
            "inputs": [name for name in (_SOURCE, _CLUSTER) if (folder / name).exists()],
            "passes": ",".join(passes),
            "outputs": [_REPORT] if passes else [],
        }
        with _progress.showing(self.options.progress) as tell:
            answer = _server.ask(request | fields, tell)
        if answer["failed"]:
            raise _explain(folder, answer["messages"])
        return str(answer["messages"])

    def _partition(
        self, folder: Path, planning: Mapping[str, object], *more: str, **fields: object
    ) -> None:
        report = _spell_pass("spmd-report", {"format": "json", "advice": "off", "file": _REPORT})
        printed = self._ask(
            folder, [_spell_pass("spmd-pipeline", planning), report, *more], **fields
        )
        for place, remark in dict.fromkeys(_RUNS_WHOLE.findall(printed)):
            warnings.warn(f"{place}: {remark}", stacklevel=2)

    def _partition_once(self, folder: Path, planning: Mapping[str, object]) -> None:
        """The first process plans. One that has another job, or gets no plan, makes its own."""
        job = hashlib.sha256(repr(planning).encode())
        for path in sorted(folder.iterdir()):
            job.update(path.read_bytes())
        # Once all have come, planning may take any time.
        offer = _runtime.share_among_processes(b"", self.options.timeout)
        try:
            if _runtime.get_launched_rank() == 0:
                self._partition(folder, planning, bytecode=_PER_DEVICE)
                files = (folder / _REPORT).read_bytes(), (folder / _PER_DEVICE).read_bytes()
                offer = job.digest() + b"\0".join(files)
        finally:
            shared = _runtime.share_among_processes(offer, math.inf)
        if not shared.startswith(job.digest()):
            self._partition(folder, planning, bytecode=_PER_DEVICE)
            return
        report, _, program = shared.removeprefix(job.digest()).partition(b"\0")
        (folder / _REPORT).write_bytes(report)
        (folder / _PER_DEVICE).write_bytes(program)

    @contextmanager
    def _write_inputs(self) -> Iterator[tuple[Path, dict[str, object]]]:
        options = self.options
        planning: dict[str, object] = {"plan": options.plan, "cluster": options.cluster}
        planning["partial-sums"] = options.partial_sums
        planning |= {"microbatches": options.microbatches, "recompute": options.recompute}
        planning |= {"stages": options.stages, "interleave": options.interleave}
        planning["schedule"] = options.schedule
        if options.skew != 1:
            planning["skew"] = options.skew
        if self.annotations.stage_axis is not None:
            planning["stage-axis"] = self.annotations.stage_axis
        if options.backend == "xla":
            planning["engine"] = "xla"
        if mesh := self.annotations.mesh:
            planning["mesh"] = ",".join(f"{name}:{size}" for name, size in mesh)
        else:
            planning["devices"] = options.devices
        if options.memory_budget is not None:
            planning["memory-budget"] = options.memory_budget
        with tempfile.TemporaryDirectory(prefix="shardopt-") as name:
            folder = Path(name)
            # Only in the generic form can an op that is not supported be read up to its location.
            text = write_annotated(self.program, self.annotations, is_generic=True)
            (folder / _SOURCE).write_text(text, "utf-8")
            if isinstance(options.cluster, bytes):
                (folder / _CLUSTER).write_bytes(options.cluster)
                planning["cluster"] = _CLUSTER
            yield folder, planning
