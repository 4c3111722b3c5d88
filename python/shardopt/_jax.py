"""Traces a JAX function. It needs none of JAX's devices."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from keyword import iskeyword
from types import MethodType
from typing import Any

import jax
import numpy as np
from jax._src import config as jax_config
from jax.extend.mlir import ir
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from . import _jax_libraries
from ._array import Array, hold
from ._jax_arguments import Argument, Parameters
from ._jax_lowering import lower
from ._jax_meshes import (
    add_sharding,
    find_typed_spec,
    free_unsplit_program,
    trace_under_mesh,
)
from ._jax_storage import from_stored, is_complex, is_key, split_complex, to_stored
from ._options import Options
from ._program import Program, Tensor
from ._sharded import Call, Sharded
from ._sharding import Mesh, read_spec, spread_specs

# A larger constant becomes an argument, which is split and placed once and is never text.
_MOST_INLINE_ELEMENTS = 1024
# The settings under which one function traces to other values.
_SETTINGS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_random_seed_offset",
    "jax_threefry_partitionable",
)


def find_type(value: Any, takes_tracers: bool = False) -> Any:
    if isinstance(value, jax.core.Tracer) and not takes_tracers:
        raise TypeError("it is a tracer; apply JAX's transformations before shardopt.jit")
    if isinstance(value, jax.Ref):
        raise TypeError("it is a ref; let the function close over it")
    if type(value).__module__.startswith("torch"):
        raise TypeError("it is PyTorch's; put the function in a torch.nn.Module")
    described = value if isinstance(value, Array | jax.ShapeDtypeStruct) else jax.typeof(value)
    dtype = jax.dtypes.canonicalize_dtype(described.dtype, allow_extended_dtype=True)
    if isinstance(value, Array) and dtype != value.dtype:
        raise TypeError(f"it is {value.dtype}, which needs jax_enable_x64")
    return jax.ShapeDtypeStruct(described.shape, dtype, weak_type=described.weak_type)


def _register_array() -> None:
    """Lets `jax.numpy` and `jax.jit` take an `Array`, as they take a NumPy array."""
    # JAX has no public way. If this one goes, its error says to convert the array first.
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import core, dtypes

        dtypes.register_canonicalize_value_handler(
            Array, lambda array: dtypes.canonicalize_value(array.numpy())
        )
        core.pytype_aval_mappings[Array] = lambda array: jax.typeof(
            np.broadcast_to(np.zeros((), array.dtype), array.shape)
        )


_register_array()


def _describe_leaves(
    argument: Argument, takes_tracers: bool
) -> tuple[list[Any], Any, tuple[Any, ...]]:
    """The leaves, the structure and the types of an argument."""
    leaves, structure = jax.tree.flatten(argument.value)
    types = []
    for index, leaf in enumerate(leaves):
        try:
            types.append(find_type(leaf, takes_tracers))
        except TypeError as error:
            path = jax.tree_util.keystr(jax.tree.leaves_with_path(argument.value)[index][0])
            raise TypeError(
                f"{argument.name}{path} must be an array, a number or static: {error}"
            ) from None
    return leaves, structure, tuple(types)


def _describe_tensor(
    root: str, path: Iterable[Any], kind: Any, spec: Any, mesh: Mesh, is_donated: bool = False
) -> Tensor:
    keys = tuple(map(str, path))
    name = root + "".join(keys)
    if kind.dtype == jax.dtypes.float0:
        raise TypeError(f"{name} is the gradient of an integer, which has no value; leave it out")
    pin = read_spec(spec, mesh, name, kind.ndim)
    stored = jax.eval_shape(to_stored, kind) if is_key(kind) or is_complex(kind) else kind
    if pin is not None:
        pin += ((),) * (stored.ndim - kind.ndim)
    return Tensor(name, keys, stored.shape, stored.dtype, pin, is_donated, kind.weak_type)


def _describe_constant(name: str, value: Any) -> Tensor:
    return _describe_tensor(name, (), jax.ShapeDtypeStruct(value.shape, value.dtype), None, ())


def _lists_positions(value: Any) -> bool:
    """JAX's sliding windows have such lists, from which the compiler tells their bands."""
    is_list = value.ndim == 1 and value.dtype.kind == "i"
    return is_list and np.array_equal(value, np.arange(value.size))


def _lift_constants(
    traced: Any, closed: Any, types: Sequence[Any], copies: bool
) -> tuple[Any, list[Any]]:
    """Makes the refs and large arrays that a function closes over its last arguments.

    The values that the refs end with become its last results. Unless it `copies` the arrays
    for the ranks, it takes the tracers of an enclosing `jax.jit` too.
    """
    lifted: dict[int, Any] = {}
    positions = []
    for index, (constant, name) in enumerate(
        zip(closed.consts, closed.jaxpr.constvars, strict=True)
    ):
        if isinstance(constant, jax.Ref) or isinstance(constant, jax.core.Tracer) and not copies:
            lifted[index] = constant
        elif np.size(constant) > _MOST_INLINE_ELEMENTS and not is_key(constant):
            if _lists_positions(constant):
                positions.append(index)
            else:
                lifted[index] = hold(np.array(constant, name.aval.dtype)) if copies else constant
    if not lifted and not positions:
        return traced, []

    def main(*values: Any) -> Any:
        constants, refs = list(closed.consts), []
        for index in positions:
            kind = closed.jaxpr.constvars[index].aval
            constants[index] = jax.lax.iota(kind.dtype, kind.size)
        for index, value in zip(lifted, values[len(types) :], strict=True):
            if isinstance(lifted[index], jax.Ref):
                refs.append(value := jax.new_ref(value))
            constants[index] = value
        results = jax.core.eval_jaxpr(closed.jaxpr, constants, *values[: len(types)])
        return results, [ref[...] for ref in refs]

    more = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in lifted.values()]
    return jax.jit(main, keep_unused=True).trace(*types, *more), list(lifted.values())


def _embed_constants() -> Any:
    """Keeps later releases of JAX from passing constants as hidden arguments, in this thread."""
    setting = getattr(jax_config, "embedded_constants_max_bytes", None)
    return contextlib.nullcontext() if setting is None else setting(-1)


def list_refs(constants: Iterable[Any]) -> list[Any]:
    return [constant for constant in constants if isinstance(constant, jax.Ref)]


def _bind_static(function: Callable[..., Any], arguments: Sequence[Argument]) -> Any:
    """The function of the other arguments alone, all by position."""
    fixed = [(one.keyword, one.is_static, one.is_static and one.value) for one in arguments]

    def main(*trees: Any) -> Any:
        traced = iter(trees)
        pairs = [(name, value if is_static else next(traced)) for name, is_static, value in fixed]
        positional = [value for name, value in pairs if name is None]
        return function(*positional, **{name: value for name, value in pairs if name is not None})

    # JAX's errors about tracing then name the user's function and parameters.
    names = [one.name for one in arguments if not one.is_static]
    if all(name.isidentifier() and not iskeyword(name) for name in names):
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        vars(main)["__signature__"] = inspect.Signature(parameters)
    return functools.update_wrapper(main, function, updated=())


@dataclass(frozen=True, kw_only=True)
class JaxProgram(Program):
    # The user's function, and what `module` is from.
    traced: Any
    lowered: Any


@dataclass(frozen=True)
class FunctionPlan:
    """The mesh, and pytrees of `PartitionSpec`s. Static arguments have none."""

    mesh: dict[str, int]
    in_specs: tuple[Any, ...]
    keyword_specs: dict[str, Any]
    out_specs: Any
    # The positional and result specs, less the axes that do not divide a size.
    _even_specs: tuple[Any, Any] = field(repr=False)

    def jit_options(self, devices: Sequence[Any] | None = None) -> dict[str, Any]:
        """The keywords with which `jax.jit` takes and returns the shardings of this plan."""
        warnings.warn(
            "jit_options() gives XLA only the shardings of the arguments and results, and its plan "
            'for the rest may need far more memory and traffic; use shardopt.jit(backend="xla")',
            stacklevel=2,
        )
        mesh = jax.make_mesh(
            tuple(self.mesh.values()),
            tuple(self.mesh),
            axis_types=(AxisType.Auto,) * len(self.mesh),
            devices=devices,
        )
        inputs, outputs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), self._even_specs)
        return {"in_shardings": inputs, "out_shardings": outputs}


class ShardedFunction(Sharded):
    """What `jit` makes of a JAX function. Its results are `Array`s."""

    def __init__(
        self, function: Callable[..., Any], options: Options, parameters: Parameters
    ) -> None:
        super().__init__(options)
        functools.update_wrapper(self, function, updated=())
        self._function, self._parameters = function, parameters

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def partition_specs(self, /, *args: Any, **kwargs: Any) -> FunctionPlan:
        program, mesh, shardings = self._plan(args, kwargs)
        tensors, count = [*program.arguments, *program.results], len(program.arguments)
        pairs = list(zip(shardings, tensors, strict=True))
        exact = [PartitionSpec(*sharding.to_spec()) for sharding, _ in pairs]
        even = [PartitionSpec(*sharding.to_spec(tensor.shape)) for sharding, tensor in pairs]
        positional, keywords = program.nest_arguments(exact[:count])
        return FunctionPlan(
            mesh,
            positional,
            keywords,
            program.nest_results(exact[count:]),
            (program.nest_arguments(even[:count])[0], program.nest_results(even[count:])),
        )

    def _describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        arguments = self._parameters.bind(args, kwargs)
        key: list[Any] = [getattr(jax.config, name) for name in _SETTINGS]
        values: list[Any] = []
        types: list[Any] = []
        for argument in arguments:
            if argument.is_static:
                # 1, 1.0 and True are equal, but trace differently.
                key.append((argument.keyword, type(argument.value), argument.value))
                continue
            leaves, structure, own_types = _describe_leaves(
                argument, self._options.backend == "xla"
            )
            specs = tuple(find_typed_spec(leaf, self._options) for leaf in leaves)
            key.append((argument.keyword, structure, own_types, specs))
            values += leaves
            types += own_types
        return Call(tuple(key), values, lambda: self._trace(arguments, types))

    def _trace(self, arguments: Sequence[Argument], types: Sequence[Any]) -> Program:
        mesh = self._options.mesh
        dynamic = [argument for argument in arguments if not argument.is_static]
        prefixes = self._parameters.spread(self._options.in_shardings, arguments)
        tensors: list[Tensor] = []
        for argument, prefix in zip(dynamic, prefixes, strict=True):
            what = f"the entry of in_shardings for {argument.name}"
            specs = spread_specs(jax.tree_util, prefix, argument.value, what)
            leaves = jax.tree.leaves_with_path(argument.value)
            for (path, leaf), given in zip(leaves, specs, strict=True):
                kind = types[len(tensors)]
                spec = find_typed_spec(leaf, self._options) if given is None else given
                tensors.append(
                    _describe_tensor(argument.name, path, kind, spec, mesh, argument.is_donated)
                )

        # The program outlives this call, so what it closes over holds no argument's value.
        structure = jax.tree.structure([argument.value for argument in dynamic])
        keywords = [argument.keyword for argument in dynamic]

        def nest_arguments(leaves: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            pairs = list(zip(keywords, structure.unflatten(leaves[: len(types)]), strict=True))
            positional = tuple(value for keyword, value in pairs if keyword is None)
            return positional, {keyword: value for keyword, value in pairs if keyword is not None}

        def trace() -> tuple[Any, Any, list[Any]]:
            typed = [add_sharding(kind, one.pin) for kind, one in zip(types, tensors, strict=True)]
            main = jax.jit(_bind_static(self._function, arguments), keep_unused=True)
            traced = main.trace(*structure.unflatten(typed))
            closed = traced.jaxpr
            # `jax.jit` hides the tracers that a function closes over among its arguments.
            if len(closed.in_avals) != len(typed):
                closed = jax.make_jaxpr(main)(*structure.unflatten(typed))
            lifted, constants = _lift_constants(
                traced, closed, typed, self._options.backend != "xla"
            )
            lowered = self._lower(lifted)
            if jax.sharding.get_abstract_mesh().explicit_axes:
                free_unsplit_program(lowered.compiler_ir())
            return lowered, traced, constants

        with _embed_constants():
            lowered, traced, constants = trace_under_mesh(self._options, trace)
        outputs = traced.out_info
        for index, constant in enumerate(constants):
            tensors.append(_describe_constant(f"constant{index}", constant))

        specs = spread_specs(jax.tree_util, self._options.out_shardings, outputs, "out_shardings")
        results = [
            _describe_tensor("result", path, kind, spec, mesh)
            for (path, kind), spec in zip(jax.tree.leaves_with_path(outputs), specs, strict=True)
        ]
        for index, ref in enumerate(list_refs(constants)):
            results.append(_describe_constant(f"ref{index}", ref))
        kinds, nesting = jax.tree.flatten(outputs)

        def nest_results(leaves: Sequence[Any]) -> Any:
            # JAX takes no key that it did not make, and an `Array` holds no complex numbers.
            return nesting.unflatten(
                from_stored(leaf.numpy(), kind)
                if isinstance(leaf, Array) and (is_key(kind) or is_complex(kind))
                else leaf
                for leaf, kind in zip(leaves[: len(kinds)], kinds, strict=True)
            )

        return JaxProgram(
            ir,
            lowered.compiler_ir(),
            tensors,
            results,
            nest_arguments,
            nest_results,
            constants,
            traced=traced,
            lowered=lowered,
        )

    def _lower(self, traced: Any) -> Any:
        # For a CPU, JAX spells out what other platforms have kernels for.
        return lower(split_complex(traced), "cpu")

    def _to_host(self, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        if isinstance(value, jax.ShapeDtypeStruct):
            raise TypeError("a call needs values; only report and partition_specs take shapes")
        if isinstance(value, jax.Ref):
            value = value[...]
        if isinstance(value, jax.Array) and is_key(value):
            value = jax.random.key_data(value)
        if np.iscomplexobj(value):
            value = np.stack([np.real(value), np.imag(value)], -1)
        return np.asarray(value, dtype)

    def _hand_over(self, program: Program, results: list[Array]) -> Any:
        _jax_libraries.register()
        for result in results:
            result._acts_as_jax = True
        for ref, result in zip(list_refs(program.constants)[::-1], results[::-1], strict=False):
            ref[...] = from_stored(result.numpy(), ref)
        return program.nest_results(results)


def place(tree: Any) -> Any:
    _jax_libraries.register()

    def place_leaf(value: Any) -> Any:
        kind = find_type(value)
        if isinstance(value, Array) or is_key(kind):
            return value
        return hold(np.array(value, kind.dtype, order="C"), kind.weak_type, acts_as_jax=True)

    return jax.tree.map(place_leaf, tree)
