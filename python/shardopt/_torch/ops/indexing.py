"""Ops that read or write at computed indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..hlo import Type, Value
from .elementwise import floor_divide
from .registry import Context, DependsOnData, as_vector, aten, get_extreme, lowers, wrap_dim

_COMBINERS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _read_indices(x: Value, given: Sequence[Value | None]) -> tuple[dict[int, Value], list[int]]:
    """The indices by dimension, and the order that takes the result of `take` to PyTorch's."""
    entries: list[Value | None] = []
    for index in given:
        if index is None or not _is_mask(index):
            entries.append(index)
        elif index.evaluate is None:
            raise DependsOnData
        else:
            columns = index.evaluate().nonzero().numpy().T
            entries += [x.b.constant(column, Type(column.shape, torch.int64)) for column in columns]
    indices = {
        dim: index.compare("LT", 0).select(index + x.shape[dim], index).to(torch.int64)
        for dim, index in enumerate(entries)
        if index is not None
    }
    rank, first = max(index.ndim for index in indices.values()), min(indices)
    # Indices that are side by side leave their dimensions in that place.
    before = first if max(indices) - first == len(indices) - 1 else 0
    return indices, [
        *range(rank, rank + before),
        *range(rank),
        *range(rank + before, rank + x.ndim - len(indices)),
    ]


@lowers(aten.index.Tensor, aten._unsafe_index)
def _index(_: Context, x: Value, given: Sequence[Value | None]) -> Value:
    indices, order = _read_indices(x, given)
    return x.take(indices).permute(order)


@lowers(aten.index_put, aten._unsafe_index_put, aten._index_put_impl)
def _put(
    c: Context,
    x: Value,
    given: Sequence[Any],
    new: Value,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Value:
    *skipped, last = given
    if (
        _is_mask(last)
        and not any(skipped)
        and new.ndim <= x.ndim - len(skipped) - last.ndim + 1
        and math.prod(new.shape) == 1
    ):
        mask: Value = last.to(torch.bool).expand(
            x.shape, range(len(skipped), len(skipped) + last.ndim)
        )
        new = c.fit(new.reshape(()))
        return mask.select(x + new if accumulate else new, x)
    indices, order = _read_indices(x, given)
    shape = [*np.broadcast_shapes(*(index.shape for index in indices.values()))]
    shape += [size for dim, size in enumerate(x.shape) if dim not in indices]
    new = c.b.fit(
        new.reshape(new.shape[max(new.ndim - len(shape), 0) :]),
        [shape[dim] for dim in order],
        x.dtype,
    )
    return x.put(indices, new.permute(np.argsort(order).tolist()), "add" if accumulate else None)


@lowers(aten.embedding)
def _embed(_: Context, table: Value, indices: Value, *args: Any) -> Value:
    return table.take({0: indices})


@lowers(aten.embedding_dense_backward)
def _add_rows(
    c: Context, rows: Value, indices: Value, _: int, padding: int, scales_by_count: bool
) -> Value:
    if scales_by_count:
        raise NotImplementedError
    if padding >= 0:
        rows = (
            indices.compare("EQ", padding).expand(rows.shape, range(indices.ndim)).select(0, rows)
        )
    return c.fit(0).put({0: indices}, rows, "add")


@lowers(aten.index_select)
def _select(_: Context, x: Value, dim: int, index: Value) -> Value:
    dim = wrap_dim(x, dim)
    return as_vector(x).take({dim: as_vector(index)}).move(0, dim)


def _along(dim: int, index: Value) -> dict[int, Value]:
    """The compiler makes batch dimensions of the others."""
    return {
        i: index.to(torch.int64) if i == dim else index.b.iota(index.shape, i)
        for i in range(index.ndim)
    }


@lowers(aten.gather)
def _gather(_: Context, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return as_vector(x).take(_along(wrap_dim(x, dim), as_vector(index)))


@lowers(aten.scatter)
def _scatter(
    c: Context, x: Value, dim: int, index: Value, source: Any, reduce: str | None = None
) -> Value:
    if not math.prod(index.shape):
        return x
    index = as_vector(index)
    if isinstance(source, Value):
        source = as_vector(source)
        for i, size in enumerate(index.shape):
            source = source.slice(i, range(size))
    updates = c.b.fit(source, index.shape, x.dtype)
    op = _COMBINERS[reduce] if reduce else None
    return as_vector(x).put(_along(wrap_dim(x, dim), index), updates, op).reshape(x.shape)


@lowers(aten.scatter_add)
def _scatter_add(c: Context, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter(c, x, dim, index, source, "add")


@lowers(aten.scatter_reduce)
def _scatter_reduce(
    c: Context,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str,
    include_self: bool = True,
) -> Value:
    if not include_self:
        neutral = (
            get_extreme(x.dtype, reduce == "amin")
            if reduce in ("amax", "amin")
            else reduce == "prod"
        )
        x = _scatter(c, x, dim, index, neutral)
    total = _scatter(c, x, dim, index, source, reduce)
    if reduce != "mean":
        return total
    count = c.b.apply("maximum", _scatter(c, c.fit(include_self), dim, index, 1, "add"), 1)
    return total / count if x.dtype.is_floating_point else floor_divide(c, total, count)


@lowers(aten.histc)
def _histogram(c: Context, x: Value, bins: int = 100, min: Any = 0, max: Any = 0) -> Value:
    if not math.prod(x.shape):
        return c.fit(0)
    is_bounded = min != max
    if not is_bounded:
        min, max = (
            x.reduce("minimum", range(x.ndim), torch.inf),
            x.reduce("maximum", range(x.ndim), -torch.inf),
        )
        margin = min.compare("EQ", max)
        min, max = min - margin, max + margin
    given = x.operands[0] if x.maker is aten._to_copy.default else x
    if is_bounded and (min, max) == (0, bins - 1) and not given.dtype.is_floating_point:
        # Each number has its own bin. Mixtures of experts count their tokens so.
        indices = given.to(torch.int64)
    else:
        indices = c.b.apply("minimum", ((x - min) * bins / (max - min)).to(torch.int64), bins - 1)
        indices = (x.compare("GE", min) & x.compare("LE", max)).select(indices, -1)
    return c.b.splat(0, c.shape, torch.int32).put(
        {0: indices}, c.b.splat(1, x.shape, torch.int32), "add"
    )
