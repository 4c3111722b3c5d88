"""Runs a PyTorch module sharded, with shardings by the names of its parameters."""

import difflib
import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree
from torch_mlir import ir

from ._array import Array, hold
from ._errors import CompileError
from ._options import Options
from ._program import Program, Tensor
from ._sharded import Call, Sharded
from ._sharding import Dims, Mesh, P, read_spec, split_by_argument, spread_specs
from ._torch_export import export, to_numpy, to_numpy_type, to_torch
from ._torch_state import keeping_attributes

_PLAIN = type(None) | bool | int | float | str | torch.dtype


@dataclass(frozen=True)
class ModulePlan:
    """The mesh, and a `P` for each tensor. What is no tensor stays as it is."""

    mesh: dict[str, int]
    parameter_specs: dict[str, P]
    in_specs: tuple[Any, ...]
    keyword_specs: dict[str, Any]
    out_specs: Any


@dataclass(frozen=True)
class _Weight:
    """A parameter or a buffer. One that is tied has several names."""

    names: tuple[str, ...]
    value: Any


def _list_weights(module: Any) -> list[_Weight]:
    found: dict[int, _Weight] = {}
    for named in module.named_parameters, module.named_buffers:
        for name, value in named(remove_duplicate=False):
            earlier = found.get(id(value), _Weight((), value))
            found[id(value)] = _Weight((*earlier.names, name), value)
    return list(found.values())


def _pin_weights(
    weights: Sequence[_Weight], shardings: Mapping[str, Any], mesh: Mesh
) -> list[Dims | None]:
    owners = {name: index for index, weight in enumerate(weights) for name in weight.names}
    pins: dict[int, tuple[str, Dims | None]] = {}
    for pattern, spec in shardings.items():
        names = [pattern] if pattern in owners else fnmatch.filter(owners, pattern)
        if not names:
            near = difflib.get_close_matches(pattern, owners, cutoff=0)
            raise ValueError(f"no parameter or buffer matches {pattern!r}; the nearest are {near}")
        for name in names:
            pin = read_spec(spec, mesh, name, weights[owners[name]].value.ndim)
            earlier, its_pin = pins.setdefault(owners[name], (pattern, pin))
            if its_pin != pin:
                raise ValueError(f"{earlier!r} and {pattern!r} give {name} different shardings")
    return [pins[index][1] if index in pins else None for index in range(len(weights))]


class _Nest:
    """A pytree without its tensors."""

    def __init__(self, tree: Any, root: str) -> None:
        pairs, self._structure = pytree.tree_flatten_with_path(tree)
        self.paths = {
            index: tuple(map(str, path))
            for index, (path, leaf) in enumerate(pairs)
            if isinstance(leaf, torch.Tensor | Array)
        }
        self._plain = {i: leaf for i, (_, leaf) in enumerate(pairs) if i not in self.paths}
        for index, leaf in self._plain.items():
            if not isinstance(leaf, _PLAIN):
                raise TypeError(
                    f"{root}{pytree.keystr(pairs[index][0])} is a {type(leaf).__name__}; expected "
                    "a tensor, a number, a string or None"
                )
        self.key = self._structure, tuple((i, repr(leaf)) for i, leaf in self._plain.items())

    def pick(self, leaves: Sequence[Any]) -> list[Any]:
        """Of a value for each leaf, those for the tensors."""
        return [leaves[index] for index in self.paths]

    def fill(self, tensors: Sequence[Any]) -> Any:
        leaves = self._plain | dict(zip(self.paths, tensors, strict=True))
        return pytree.tree_unflatten([leaves[i] for i in range(len(leaves))], self._structure)


def _is_complex(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_complex()


def _describe_tensor(name: str, path: tuple[str, ...], value: Any, pin: Dims | None) -> Tensor:
    if _is_complex(value):
        pin = None if pin is None else (*pin, ())
        return Tensor(
            name, path, (*value.shape, 2), to_numpy_type(value.dtype.to_real(), name), pin
        )
    return Tensor(name, path, tuple(value.shape), to_numpy_type(value.dtype, name), pin)


class ShardedModule(Sharded):
    """What `jit` makes of a `torch.nn.Module`. No gradient flows through it."""

    def __init__(
        self,
        module: Any,
        options: Options,
        parameter_shardings: Mapping[str, Any],
        keep_results: bool,
    ) -> None:
        super().__init__(options)
        self._module, self._keeps_results = module, keep_results
        self._parameter_shardings = dict(parameter_shardings)
        self._placed: list[_Weight] | None = None
        # A wrong name is found now, and not at the first call.
        _pin_weights(_list_weights(module), self._parameter_shardings, options.mesh)

    def place(self) -> Self:
        """Keeps the present parameters and buffers on the ranks, until it is called again.

        Until then, each call sends them, as PyTorch does not always know when one has changed.
        """
        self._placed = [
            replace(
                weight,
                value=weight.value.clone()
                if _is_complex(weight.value)
                else hold(np.array(to_numpy(weight.value), order="C")),
            )
            for weight in _list_weights(self._module)
        ]
        return self

    def partition_specs(self, /, *args: Any, **kwargs: Any) -> ModulePlan:
        program, mesh, shardings = self._plan(args, kwargs)
        specs, count = [sharding.to_spec() for sharding in shardings], len(program.arguments)
        weights, (positional, keywords) = program.nest_arguments(specs[:count])
        return ModulePlan(mesh, weights, positional, keywords, program.nest_results(specs[count:]))

    def _describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        weights = _list_weights(self._module) if self._placed is None else self._placed
        tree = tuple(args), dict(sorted(kwargs.items()))
        nest = _Nest(tree, "(args, kwargs)")
        values = [weight.value for weight in weights] + nest.pick(pytree.tree_leaves(tree))
        key = (
            nest.key,
            tuple(weight.names for weight in weights),
            tuple(
                (_describe_tensor("a tensor", (), one, None), _is_complex(one)) for one in values
            ),
            tuple(module.training for module in self._module.modules()),
            torch.get_default_dtype(),
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        )
        return Call(key, values, lambda: self._trace(weights, tree, nest))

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

    def _trace(self, weights: Sequence[_Weight], tree: Any, nest: _Nest) -> Program:
        names = [weight.names for weight in weights]
        pins = _pin_weights(weights, self._parameter_shardings, self._options.mesh)
        arguments = [
            _describe_tensor(weight.names[0], (), weight.value, pin)
            for weight, pin in zip(weights, pins, strict=True)
        ] + self._describe_inputs(*tree)

        def nest_arguments(values: Sequence[Any]) -> tuple[dict[str, Any], Any]:
            by_name = {name: values[i] for i, tied in enumerate(names) for name in tied}
            return by_name, nest.fill(values[len(names) :])

        outputs: list[Any] = []
        given = [weight.value for weight in weights] + nest.pick(pytree.tree_leaves(tree))

        def forward(*tensors: Any) -> list[Any]:
            pairs = zip(tensors, map(_is_complex, given), strict=True)
            whole = [torch.view_as_complex(one) if is_pair else one for one, is_pair in pairs]
            by_name, (args, kwargs) = nest_arguments(whole)
            # The call leaves in this what the module has assigned.
            after = dict(by_name)
            with keeping_attributes(self._module):
                output = torch.func.functional_call(self._module, after, args, kwargs)
            if changed := [name for name in by_name if after[name] is not by_name[name]]:
                raise CompileError(
                    f"the module assigns to {changed[0]}, which would be lost; return the new value"
                )
            if any(map(_is_complex, pytree.tree_leaves(output))):
                raise CompileError("a result is complex; return torch.view_as_real of it")
            described = self._describe_tree(
                "result", output, self._options.out_shardings, "out_shardings"
            )
            outputs[:] = _Nest(output, "result"), described
            return list(outputs[0].pick(pytree.tree_leaves(output)))

        types = [(argument.shape, argument.dtype) for argument in arguments]
        module = export(forward, types, [argument.name for argument in arguments])
        return Program(ir, module, arguments, outputs[1], nest_arguments, outputs[0].fill)

    def _to_host(self, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        return to_numpy(value)

    def _hand_over(self, program: Program, results: list[Array]) -> Any:
        if self._keeps_results:
            return program.nest_results(results)
        return program.nest_results([to_torch(result._fetch()) for result in results])
