"""What a forward pass, a training step and a decoder have in common."""

import contextlib
import functools
import traceback
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

from .._array import Array
from .._errors import CompileError, Frame
from .._options import Options
from .._program import Program, Tensor
from .._sharded import Call, Sharded
from .._sharding import Dims, P, Sharding, read_spec, split_by_argument, spread_specs
from .attributes import keeping_attributes
from .dtypes import TORCH_TYPES, to_numpy, to_numpy_type, to_torch
from .hlo import Type
from .ops import DependsOnData
from .sources import FRAMEWORKS
from .tracer import Tracer
from .weights import Weights

_PLAIN = type(None) | bool | int | float | str | torch.dtype


@dataclass(frozen=True)
class ModulePlan:
    """The mesh, and a `P` for each tensor. What is no tensor stays as it is."""

    mesh: dict[str, int]
    parameter_specs: dict[str, P]
    in_specs: tuple[Any, ...]
    keyword_specs: dict[str, Any]
    out_specs: Any
    # For each parameter and buffer, DTensor's `Shard` or `Replicate` for each axis of the mesh.
    placements: dict[str, tuple[Any, ...]]

    def device_mesh(self, device_type: str = "cpu") -> Any:
        """The mesh for DTensor. It needs a process group of as many ranks."""
        from torch.distributed.device_mesh import init_device_mesh

        return init_device_mesh(
            device_type, tuple(self.mesh.values()) or (1,), mesh_dim_names=tuple(self.mesh) or None
        )


@dataclass(frozen=True, kw_only=True)
class _TorchProgram(Program):
    # The names of the state that the last results replace.
    updates: Sequence[str]


def _to_placements(spec: P, mesh: Mapping[str, int]) -> tuple[Any, ...]:
    from torch.distributed.tensor import Replicate, Shard

    dims = {
        axis: dim
        for dim, entry in enumerate(spec)
        for axis in ([entry] if isinstance(entry, str) else entry or ())
    }
    return tuple(Shard(dims[axis]) if axis in dims else Replicate() for axis in mesh) or (
        Replicate(),
    )


@contextlib.contextmanager
def _fixing_globals() -> Iterator[None]:
    """Makes a trace the same each time, and leaves the user's generator as it was."""
    # With oneDNN, a recurrent layer is one op that has no decomposition.
    no_mkldnn = torch.backends.mkldnn.flags(
        enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None
    )
    with torch.inference_mode(False), torch.no_grad(), no_mkldnn, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor | Array)


def _is_complex(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_complex()


def _describe_tensor(name: str, path: tuple[str, ...], value: Any, pin: Dims | None) -> Tensor:
    if not _is_complex(value):
        return Tensor(name, path, tuple(value.shape), to_numpy_type(value.dtype, name), pin)
    dtype = to_numpy_type(value.dtype.to_real(), name)
    return Tensor(name, path, (*value.shape, 2), dtype, None if pin is None else (*pin, ()))


class _Nest:
    """A pytree without its tensors."""

    def __init__(self, tree: Any, root: str) -> None:
        pairs, self._structure = pytree.tree_flatten_with_path(tree)
        self.paths = {
            index: tuple(map(str, path))
            for index, (path, leaf) in enumerate(pairs)
            if _is_tensor(leaf)
        }
        self._plain = {i: leaf for i, (_, leaf) in enumerate(pairs) if i not in self.paths}
        for index, leaf in self._plain.items():
            if not isinstance(leaf, _PLAIN):
                advice = "; pass use_cache=False" * type(leaf).__name__.endswith("Cache")
                raise TypeError(
                    f"{root}{pytree.keystr(pairs[index][0])} is a {type(leaf).__name__}; expected "
                    f"a tensor, a number, a string or None{advice}"
                )
        self.key = self._structure, tuple((i, repr(leaf)) for i, leaf in self._plain.items())

    def pick(self, leaves: Sequence[Any]) -> list[Any]:
        """Of a value for each leaf, those for the tensors."""
        return [leaves[index] for index in self.paths]

    def fill(self, tensors: Sequence[Any]) -> Any:
        leaves = self._plain | dict(zip(self.paths, tensors, strict=True))
        return pytree.tree_unflatten([leaves[i] for i in range(len(leaves))], self._structure)


class _Calling(torch.nn.Module):
    """Lets `functional_call` run any function of a module."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Any) -> Any:
        return function()


class TorchSharded(Sharded):
    """Runs `_run` on a module's weights, on any other state, and on the arguments of a call."""

    _keeps_results = False

    def __init__(self, weights: Weights, options: Options) -> None:
        super().__init__(options)
        self._weights, self._module = weights, weights.module
        self._state: dict[str, Any] = {}

    @abstractmethod
    def _run(self, tracer: Tracer, state: dict[str, Any], args: Any, kwargs: Any) -> Any:
        """It may change the tensors of `state`, which the module holds meanwhile, in place."""

    def _check_change(self, name: str, is_assigned: bool) -> None:
        """Raises if the program may not update the state `name`."""

    def _list_state(self) -> dict[str, Any]:
        return self._weights.get() | self._state

    def _describe_settings(self) -> Hashable:
        """What else the program depends on."""
        return None

    def partition_specs(self, /, *args: Any, **kwargs: Any) -> ModulePlan:
        program, mesh, shardings = self._plan(args, kwargs)
        specs, count = list(map(Sharding.to_spec, shardings)), len(program.arguments)
        weights, (positional, keywords) = program.nest_arguments(specs[:count])
        placements = {name: _to_placements(spec, mesh) for name, spec in weights.items()}
        return ModulePlan(
            mesh, weights, positional, keywords, program.nest_results(specs[count:]), placements
        )

    def _describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        # What a tokenizer gives is a mapping, but no pytree.
        tree = pytree.tree_map_only(Mapping, dict, (tuple(args), dict(sorted(kwargs.items()))))
        state, nest = self._list_state(), _Nest(tree, "(args, kwargs)")
        values = [*state.values(), *nest.pick(pytree.tree_leaves(tree))]
        key = (
            nest.key,
            tuple(self._weights.list_own()[1].items()),
            tuple(state),
            tuple((tuple(one.shape), to_numpy_type(one.dtype, "a tensor")) for one in values),
            tuple(module.training for module in self._module.modules()),
            torch.get_default_dtype(),
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
            self._describe_settings(),
        )
        return Call(key, values, lambda: self._trace(state, tree, nest))

    def _describe_inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        prefixes = split_by_argument(self._options.in_shardings, len(args))
        roots = [(f"args[{i}]", *pair) for i, pair in enumerate(zip(args, prefixes, strict=True))]
        roots += [(name, value, None) for name, value in kwargs.items()]
        return [
            tensor
            for root, tree, prefix in roots
            for tensor in self._describe_tree(root, tree, prefix, "in_shardings")
        ]

    def _describe_tree(self, root: str, tree: Any, prefix: Any, option: str) -> list[Tensor]:
        nest, tensors = _Nest(tree, root), []
        specs = nest.pick(spread_specs(pytree, prefix, tree, option))
        values = nest.pick(pytree.tree_leaves(tree))
        for path, value, spec in zip(nest.paths.values(), values, specs, strict=True):
            name = root + "".join(path)
            pin = read_spec(spec, self._options.mesh, name, value.ndim)
            tensors.append(_describe_tensor(name, path, value, pin))
        return tensors

    def _trace(self, state: dict[str, Any], tree: Any, nest: _Nest) -> Program:
        # Libraries leave out their shortcuts on data when they are told of a compiler. But they
        # also
        # spell out a causal mask then, which would double the work of attention.
        with contextlib.suppress(DependsOnData):
            return self._record(state, tree, nest)
        try:
            with torch.compiler._compile_session_context():
                return self._record(state, tree, nest)
        except DependsOnData as error:
            frames = [
                Frame(frame.f_code.co_filename, line)
                for frame, line in traceback.walk_tb(error.__traceback__)
            ]
            outside = (one for one in reversed(frames) if not one.filename.startswith(FRAMEWORKS))
            raise CompileError(
                "a shape, a branch or a Python number depends on the data; use a mask, as with "
                "torch.where",
                list(outside),
            ) from None

    def _record(self, state: dict[str, Any], tree: Any, nest: _Nest) -> Program:
        pins, firsts, tracer = (
            self._weights.find_pins(),
            self._weights.list_own()[1],
            Tracer(self._module),
        )
        arguments = [
            _describe_tensor(name, (), value, pins.get(name)) for name, value in state.items()
        ]
        arguments += self._describe_inputs(*tree)
        stored = [tracer.add_argument(Type(one.shape, TORCH_TYPES[one.dtype])) for one in arguments]
        before, names = list(map(tracer.read, stored)), list(state)

        with _fixing_globals(), keeping_attributes(self._module), tracer:
            values = [*state.values(), *nest.pick(pytree.tree_leaves(tree))]
            tensors = [
                torch.view_as_complex(one) if _is_complex(value) else one
                for one, value in zip(stored, values, strict=True)
            ]
            traced = dict(zip(names, tensors, strict=False))
            # The call leaves in this what the module has assigned.
            after = {f"model.{name}": traced[first] for name, first in firsts.items()}
            run = functools.partial(self._run, tracer, traced, *nest.fill(tensors[len(names) :]))
            output = torch.func.functional_call(
                _Calling(self._module), after, run, tie_weights=False
            )
            for name, first in firsts.items():
                if after[f"model.{name}"] is not traced[first]:
                    self._check_change(name, is_assigned=True)
                    traced[first].copy_(after[f"model.{name}"])
        if any(map(_is_complex, pytree.tree_leaves(output))):
            raise CompileError("a result is complex; return torch.view_as_real of it")

        results = self._describe_tree(
            "result", output, self._options.out_shardings, "out_shardings"
        )
        outputs, count = _Nest(output, "result"), len(results)
        returned = list(map(tracer.read, outputs.pick(pytree.tree_leaves(output))))
        changed = [i for i, one in enumerate(stored) if tracer.read(one) is not before[i]]
        for i in changed:
            if i >= len(names):
                raise CompileError(
                    f"the module changes {arguments[i].name} in place, which would be lost; "
                    "return the new value"
                )
            self._check_change(names[i], is_assigned=False)
            arguments[i] = replace(arguments[i], path=("state", names[i]), is_donated=True)
            results.append(arguments[i])
            returned.append(tracer.read(stored[i]))

        def nest_arguments(leaves: Sequence[Any]) -> tuple[dict[str, Any], Any]:
            by_name = dict(zip(names, leaves, strict=False))
            return {name: by_name[first] for name, first in firsts.items()}, nest.fill(
                leaves[len(names) :]
            )

        return _TorchProgram(
            None,
            tracer.finish(returned),
            arguments,
            results,
            nest_arguments,
            lambda leaves: outputs.fill(leaves[:count]),
            updates=[names[i] for i in changed],
        )

    def _to_host(self, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        return to_numpy(torch.view_as_real(value.resolve_conj()) if value.is_complex() else value)

    def _hand_over(self, program: Program, results: list[Array]) -> Any:
        assert isinstance(program, _TorchProgram)
        count = len(results) - len(program.updates)
        self._keep(dict(zip(program.updates, results[count:], strict=True)))
        return program.nest_results(
            [one if self._keeps_results else to_torch(one._fetch()) for one in results[:count]]
        )

    def _keep(self, updates: dict[str, Array]) -> None:
        for name, array in updates.items():
            (self._state if name in self._state else self._weights.held)[name] = array
