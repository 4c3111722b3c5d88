"""Writes StableHLO as text, through values that act much as NumPy's arrays do."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .dtypes import MLIR_TYPES, NUMPY_TYPES

Shape = tuple[int, ...]


class Type(NamedTuple):
    shape: Shape
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{MLIR_TYPES[self.dtype]}>"


def spell_array(values: Iterable[int]) -> str:
    items = ", ".join(map(str, values))
    return f"array<i64: {items}>" if items else "array<i64>"


def spell_padding(pairs: Sequence[tuple[int, int]]) -> str:
    return f"dense<{[list(pair) for pair in pairs]}> : tensor<{len(pairs)}x2xi64>"


def spell_struct(name: str, **fields: object) -> str:
    return f"#{name}<{', '.join(f'{key} = {value}' for key, value in fields.items())}>"


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda x, y: x.b.apply(name, *((y, x) if is_reflected else (x, y)))


class Value:
    """A tensor of the program. It never changes."""

    def __init__(self, b: "Builder", name: str, kind: Type) -> None:
        self.b, self.name, self.type = b, name, kind
        self.shape, self.dtype, self.ndim = kind.shape, kind.dtype, len(kind.shape)
        # Computes it on the host, if it depends on no argument.
        self.evaluate: Callable[[], torch.Tensor] | None = None
        # The ATen op that it came from, and the arguments of that.
        self.maker: Any = None
        self.operands: Sequence[Any] = ()

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __rshift__ = _arithmetic("shift_right_logical")

    def __invert__(self) -> "Value":
        return self.b.apply("not", self)

    def __neg__(self) -> "Value":
        return self.b.apply("negate", self)

    def _become(self, op: str, shape: Sequence[int], *more: "Value", **attrs: object) -> "Value":
        return self.b.emit(op, (self, *more), Type(tuple(shape), self.dtype), **attrs)

    def to(self, dtype: torch.dtype) -> "Value":
        return (
            self if dtype == self.dtype else self.b.emit("convert", [self], Type(self.shape, dtype))
        )

    def compare(self, direction: str, other: Any) -> "Value":
        operands = self.b.align(self, other)
        attr = f"#stablehlo<comparison_direction {direction}>"
        return self.b.emit(
            "compare", operands, Type(operands[0].shape, torch.bool), comparison_direction=attr
        )

    def select(self, yes: Any, no: Any) -> "Value":
        yes, no = self.b.align(yes, no)
        shape = np.broadcast_shapes(self.shape, yes.shape)
        return self.b.emit(
            "select", [one.expand(shape) for one in (self, yes, no)], Type(shape, yes.dtype)
        )

    def reshape(self, shape: Sequence[int]) -> "Value":
        return self if tuple(shape) == self.shape else self._become("reshape", shape)

    def expand(self, shape: Sequence[int], dims: Iterable[int] | None = None) -> "Value":
        """`dims` say where its dimensions go. By default they are the last."""
        if tuple(shape) == self.shape:
            return self
        dims = range(len(shape) - self.ndim, len(shape)) if dims is None else dims
        return self._become("broadcast_in_dim", shape, broadcast_dimensions=spell_array(dims))

    def permute(self, order: Sequence[int]) -> "Value":
        if list(order) == sorted(order):
            return self
        return self._become(
            "transpose", [self.shape[dim] for dim in order], permutation=spell_array(order)
        )

    def move(self, source: int, target: int) -> "Value":
        order = [dim for dim in range(self.ndim) if dim != source]
        order.insert(target, source)
        return self.permute(order)

    def flip(self, dims: Iterable[int]) -> "Value":
        return self._become("reverse", self.shape, dimensions=spell_array(dims))

    def slice(self, dim: int, indices: range) -> "Value":
        if len(indices) == self.shape[dim]:
            return self
        starts, limits, steps, shape = (
            [0] * self.ndim,
            [*self.shape],
            [1] * self.ndim,
            [*self.shape],
        )
        starts[dim], limits[dim] = (indices[0], indices[-1] + 1) if indices else (0, 0)
        steps[dim], shape[dim] = indices.step, len(indices)
        return self._become(
            "slice",
            shape,
            start_indices=spell_array(starts),
            limit_indices=spell_array(limits),
            strides=spell_array(steps),
        )

    def pad(self, widths: dict[int, tuple[int, int, int]], fill: Any = 0) -> "Value":
        """For some dimensions, how much goes before, after and between the elements."""
        all_widths = [widths.get(dim, (0, 0, 0)) for dim in range(self.ndim)]
        if not any(map(any, all_widths)):
            return self
        shape = [
            low + high + size + gap * max(size - 1, 0)
            for size, (low, high, gap) in zip(self.shape, all_widths, strict=True)
        ]
        lows, highs, gaps = map(spell_array, zip(*all_widths, strict=True))
        return self._become(
            "pad",
            shape,
            self.b.splat(fill, (), self.dtype),
            edge_padding_low=lows,
            edge_padding_high=highs,
            interior_padding=gaps,
        )

    def reduce(self, op: str, dims: Sequence[int], start: Any) -> "Value":
        shape = [size for dim, size in enumerate(self.shape) if dim not in dims]
        return (
            self
            if not dims
            else self._become(
                "reduce",
                shape,
                self.b.splat(start, (), self.dtype),
                regions=[self.b.combine(op, self.dtype)],
                dimensions=spell_array(sorted(dims)),
            )
        )

    def reduce_window(
        self,
        op: str,
        start: Any,
        sizes: Sequence[int],
        steps: Sequence[int],
        padding: Sequence[tuple[int, int]],
        dilations: Sequence[int] | None = None,
    ) -> "Value":
        dilations = dilations or [1] * self.ndim
        shape = [
            max((size + sum(pads) - (window - 1) * dilation - 1) // step + 1, 0)
            for size, window, step, pads, dilation in zip(
                self.shape, sizes, steps, padding, dilations, strict=True
            )
        ]
        return self._become(
            "reduce_window",
            shape,
            self.b.splat(start, (), self.dtype),
            regions=[self.b.combine(op, self.dtype)],
            window_dimensions=spell_array(sizes),
            window_strides=spell_array(steps),
            window_dilations=spell_array(dilations),
            padding=spell_padding(padding),
        )

    def take(self, indices: dict[int, "Value"]) -> "Value":
        """Looks up some dimensions. The result has those of the indices, and then the others."""
        vector = self.b.stack(list(indices.values()))
        rank, rest = (
            vector.ndim - 1,
            [size for dim, size in enumerate(self.shape) if dim not in indices],
        )
        numbers = spell_struct(
            "stablehlo.gather",
            offset_dims=[*range(rank, rank + len(rest))],
            collapsed_slice_dims=sorted(indices),
            start_index_map=[*indices],
            index_vector_dim=rank,
        )
        sizes = spell_array(1 if dim in indices else size for dim, size in enumerate(self.shape))
        return self._become(
            "gather",
            [*vector.shape[:-1], *rest],
            vector,
            dimension_numbers=numbers,
            slice_sizes=sizes,
        )

    def put(self, indices: dict[int, "Value"], updates: "Value", op: str | None = None) -> "Value":
        """Undoes `take`. With `op`, the updates are combined with what is there."""
        vector = self.b.stack(list(indices.values()))
        numbers = spell_struct(
            "stablehlo.scatter",
            update_window_dims=[*range(vector.ndim - 1, updates.ndim)],
            inserted_window_dims=sorted(indices),
            scatter_dims_to_operand_dims=[*indices],
            index_vector_dim=vector.ndim - 1,
        )
        body = (
            self.b.combine(op, self.dtype)
            if op
            else self.b.region([self.dtype] * 2, lambda _, new: [new])
        )
        return self._become(
            "scatter",
            self.shape,
            vector,
            updates,
            regions=[body],
            scatter_dimension_numbers=numbers,
        )


class Builder:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.location = "loc(unknown)"
        self._numbers = itertools.count()

    def define(self, kind: Type) -> Value:
        return Value(self, f"%v{next(self._numbers)}", kind)

    def emit_all(
        self,
        op: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        regions: Sequence[str] = (),
        **attrs: object,
    ) -> list[Value]:
        results = list(map(self.define, types))
        names, inputs = (", ".join(one.name for one in values) for values in (results, operands))
        pairs = ", ".join(f"{key} = {value}" for key, value in attrs.items())
        taken, given = (
            ", ".join(str(one.type) for one in values) for values in (operands, results)
        )
        self.lines.append(
            (f"{names} = " if results else "")
            + f'"{op if "." in op else "stablehlo." + op}"({inputs})'
            + (f" ({', '.join(regions)})" if regions else "")
            + f" {{{pairs}}} : ({taken}) -> ({given}) {self.location}"
        )
        return results

    def emit(self, op: str, operands: Sequence[Value], kind: Type, **attrs: Any) -> Value:
        return self.emit_all(op, operands, [kind], **attrs)[0]

    def region(self, dtypes: Sequence[torch.dtype], body: Callable[..., Sequence[Value]]) -> str:
        scalars = [self.define(Type((), dtype)) for dtype in dtypes]
        outer, self.lines = (
            self.lines,
            [f"{{^bb0({', '.join(f'{x.name}: {x.type}' for x in scalars)}):"],
        )
        self.emit_all("return", body(*scalars), [])
        inner, self.lines = self.lines, outer
        return "\n".join(inner) + "}"

    def combine(self, op: str, dtype: torch.dtype) -> str:
        return self.region([dtype] * 2, lambda x, y: [self.apply(op, x, y)])

    def constant(self, elements: NDArray[Any], kind: Type) -> Value:
        """One element stands for all."""
        if not math.prod(kind.shape):
            text = ""
        elif kind.dtype == torch.bool:
            text = str(elements.tolist()).lower()
        else:
            text = f'"0x{elements.tobytes().hex()}"'
        return self.emit("constant", [], kind, value=f"dense<{text}> : {kind}")

    def splat(self, number: Any, shape: Sequence[int], dtype: torch.dtype) -> Value:
        with np.errstate(over="ignore"):
            return self.constant(
                np.array(number).astype(NUMPY_TYPES[dtype]), Type(tuple(shape), dtype)
            )

    def iota(self, shape: Sequence[int], dim: int, dtype: torch.dtype = torch.int64) -> Value:
        return self.emit("iota", [], Type(tuple(shape), dtype), iota_dimension=dim)

    def fit(self, operand: Any, shape: Sequence[int], dtype: torch.dtype) -> Value:
        """A value or a number, converted and broadcast."""
        return (
            operand.to(dtype).expand(shape)
            if isinstance(operand, Value)
            else self.splat(operand, shape, dtype)
        )

    def align(self, *operands: Any) -> list[Value]:
        """Gives all the type of the first that is no number, and one shape."""
        values = [one for one in operands if isinstance(one, Value)]
        shape = np.broadcast_shapes(*(one.shape for one in values))
        return [self.fit(one, shape, values[0].dtype) for one in operands]

    def apply(self, op: str, *operands: Any) -> Value:
        aligned = self.align(*operands)
        return self.emit(op, aligned, aligned[0].type)

    def concatenate(self, parts: Sequence[Value], dim: int) -> Value:
        shape = [*parts[0].shape]
        shape[dim] = sum(part.shape[dim] for part in parts)
        kind = Type(tuple(shape), parts[0].dtype)
        return parts[0] if len(parts) == 1 else self.emit("concatenate", parts, kind, dimension=dim)

    def stack(self, parts: Sequence[Value]) -> Value:
        """Along a new last dimension."""
        parts = self.align(*parts)
        return self.concatenate([part.reshape((*part.shape, 1)) for part in parts], parts[0].ndim)

    def dot(self, lhs: Value, rhs: Value, dtype: torch.dtype) -> Value:
        """Of matrices, with any number of batch dimensions."""
        batch = [*range(lhs.ndim - 2)]
        numbers = spell_struct(
            "stablehlo.dot",
            lhs_batching_dimensions=batch,
            rhs_batching_dimensions=batch,
            lhs_contracting_dimensions=[lhs.ndim - 1],
            rhs_contracting_dimensions=[lhs.ndim - 2],
        )
        kind = Type((*lhs.shape[:-1], rhs.shape[-1]), dtype)
        return self.emit("dot_general", [lhs, rhs], kind, dot_dimension_numbers=numbers)
