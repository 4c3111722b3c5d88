"""Functions and ops in terms of others, where PyTorch has no decomposition of its own."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from .ops.registry import aten


def _embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: Any = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    rows = torch.nn.functional.embedding(
        input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq
    )
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[..., None]
    counts = torch.ones_like(input[..., None], dtype=rows.dtype)
    if padding_idx is not None:
        counts = (input[..., None] != padding_idx % len(weight)).to(rows.dtype)
        rows = rows.masked_fill(counts == 0, -torch.inf if mode == "max" else 0)

    if input.ndim == 2:
        total, counts = (
            rows.max(1).values if mode == "max" and rows.shape[1] else rows.sum(1),
            counts.sum(1),
        )
    else:
        # What lies past the last offset goes into one bag more.
        starts = input.new_zeros(len(input) + 1).index_add(
            0, offsets, torch.ones_like(offsets, dtype=input.dtype)
        )
        bags = (starts[:-1].cumsum(0) - 1)[:, None]
        total, counts = (
            part.new_zeros(len(offsets), part.shape[1]).scatter_reduce(
                0, bags.expand_as(part), part, how, include_self=how == "sum"
            )[: len(offsets) - include_last_offset]
            for part, how in ((rows, "amax" if mode == "max" else "sum"), (counts, "sum"))
        )
    return (
        total / counts.clamp(min=1)
        if mode == "mean"
        else total.masked_fill(counts == 0, 0)
        if mode == "max"
        else total
    )


def _spread_averages(gradient: Any, x: Any) -> Any:
    for dim in -2, -1:
        size, count = x.shape[dim], gradient.shape[dim]
        windows, places = torch.arange(count)[:, None], torch.arange(size)
        inside = (places >= windows * size // count) & (places * count < (windows + 1) * size)
        gradient = (gradient.movedim(dim, -1) @ (inside / inside.sum(1, True)).to(x.dtype)).movedim(
            -1, dim
        )
    return gradient


def _fold_edges(gradient: Any, x: Any, widths: Any) -> Any:
    for dim, before in zip(range(-1, -x.ndim - 1, -1), widths[::2], strict=False):
        shape = [*gradient.shape]
        places, shape[dim] = (
            (torch.arange(shape[dim]) - before).clamp(0, x.shape[dim] - 1),
            x.shape[dim],
        )
        gradient = gradient.new_zeros(shape).index_add(dim, places, gradient)
    return gradient


def _solve_triangular(
    a: Any, b: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    """By substitution, a half at a time."""
    solve = functools.partial(_solve_triangular, upper=False, unitriangular=unitriangular)
    if not left:
        return solve(a.mT, b.mT, upper=not upper).mT
    if upper:
        return solve(a.flip(-2, -1), b.flip(-2)).flip(-2)
    if (half := a.shape[-1] // 2) == 0:
        return b / (torch.ones_like(a) if unitriangular else a)
    first = solve(a[..., :half, :half], b[..., :half, :])
    return torch.cat(
        [first, solve(a[..., half:, half:], b[..., half:, :] - a[..., half:, :half] @ first)], -2
    )


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **decomposition_table,
    aten._adaptive_avg_pool2d_backward.default: _spread_averages,
    aten.linalg_solve_triangular.default: _solve_triangular,
    **{
        getattr(aten, f"replication_pad{rank}d_backward").default: _fold_edges for rank in (1, 2, 3)
    },
}
# These are replaced before autograd, which then derives their gradients. A custom op goes by its
# name.
COMPOSITES: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.embedding_bag: _embedding_bag,
    # This is a loop over the groups, for the types that PyTorch's own op cannot be compiled in.
    "transformers::grouped_mm_fallback": torch._grouped_mm,
}
