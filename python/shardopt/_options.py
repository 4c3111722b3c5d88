"""The options that do not depend on the framework."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from ._progress import Choice
from ._sharding import Mesh, count_devices, read_count, read_mesh


class Keywords(TypedDict, total=False):
    """What `jit` takes for a function and for a module alike."""

    devices: int | Sequence[Any] | None
    mesh: Any
    in_shardings: Any
    out_shardings: Any
    plan: Literal["minimize", "propagate"]
    cluster: str | os.PathLike[str] | Mapping[str, Any] | None
    memory_budget: int | str | None
    partial_sums: Literal["auto", "f32"]
    microbatches: int | Literal["auto"]
    recompute: Literal["auto", "none"]
    stages: int | Literal["auto"]
    stage_axis: str | None
    interleave: int | Literal["auto"]
    schedule: Literal["auto", "1f1b", "interleaved", "shared-loss", "zero-bubble", "gpipe"]
    skew: float
    backend: Literal["cpu", "mpi", "cuda", "xla"]
    timeout: float
    library_path: str | os.PathLike[str] | None
    progress: Choice


def _choose(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")
    return value


def _count_or_auto(name: str, value: int | str) -> int | str:
    return value if value == "auto" else read_count(value, name)


class Options:
    """`Keywords`, checked and with their defaults."""

    def __init__(self, given: Keywords) -> None:
        if unknown := given.keys() - Keywords.__optional_keys__:
            raise TypeError(f"jit() takes no argument {min(unknown)!r} for this kind of program")
        self.in_shardings = given.get("in_shardings")
        self.out_shardings = given.get("out_shardings")
        self.plan = _choose("plan", given.get("plan", "minimize"), ("minimize", "propagate"))
        self.backend = _choose(
            "backend", given.get("backend", "cpu"), ("cpu", "mpi", "cuda", "xla")
        )
        self.partial_sums = _choose(
            "partial_sums", given.get("partial_sums", "auto"), ("auto", "f32")
        )
        self.microbatches = _count_or_auto("microbatches", given.get("microbatches", "auto"))
        self.stages = _count_or_auto("stages", given.get("stages", "auto"))
        self.interleave = _count_or_auto("interleave", given.get("interleave", "auto"))
        self.schedule = _choose(
            "schedule",
            given.get("schedule", "auto"),
            ("auto", "1f1b", "interleaved", "shared-loss", "zero-bubble", "gpipe"),
        )
        self.recompute = _choose("recompute", given.get("recompute", "auto"), ("auto", "none"))
        self.skew = given.get("skew", 1.0)
        if not isinstance(self.skew, int | float) or not self.skew >= 1:
            raise ValueError(f"skew is {self.skew!r}; expected a number of 1 or more")
        self.memory_budget = given.get("memory_budget")
        self.library_path = given.get("library_path")
        self.progress = given.get("progress")
        if not (callable(self.progress) or self.progress in (None, False, True)):
            raise TypeError(f"progress is {self.progress!r}; expected a function, True or False")
        self.timeout = given.get("timeout", 300.0)
        if not self.timeout > 0:
            raise ValueError(f"timeout is {self.timeout!r}; expected a positive number of seconds")

        mesh, devices = given.get("mesh"), given.get("devices")
        # JAX's devices, if they are listed.
        self.jax_devices: list[Any] = []
        if self.backend == "xla" and isinstance(devices, list | tuple):
            self.jax_devices, devices = list(devices), len(devices)
        if mesh is None and devices is None:
            raise TypeError("jit() needs devices=N, or a mesh such as mesh={'dp': 2, 'tp': 4}")
        # It has no axes if the planner is to choose them.
        self.mesh: Mesh = () if mesh is None else read_mesh(mesh)
        self.jax_mesh: Any = None if isinstance(mesh, Mapping) else mesh
        # Those whose shardings JAX keeps in types, as `jax.make_mesh` gives by default.
        self.explicit_axes = frozenset[str](getattr(mesh, "explicit_axes", ()))
        self.devices = (
            count_devices(self.mesh) if devices is None else read_count(devices, "devices")
        )
        if self.mesh and self.devices != count_devices(self.mesh):
            raise ValueError(f"the mesh has {count_devices(self.mesh)} devices, not {devices}")

        self.stage_axis = given.get("stage_axis")
        if self.stage_axis is not None:
            _choose("stage_axis", self.stage_axis, tuple(name for name, _ in self.mesh))

        # A preset's name, or the bytes of a file, which may be gone by the first call.
        self.cluster: str | bytes
        cluster = given.get("cluster")
        if cluster is None:
            self.cluster = "h100" if self.backend == "cuda" else "host"
        elif isinstance(cluster, Mapping):
            self.cluster = json.dumps(dict(cluster)).encode()
        elif (
            isinstance(cluster, str)
            and cluster.replace("-", "").isalnum()
            and not Path(cluster).is_file()
        ):
            self.cluster = cluster
        else:
            self.cluster = Path(cluster).read_bytes()
