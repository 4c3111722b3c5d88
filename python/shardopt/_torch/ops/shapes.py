"""Ops that make tensors, view them, or move their elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..hlo import Type, Value
from .registry import VIEWS, Context, View, aten, lowers, wrap_dim


def _get_order(x: Value, dims: Sequence[int]) -> list[int]:
    return [wrap_dim(x, dim) for dim in dims]


def _transpose(x: Value, first: int = 0, second: int = -1) -> Value:
    first, second = _get_order(x, [first, second])
    return x.permute([{first: second, second: first}.get(dim, dim) for dim in range(x.ndim)])


def _get_range(
    x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> tuple[int, range]:
    return wrap_dim(x, dim), range(x.shape[dim])[start:end:step]


def _get_row(x: Value, dim: int, index: int) -> tuple[int, range]:
    return _get_range(x, dim, index, index + 1 or None)


def _spread(part: Value, size: int, dim: int, indices: range) -> Value:
    """Puts `part` at `indices`, among zeros."""
    low, end = (indices[0], indices[-1] + 1) if indices else (0, 0)
    return part.pad({dim: (low, size - end, indices.step - 1)})


def _replace(x: Value, part: Value, dim: int, indices: range) -> Value:
    size, part = (
        x.shape[dim],
        part.reshape([*x.shape[:dim], len(indices), *x.shape[dim + 1 :]]).to(x.dtype),
    )
    if indices.step > 1 or not indices:
        is_new = _spread(x.b.splat(1, [len(indices)], x.dtype), size, 0, indices).compare("NE", 0)
        return is_new.expand(x.shape, [dim]).select(_spread(part, size, dim, indices), x)
    parts = x.slice(dim, range(indices[0])), part, x.slice(dim, range(indices[-1] + 1, size))
    return x.b.concatenate([one for one in parts if one.shape[dim]], dim)


def _get_parts(z: Value) -> list[Value]:
    return [z.b.emit(op, [z], Type(z.shape, z.dtype.to_real())) for op in ("real", "imag")]


def _join_parts(pairs: Value) -> Value:
    parts = [pairs.slice(pairs.ndim - 1, range(i, i + 1)).reshape(pairs.shape[:-1]) for i in (0, 1)]
    return pairs.b.emit("complex", parts, Type(pairs.shape[:-1], pairs.dtype.to_complex()))


def _conjugate(z: Value) -> Value:
    real, imaginary = _get_parts(z)
    return z.b.emit("complex", [real, -imaginary], z.type)


def _bitcast(x: Value, kind: Type) -> Value:
    wider, narrower = (
        kind.dtype.itemsize // x.dtype.itemsize,
        x.dtype.itemsize // kind.dtype.itemsize,
    )
    x = x.reshape((*kind.shape, wider)) if wider > 1 else x
    shape = (*x.shape, narrower) if narrower > 1 else kind.shape
    return x.b.emit("bitcast_convert", [x], Type(shape, kind.dtype)).reshape(kind.shape)


_RESHAPE = View(lambda c, x, *_: x.reshape(c.shape), lambda x, new, *_: new.reshape(x.shape))
_TRANSPOSE = View(
    lambda _, x, *dims: _transpose(x, *dims), lambda _, new, *dims: _transpose(new, *dims)
)
VIEWS.update(
    dict.fromkeys(
        [
            aten.alias,
            aten.detach,
            aten.lift_fresh,
            aten.squeeze,
            aten.unsqueeze,
            aten.view.default,
            aten._reshape_alias,
        ],
        _RESHAPE,
    )
    | {
        aten.t: _TRANSPOSE,
        aten.transpose: _TRANSPOSE,
        aten.permute: View(
            lambda _, x, dims: x.permute(_get_order(x, dims)),
            lambda x, new, dims: new.permute(np.argsort(_get_order(x, dims)).tolist()),
        ),
        aten.expand: View(lambda c, x, *_, **__: x.expand(c.shape), None),
        aten.slice: View(
            lambda _, x, *args: x.slice(*_get_range(x, *args)),
            lambda x, new, *args: _replace(x, new, *_get_range(x, *args)),
        ),
        aten.select: View(
            lambda c, x, *args: x.slice(*_get_row(x, *args)).reshape(c.shape),
            lambda x, new, *args: _replace(x, new, *_get_row(x, *args)),
        ),
        aten.view.dtype: View(
            lambda c, x, _: _bitcast(x, c.types[0]), lambda x, new, _: _bitcast(new, x.type)
        ),
        aten.view_as_real: View(
            lambda c, z: c.b.stack(_get_parts(z)), lambda _, new: _join_parts(new)
        ),
        aten.view_as_complex: View(
            lambda _, x: _join_parts(x), lambda x, new: x.b.stack(_get_parts(new))
        ),
        aten._conj: View(lambda _, z: _conjugate(z), lambda _, new: _conjugate(new)),
    }
)


@lowers(aten.clone, aten._to_copy, aten._unsafe_view, aten.lift_fresh_copy)
def _copy(_: Context, x: Value, *args: Any, **options: Any) -> Value:
    return x


@lowers(aten.copy, aten.fill)
def _overwrite(c: Context, _: Value, source: Any, *args: Any, **options: Any) -> Value:
    return c.fit(source)


@lowers(
    aten.empty,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
    aten.new_zeros,
    aten.zero,
    aten.zeros,
    aten.zeros_like,
    aten._efficientzerotensor,
)
def _zeros(c: Context, *args: Any, **options: Any) -> Value:
    return c.fit(0)


@lowers(aten.new_ones, aten.ones, aten.ones_like)
def _ones(c: Context, *args: Any, **options: Any) -> Value:
    return c.fit(1)


@lowers(aten.full, aten.full_like, aten.new_full, aten.scalar_tensor)
def _full(c: Context, *args: Any, **options: Any) -> Value:
    return c.fit(args[-1])


@lowers(aten.arange)
def _arange(c: Context, *bounds: Any, **options: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    steps = c.b.iota(c.shape, 0)
    if c.dtype.is_floating_point and not (isinstance(start, int) and isinstance(step, int)):
        steps = steps.to(torch.float64)
    steps = steps if step == 1 else steps * step
    return steps if start == 0 else steps + start


@lowers(aten.cat)
def _concatenate(c: Context, parts: Sequence[Value], dim: int = 0) -> Value:
    return c.b.concatenate(
        [one.to(c.dtype) for one in parts if math.prod(one.shape)], dim % len(c.shape)
    )


@lowers(aten.constant_pad_nd)
def _pad(_: Context, x: Value, widths: Sequence[int], fill: Any = 0) -> Value:
    return x.pad(
        {x.ndim - 1 - i // 2: (widths[i], widths[i + 1], 0) for i in range(0, len(widths), 2)}, fill
    )


@lowers(aten.flip)
def _flip(_: Context, x: Value, dims: Sequence[int]) -> Value:
    return x.flip(_get_order(x, dims)) if x.ndim else x


@lowers(aten.repeat)
def _repeat(_: Context, x: Value, counts: Sequence[int]) -> Value:
    x = x.reshape((1,) * (len(counts) - x.ndim) + x.shape)
    for dim, count in enumerate(counts):
        if count != 1:
            before, after = x.shape[:dim], x.shape[dim + 1 :]
            x = x.expand((*before, count, *x.shape[dim:]), (i + (i >= dim) for i in range(x.ndim)))
            x = x.reshape((*before, count * x.shape[dim + 1], *after))
    return x


@lowers(aten.slice_scatter)
def _replace_slice(_: Context, x: Value, part: Value, *args: Any) -> Value:
    return _replace(x, part, *_get_range(x, *args))


@lowers(aten.select_scatter)
def _replace_row(_: Context, x: Value, part: Value, dim: int, index: int) -> Value:
    return _replace(x, part, *_get_row(x, dim, index))


@lowers(aten.slice_backward)
def _spread_slice(
    c: Context, part: Value, _: Any, dim: int, start: int, end: int, step: int
) -> Value:
    return _spread(part, c.shape[dim], wrap_dim(part, dim), range(c.shape[dim])[start:end:step])


@lowers(aten.select_backward)
def _spread_row(c: Context, row: Value, sizes: Any, dim: int, index: int) -> Value:
    dim %= len(c.shape)
    part = row.reshape((*c.shape[:dim], 1, *c.shape[dim + 1 :]))
    return _spread_slice(c, part, sizes, dim, index, index % c.shape[dim] + 1, 1)
