"""Ops that combine or order the elements along dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..hlo import Type, Value, spell_array
from .registry import (
    Context,
    as_vector,
    aten,
    get_extreme,
    get_wide_type,
    lower_family,
    lowers,
    wrap_dim,
)

Dims = int | Sequence[int] | None


def _read_dims(x: Value, dim: Dims) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return [wrap_dim(x, one) for one in dims] if x.ndim else []


def _get_neutral(op: str, dtype: torch.dtype) -> Any:
    return (
        get_extreme(dtype, op == "minimum")
        if op in ("maximum", "minimum")
        else op in ("multiply", "and")
    )


def _reduce(op: str, c: Context, x: Value, dim: Dims = None, *args: Any, **options: Any) -> Value:
    is_logical = op in ("and", "or")
    x = x.to(torch.bool if is_logical else c.dtype)
    # To `any` and `all`, an empty list means no dimension, and to the others, each.
    dims = [] if is_logical and dim == [] else _read_dims(x, dim)
    return x.reduce(op, dims, _get_neutral(op, x.dtype))


def _scan(op: str, c: Context, x: Value, dim: int, **options: Any) -> Value:
    dim, x = wrap_dim(x, dim), as_vector(x.to(c.dtype))
    sizes = [size if i == dim else 1 for i, size in enumerate(x.shape)]
    return x.reduce_window(
        op, _get_neutral(op, x.dtype), sizes, [1] * x.ndim, [(size - 1, 0) for size in sizes]
    )


def find_extreme(direction: str, x: Value, dim: int) -> list[Value]:
    """The greatest or least elements along `dim`, and where each first is. NaN beats all."""

    def pick(a: Value, i: Value, b: Value, j: Value) -> list[Value]:
        is_better = a.compare(direction, b) | a.compare("NE", a)
        is_first = is_better | (a.compare("EQ", b) & i.compare("LT", j))
        return [is_better.select(a, b), is_first.select(i, j)]

    b, dtypes = x.b, [x.dtype, torch.int64]
    starts = [
        b.splat(get_extreme(x.dtype, direction == "LT"), (), x.dtype),
        b.splat(0, (), torch.int64),
    ]
    shape = x.shape[:dim] + x.shape[dim + 1 :]
    return b.emit_all(
        "reduce",
        [x, b.iota(x.shape, dim), *starts],
        [Type(shape, one) for one in dtypes],
        [b.region(dtypes * 2, pick)],
        dimensions=spell_array([dim]),
    )


def _find(
    direction: str, c: Context, x: Value, dim: int | None = None, keepdim: bool = False
) -> list[Value]:
    x = x.reshape([math.prod(x.shape)]) if dim is None else as_vector(x)
    return find_extreme(direction, x, wrap_dim(x, dim or 0))[-len(c.types) :]


lower_family(_reduce, {"sum": "add", "prod": "multiply", "any": "or", "all": "and"})
lower_family(_reduce, dict.fromkeys([aten.amax, aten.max.default], "maximum"))
lower_family(_reduce, dict.fromkeys([aten.amin, aten.min.default], "minimum"))
lower_family(_scan, {"cumsum": "add", "cumprod": "multiply"})
lower_family(_find, {"argmax": "GT", "argmin": "LT", aten.max.dim: "GT", aten.min.dim: "LT"})


@lowers(aten.mean)
def _mean(c: Context, x: Value, dim: Dims = None, *args: Any, **options: Any) -> Value:
    dims = _read_dims(x, dim)
    return x.to(get_wide_type(c.dtype)).reduce("add", dims, 0) / math.prod(
        x.shape[one] for one in dims
    )


@lowers(aten.var.correction, aten.var_mean.correction)
def _variance(
    c: Context, x: Value, dim: Dims = None, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    if x.dtype.is_complex:
        raise NotImplementedError
    dims, mean = _read_dims(x, dim), _mean(c, x, dim)
    offset = x.to(mean.dtype) - mean.expand(x.shape, (i for i in range(x.ndim) if i not in dims))
    count = math.prod(x.shape[one] for one in dims) - (1 if correction is None else correction)
    return [(offset * offset).reduce("add", dims, 0) / max(count, 0), mean][: len(c.types)]


@lowers(aten.sort)
def _sort(
    c: Context, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Value]:
    def is_before(a: Value, b: Value, *_: Value) -> list[Value]:
        a, b = (b, a) if descending else (a, b)
        is_less = a.compare("LT", b)
        return [
            is_less | (a.compare("EQ", a) & b.compare("NE", b))
            if x.dtype.is_floating_point
            else is_less
        ]

    dim, x = wrap_dim(x, dim), as_vector(x)
    order = c.b.iota(x.shape, dim)
    body = c.b.region([x.dtype, x.dtype, torch.int64, torch.int64], is_before)
    return c.b.emit_all(
        "sort", [x, order], [x.type, order.type], [body], dimension=dim, is_stable="true"
    )


@lowers(aten.topk)
def _top(
    c: Context, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    return [one.slice(wrap_dim(x, dim), range(k)) for one in _sort(c, x, dim, largest)]
