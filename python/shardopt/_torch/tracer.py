"""Records the ATen ops that a function runs, after autograd and autocast, as one program."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from .._errors import CompileError
from .._program import FunctionText
from .composites import DECOMPOSITIONS
from .dtypes import MLIR_TYPES, to_numpy
from .hlo import Builder, Type, Value
from .layouts import Layouts, map_tensors
from .ops import LOWERINGS, VIEWS, Context, DependsOnData
from .ops.registry import View, aten
from .sources import Source, Sources
from .traced import Cell, Layout, Traced, ViewCell

_IGNORED = {
    aten._assert_async,
    aten._assert_scalar,
    aten._assert_tensor_metadata,
    aten.sym_constrain_range,
}
# Those whose form that does not work in place has another name than theirs without the underscore.
_FUNCTIONAL = {
    aten.bernoulli_.float: lambda x, p=0.5, **_: aten.bernoulli.p(x, p),
    aten.normal_.default: aten.normal_functional.default,
}
_SPLITS: dict[Any, Callable[..., Any]] = {
    aten.unbind: lambda x, dim=0: [x.select(dim, i) for i in range(x.shape[dim])],
    aten.split: lambda x, size, dim=0: [
        aten.slice(x, dim, start, start + size)
        for start in range(0, max(x.shape[dim], 1), max(size, 1))
    ],
    aten.split_with_sizes: lambda x, sizes, dim=0: [
        aten.slice(x, dim, end - size, end)
        for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)
    ],
}


def _find(table: dict[Any, Any], op: Any) -> Any:
    return table.get(op) or table.get(op.overloadpacket)


def _list_values(args: Any, kwargs: Any) -> list[Value]:
    found: list[Value] = []
    map_tensors(found.append, args, kwargs, Value)
    return found


def _run_eagerly(op: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = map_tensors(lambda value: value.evaluate(), args, kwargs, Value)
    # The view that was asked for may need other strides.
    return (aten.reshape if op in (aten.view.default, aten._unsafe_view.default) else op)(
        *args, **kwargs
    )


def _record_origin(results: Sequence[Value], op: Any, args: Any, kwargs: Any) -> None:
    is_known = torch.Tag.nondeterministic_seeded not in op.tags and all(
        one.evaluate for one in _list_values(args, kwargs)
    )
    evaluate = (
        functools.cache(lambda: torch.utils._pytree.tree_leaves(_run_eagerly(op, args, kwargs)))
        if is_known
        else None
    )
    for index, result in enumerate(results):
        # An op may give back its operand.
        if result.maker is None and not any(result is one for one in args):
            result.maker, result.operands = op, args
            if evaluate and not result.evaluate:
                result.evaluate = functools.partial(lambda index: evaluate()[index], index)


class Tracer(TorchDispatchMode):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._b, self._layouts, self._sources = Builder(), Layouts(), Sources(model)
        self._arguments: list[Value] = []
        # The real tensors that the function has used, which must outlive their ids.
        self._captured: dict[int, tuple[Any, Traced]] = {}
        self._decomposing: list[Any] = []
        self._source = Source(None, "")
        # Two words from which to draw random numbers. Without them, that is an error.
        self.key: Traced | None = None

    def add_argument(self, kind: Type) -> Traced:
        self._arguments.append(self._b.define(kind))
        return self._wrap(self._arguments[-1])

    def read(self, tensor: Any) -> Value:
        return self._capture(tensor).cell.get()

    def finish(self, results: Sequence[Value]) -> FunctionText:
        arguments, returned = (
            [(one.name, str(one.type)) for one in values] for values in (self._arguments, results)
        )
        return FunctionText(self._sources.spell_aliases(), arguments, self._b.lines, returned)

    def refuse(self, message: str) -> CompileError:
        return CompileError(message, [self._source.frame] if self._source.frame else [])

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._decomposing:
            self._source = self._sources.find()
            self._b.location = self._sources.locate(
                self._source, op.overloadpacket.__name__.strip("_")
            )
        with torch._C.DisableTorchFunction():
            if op is aten.lift_fresh.default:
                return self._embed(args[0])
            return self._dispatch(op, *map_tensors(self._capture, args, kwargs or {}))

    def _dispatch(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op.overloadpacket in _IGNORED or op.namespace == "profiler":
            return None if op.namespace == "aten" else op(*args, **kwargs)
        if op.namespace == "prims":
            return self._decompose(op, op.impl_aten, args, kwargs)
        if split := _find(_SPLITS, op):
            return self._decompose(op, split, args, kwargs)
        if op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return self._decompose(op, op.decompose, args, kwargs)
        if op.is_view:
            return self._view(op, args, kwargs)
        if op._schema.is_mutable and (
            op not in DECOMPOSITIONS or op.overloadpacket.__name__.endswith("_") or "out" in kwargs
        ):
            return self._mutate(op, args, kwargs)
        return self._compute(op, args, kwargs)

    def _wrap(self, value: Value, layout: Layout | None = None) -> Traced:
        layout = layout or Layout.of(torch.empty(value.shape, dtype=value.dtype, device="meta"))
        return Traced.wrap(Cell(value, layout), layout)

    def _embed(self, tensor: Any) -> Traced:
        """A constant, with the elements that `tensor` has now."""
        if tensor.is_meta or tensor.layout != torch.strided or tensor.dtype not in MLIR_TYPES:
            kind = "meta" if tensor.is_meta else f"{tensor.layout} {tensor.dtype}"
            raise self.refuse(
                f"the module uses a {kind} tensor that is no argument, parameter or buffer"
            )
        known = tensor.detach().resolve_conj().clone(memory_format=torch.contiguous_format).cpu()
        value = self._b.constant(to_numpy(known), Type(tuple(known.shape), known.dtype))
        value.evaluate = lambda: known
        return self._wrap(value)

    def _capture(self, tensor: Any) -> Traced:
        if isinstance(tensor, Traced):
            return tensor
        if id(tensor) not in self._captured:
            self._captured[id(tensor)] = tensor, self._embed(tensor)
            self._captured[id(tensor)][1].cell.is_captured = True
        return self._captured[id(tensor)][1]

    def _draw_key(self) -> tuple[Value, Value]:
        if self.key is None:
            raise self.refuse(
                "the module draws random numbers; call eval() on it, pass them as an argument, "
                "or use train_step"
            )
        # `torch.utils.checkpoint` winds this generator back, and so gets the same numbers again.
        salts = torch.randint(2**32, (2,), device="cpu").tolist()
        key = self.key.cell.get()
        first, second = (key.slice(0, range(i, i + 1)).reshape(()) + salts[i] for i in (0, 1))
        return first, second

    def _decompose(self, op: Any, function: Any, args: Any, kwargs: Any) -> Any:
        # A reference op and its primitive are each defined by the other.
        if op in self._decomposing[:-1] and op.namespace == "prims":
            raise self.refuse(f"{self._decomposing[0]} is not supported")
        self._decomposing.append(op)
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._decomposing.pop()

    def _compute(self, op: Any, args: Any, kwargs: Any) -> Any:
        values, options = map_tensors(self.read, args, kwargs)
        lowering, decomposition = _find(LOWERINGS, op), DECOMPOSITIONS.get(op)
        is_known = all(one.evaluate for one in _list_values(values, options))
        described = self._layouts.infer(op, args, kwargs) if lowering or decomposition else None
        if described is None:
            if is_known and torch.Tag.nondeterministic_seeded not in op.tags:
                return map_tensors(self._embed, [_run_eagerly(op, values, options)], {})[0][0]
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
                raise DependsOnData
            raise self.refuse(f"{op} is not supported")

        is_single = isinstance(described, Layout)
        layouts = [described] if is_single else described
        types = [one.type for one in layouts if one]
        if unknown := [dtype for _, dtype in types if dtype not in MLIR_TYPES]:
            raise self.refuse(f"{op} gives {unknown[0]}, which is not supported")
        if (results := self._lower(op, lowering, types, values, options)) is not None:
            _record_origin(results, op, values, options)
            rest = iter(results)
            traced = [one and self._wrap(next(rest), one) for one in layouts]
        else:
            made = (
                self._decompose(op, decomposition, args, kwargs)
                if decomposition
                else NotImplemented
            )
            if made is NotImplemented:
                raise self.refuse(f"{op} is not supported with these arguments")
            traced = list(map(self._copy, [made] if is_single else made, layouts))
        return traced[0] if is_single else type(described)(traced)

    def _copy(self, tensor: Any, layout: Layout | None) -> Traced | None:
        """What a decomposition gives need not have the op's strides, and may be its operand."""
        if tensor is None:
            return None
        value = self.read(tensor)
        return self._wrap(value, layout if layout and layout.type == value.type else None)

    def _lower(
        self, op: Any, lowering: Any, types: list[Type], args: Any, kwargs: Any
    ) -> list[Value] | None:
        if not any(math.prod(kind.shape) for kind in types) and not op._schema.is_mutable:
            return [self._b.splat(0, *kind) for kind in types]
        if not lowering:
            return None
        try:
            made = lowering(Context(self._b, types, self._draw_key), *args, **kwargs)
        except NotImplementedError:
            return None
        results = [made] if isinstance(made, Value) else made
        return [
            one.to(kind.dtype).reshape(kind.shape) for one, kind in zip(results, types, strict=True)
        ]

    def _view(self, op: Any, args: Any, kwargs: Any) -> Traced:
        base, rest = args[0], args[1:]
        layout = self._layouts.infer(op, args, kwargs)
        view = _find(VIEWS, op) or self._view_by_indices(op, base, rest)

        def read(value: Value) -> Value:
            result = view.read(
                Context(self._b, [layout.type], self._draw_key), value, *rest, **kwargs
            )
            if op is not aten.as_strided.default:
                _record_origin([result], op, (value, *rest), kwargs)
            return result

        def write(value: Value, new: Value) -> Value:
            if view.write:
                return view.write(value, new, *rest, **kwargs)
            if math.prod(new.shape) != math.prod(value.shape):
                raise self.refuse("the module writes into a tensor whose elements share memory")
            return new.reshape(value.shape)

        return Traced.wrap(
            ViewCell(base.cell.root if op is aten.as_strided.default else base.cell, read, write),
            layout,
        )

    def _view_by_indices(self, op: Any, base: Traced, rest: Any) -> View:
        """Any other view is a lookup, at the places that it gives when it views their numbers."""
        layout = base.cell.root.layout if op is aten.as_strided.default else base.placement
        count = math.prod(layout.type.shape)
        numbers = torch.arange(count).view(layout.type.shape)
        if op is aten.as_strided.default:
            numbers = torch.empty_strided(
                layout.type.shape, layout.strides, dtype=torch.int64
            ).copy_(numbers)
            numbers = numbers.as_strided(base.shape, base.placement.strides, base.placement.offset)
        places = {0: self._embed(op(numbers, *rest)).cell.get()}
        return View(
            lambda _, x, *args: (
                x.reshape([count]).take(places)
                if count
                else self._b.splat(0, places[0].shape, x.dtype)
            ),
            lambda x, new, *args: x.reshape([count]).put(places, new).reshape(x.shape),
        )

    def _mutate(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Runs an op that works in place, or has `out=`, as one that does not."""
        name = op.overloadpacket.__name__
        outs = [one.name for one in op._schema.arguments if one.is_out]
        plain = _FUNCTIONAL.get(op) or getattr(
            aten,
            name.removesuffix("_") if not name.startswith("__") else name.replace("__i", "__", 1),
            None,
        )
        if plain is None or not (outs or (name.endswith("_") and isinstance(args[0], Traced))):
            if op in DECOMPOSITIONS:
                return self._decompose(op, DECOMPOSITIONS[op], args, kwargs)
            raise self.refuse(f"{op} is not supported")
        targets = [kwargs[one] for one in outs] or [args[0]]
        made = self._decompose(
            op, plain, args, {key: one for key, one in kwargs.items() if key not in outs}
        )
        for target, result in zip(
            targets, [made] if isinstance(made, torch.Tensor) else made, strict=True
        ):
            if torch.Tag.inplace_view in op.tags or (outs and result.shape != target.shape):
                _adopt(target, result)
            elif target.cell.root.is_captured:
                raise self.refuse(
                    "the module changes in place a tensor that is no parameter or buffer"
                )
            else:
                target.cell.set(self._compute(aten.copy.default, (target, result), {}).cell.get())
        return targets[0] if len(targets) == 1 else tuple(targets)


def _adopt(target: Traced, source: Traced) -> None:
    """Gives `target` the shape of `source`, and makes it view the same."""
    target.cell, target.placement = source.cell, source.placement
    with torch.no_grad(), no_dispatch():
        torch._C._set_meta_in_tls_dispatch_include(True)
        try:
            aten.set_.source_Storage_storage_offset(
                target,
                source.untyped_storage(),
                source.placement.offset,
                source.shape,
                source.placement.strides,
            )
        finally:
            torch._C._set_meta_in_tls_dispatch_include(False)
