"""Runs `shard-opt` and `shard-run`, so that no LLVM of ours meets a framework's own."""

import json
import re
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _installation
from ._errors import CompileError, Frame
from ._options import Options
from ._program import Annotations, Program, write_annotated
from ._sharding import Part, Sharding

_SOURCE, _PER_DEVICE, _ERROR = "program.mlir", "device.mlir", "error.json"
# The dynamic linker ends with this status when it cannot load a tool's libraries.
_NOT_LOADED, _TOOL_PACKAGES = 127, ["libmlir-22"]
# The one remark that says of a slow step what the user can do about it.
_RUNS_WHOLE = re.compile(r"^(.*): remark: (.* runs whole on every device)$", re.MULTILINE)


def _explain(folder: Path, tool: str, status: int, printed: str) -> CompileError:
    """The first error, with its notes."""
    if status == _NOT_LOADED:
        _installation.require_packages(printed, _TOOL_PACKAGES)
    if status < 0 or not (folder / _ERROR).exists():
        ending = signal.strsignal(-status) if status < 0 else f"status {status}"
        return CompileError(f"{tool} ended with {ending}\n{printed}", (), printed)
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


def _run(folder: Path, tool: str, *arguments: str) -> str:
    """Returns the remarks that the tool printed."""
    done = subprocess.run(
        [_installation.find(f"bin/{tool}"), f"--error-file={_ERROR}", *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        raise _explain(folder, tool, done.returncode, done.stderr)
    return done.stderr


def _spell_pass(name: str, options: Mapping[str, object]) -> str:
    # Quotes keep a space in a value from starting another option.
    words = (
        f'{key}="{value}"' if " " in str(value) else f"{key}={value}"
        for key, value in options.items()
    )
    return f"--{name}={' '.join(words)}"


def _read_shardings(report: Mapping[str, Any]) -> list[Sharding]:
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

    return [
        Sharding(mesh, tuple(tuple(map(read, dim)) for dim in tensor["dims"]))
        for tensor in report["tensors"]
    ]


@dataclass(frozen=True)
class Job:
    """All that decides a plan. Each method works in a folder of its own."""

    program: Program
    annotations: Annotations
    options: Options

    def report(self, **options: object) -> str:
        with self._write_inputs() as (folder, planning):
            report = _spell_pass("spmd-report", {**planning, **options, "file": "report"})
            _run(folder, "shard-opt", _SOURCE, report, "-o", _PER_DEVICE)
            return (folder / "report").read_text("utf-8", "replace")

    def plan(self) -> list[Sharding]:
        """The shardings of the arguments, and then of the results."""
        with self._write_inputs() as (folder, planning):
            return self._partition(folder, planning)

    @contextmanager
    def compile(self) -> Iterator[tuple[Path, list[Sharding]]]:
        """Gives a library, which is deleted afterwards, and its plan."""
        with self._write_inputs() as (folder, planning):
            shardings = self._partition(folder, planning)
            backend = f"--backend={self.options.backend}"
            _run(folder, "shard-run", _PER_DEVICE, backend, "--compile=step.so")
            yield folder / "step.so", shardings

    def export(self, switches: Mapping[str, bool]) -> tuple[str, list[Sharding]]:
        """The text of the module for XLA, and its plan."""
        export = _spell_pass("spmd-to-stablehlo", {key: int(on) for key, on in switches.items()})
        with self._write_inputs() as (folder, planning):
            shardings = self._partition(folder, planning, export, "--mlir-print-debuginfo")
            return (folder / _PER_DEVICE).read_text("utf-8"), shardings

    @staticmethod
    def _partition(folder: Path, planning: Mapping[str, object], *more: str) -> list[Sharding]:
        pipeline = _spell_pass("spmd-pipeline", planning)
        report = "--spmd-report=format=json advice=off file=report"
        printed = _run(folder, "shard-opt", _SOURCE, pipeline, report, *more, "-o", _PER_DEVICE)
        for place, remark in dict.fromkeys(_RUNS_WHOLE.findall(printed)):
            warnings.warn(f"{place}: {remark}", stacklevel=2)
        return _read_shardings(json.loads((folder / "report").read_bytes()))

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
        if options.stage_axis is not None:
            planning["stage-axis"] = options.stage_axis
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
                (folder / "cluster.json").write_bytes(options.cluster)
                planning["cluster"] = "cluster.json"
            yield folder, planning
