"""Runs our plan of a JAX function on XLA, on JAX's own devices."""

import functools
import hashlib
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from . import _xla_devices, _xla_partitioning
from ._array import Array
from ._compiler import Job
from ._errors import Error
from ._jax import JaxProgram, ShardedFunction, find_type, list_refs
from ._jax_arguments import Parameters
from ._jax_storage import from_stored, split_complex, to_stored
from ._options import Keywords, Options
from ._program import Tensor
from ._sharded import Call
from ._sharding import Sharding, read_spec
from ._xla_module import Module

# Locations and kernels' payloads hold paths and addresses, which differ between processes.
_LOCAL_TEXT = re.compile(r'^#loc.*\n| loc\(.*|backend_config = "[^"]*"', re.MULTILINE)


def _is_traced(values: Sequence[Any]) -> bool:
    return any(isinstance(value, jax.core.Tracer) for value in values)


def _describe_result(tensor: Tensor, sharding: NamedSharding) -> Any:
    """Its type, which has the sharding along the explicit axes alone."""
    mesh = sharding.mesh.abstract_mesh
    dims = read_spec(sharding.spec, tuple(mesh.shape.items()), tensor.name, len(tensor.shape))
    explicit = (
        tuple(axis for axis in dim or () if axis in mesh.explicit_axes) for dim in dims or ()
    )
    typed = NamedSharding(mesh, PartitionSpec(*(dim or None for dim in explicit)))
    return jax.core.ShapedArray(tensor.shape, tensor.dtype, tensor.weak_type, sharding=typed)


def _drop_storage(sharding: NamedSharding, kind: Any) -> NamedSharding:
    """JAX cannot split a key's words or a complex number's parts, which a plan may."""
    return NamedSharding(sharding.mesh, PartitionSpec(*sharding.spec[: len(kind.shape)]))


def _place(value: Any, sharding: NamedSharding) -> Any:
    """`jax.jit` refuses to move an array that is on other devices or split otherwise."""
    if isinstance(value, jax.ShapeDtypeStruct):
        raise TypeError("a call needs values; only lower, report and partition_specs take shapes")
    if isinstance(value, jax.Array) and value.sharding == sharding:
        return value
    return jax.device_put(value.numpy() if isinstance(value, Array) else value, sharding)


class _Step:
    """One plan, as a function of `jax.jit` that takes the arguments that are not static."""

    def __init__(self, job: Job, devices: Sequence[Any], name: str) -> None:
        self.job = job
        program = cast(JaxProgram, job.program)
        self._text, self.plan = job.export(_xla_devices.choose_switches(devices[0]))
        axes = self.plan[0].mesh if self.plan else job.annotations.mesh
        self._mesh = _xla_devices.make_mesh(job.options.jax_mesh, axes, devices)
        shardings = [NamedSharding(self._mesh, PartitionSpec(*one.to_spec())) for one in self.plan]
        of_results = shardings[len(program.arguments) :]
        pairs = zip(program.results, of_results, strict=True)
        module = Module(
            self._text,
            [_describe_result(tensor, sharding) for tensor, sharding in pairs],
            program.lowered,
            self._mesh.axis_names,
        )
        kinds, nesting = jax.tree.flatten(program.traced.out_info)

        def run(*trees: Any) -> Any:
            constants = [one[...] if isinstance(one, jax.Ref) else one for one in program.constants]
            values = [jax.numpy.asarray(one) for one in (*jax.tree.leaves(trees), *constants)]
            results = module(*map(to_stored, values))
            for ref, result in zip(
                list_refs(program.constants), results[len(kinds) :], strict=True
            ):
                ref[...] = from_stored(result, ref)
            return nesting.unflatten(map(from_stored, results, kinds))

        run.__name__ = name
        self.structure = program.traced.in_tree.children()[0]
        count = self.structure.num_leaves
        given = jax.tree.leaves(program.traced.args_info)
        self.in_shardings = list(map(_drop_storage, shardings[:count], given))
        donations = self.structure.unflatten(one.is_donated for one in program.arguments[:count])
        self.function = jax.jit(
            run,
            in_shardings=self.structure.unflatten(self.in_shardings),
            out_shardings=nesting.unflatten(map(_drop_storage, of_results, kinds)),
            donate_argnums=[i for i, tree in enumerate(donations) if any(jax.tree.leaves(tree))],
        )

    @functools.cached_property
    def is_agreed(self) -> bool:
        """Whether all processes have this plan. With another, a collective would never end."""
        owners = {device.process_index for device in self._mesh.devices.flat}
        if not 1 < len(owners) == jax.process_count():
            return True
        code = _LOCAL_TEXT.sub("", self._text)
        digest = np.frombuffer(hashlib.sha256(code.encode()).digest(), np.uint32)
        return bool((multihost_utils.process_allgather(digest) == digest).all())


class XlaFunction(ShardedFunction):
    """What `jit` makes of a JAX function for the back end "xla". It returns `jax.Array`s."""

    def __init__(
        self, function: Callable[..., Any], given: Keywords, parameters: Parameters
    ) -> None:
        # Asking for the devices now would come before `jax.distributed.initialize`.
        has_devices = given.get("mesh") is not None or given.get("devices") is not None
        super().__init__(
            function, Options(given if has_devices else {**given, "devices": 1}), parameters
        )
        self._given = given
        self._devices: list[Any] = []
        self._steps: dict[Hashable, _Step] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._describe(args, kwargs)
        step, values = self._find_step(call), call.values
        if not _is_traced([*values, *step.job.program.constants]):
            with jax.ensure_compile_time_eval():
                is_agreed = step.is_agreed
            if not is_agreed:
                raise Error(
                    "the processes have arrived at different plans; give all of them the same "
                    "function, shapes, cluster= and memory_budget="
                )
            values = list(map(_place, values, step.in_shardings))
        return step.function(*step.structure.unflatten(values))

    def lower(self, /, *args: Any, **kwargs: Any) -> jax.stages.Lowered:
        """It needs only shapes. The compiled function takes no static arguments or keywords."""
        call = self._describe(args, kwargs)
        step = self._find_step(call)
        kinds = [
            find_type(value, takes_tracers=True).update(sharding=sharding)
            for value, sharding in zip(call.values, step.in_shardings, strict=True)
        ]
        lowered: jax.stages.Lowered = step.function.lower(*step.structure.unflatten(kinds))
        return lowered

    def last_step(self) -> dict[str, Any]:
        raise Error("XLA counts nothing while it runs; see report(), or JAX's profiler")

    def _find_step(self, call: Call) -> _Step:
        if step := self._steps.get(call.key):
            return step
        name = getattr(self._function, "__name__", "step")
        step = _Step(self._make_job(call), self._devices, name)
        # A tracer that the function closes over ends with its trace.
        if not _is_traced(step.job.program.constants):
            self._steps[call.key] = step
        return step

    def _describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        if not self._devices:
            self._devices, self._options = _xla_devices.choose_devices(self._given)
        return super()._describe(args, kwargs)

    def _make_job(self, call: Call) -> Job:
        step = self._steps.get(call.key)
        return step.job if step else super()._make_job(call)

    def _lower(self, traced: Any) -> Any:
        platform = _xla_devices.get_platform(self._devices[0])
        return _xla_partitioning.lower(split_complex(traced), platform)

    def _find_sharding(self, value: Any) -> Sharding | None:
        """An array that is split on the mesh stays so, as under `jax.jit`."""
        mesh = self._options.mesh
        sharding = None if _is_traced([value]) else getattr(value, "sharding", None)
        if not isinstance(sharding, NamedSharding) or tuple(sharding.mesh.shape.items()) != mesh:
            return None
        rank = jax.eval_shape(to_stored, value).ndim
        dims = read_spec(sharding.spec, mesh, "an array", rank)
        return Sharding(mesh, dims) if dims and any(dims) else None
