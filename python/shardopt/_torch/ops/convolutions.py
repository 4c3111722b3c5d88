"""Convolutions and pooling."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..hlo import Shape, Type, Value, spell_array, spell_padding
from .reductions import find_extreme
from .registry import Context, aten, get_extreme, get_wide_type, lowers

Sizes = Sequence[int]


class _Window(NamedTuple):
    size: int
    step: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def get_padding(self, given: int, count: int) -> tuple[int, int]:
        """What `given` elements need around them, to have exactly `count` windows."""
        return self.padding, (count - 1) * self.step + self.span - given - self.padding

    def get_reverse_padding(self, count: int, wanted: int) -> tuple[int, int]:
        """The same for `count` results, spread a step apart, to give back `wanted` elements."""
        return self.span - 1 - self.padding, wanted + self.padding - (count - 1) * self.step - 1


def _read_windows(rank: int, *lists: Sizes | int) -> list[_Window]:
    each = (([one] if isinstance(one, int) else list(one)) * rank for one in lists)
    return list(map(_Window, *each))[:rank]


def _emit(
    x: Value,
    kernel: Value,
    shape: Shape,
    labels: str,
    padding: Sequence[tuple[int, int]],
    steps: Sizes,
    spreads: Sizes,
    dilations: Sizes,
    groups: int = 1,
    batch_groups: int = 1,
) -> Value:
    """`labels` has the first two dimensions of the input, the kernel and the result."""
    space = ", ".join(map(str, range(len(steps))))
    lhs, rhs, result = (f"[{pair[0]}, {pair[1]}, {space}]" for pair in labels.split())
    return x.b.emit(
        "convolution",
        [x, kernel],
        Type(shape, x.dtype),
        dimension_numbers=f"#stablehlo.conv<{lhs}x{rhs}->{result}>",
        window_strides=spell_array(steps),
        padding=spell_padding(padding),
        lhs_dilation=spell_array(spreads),
        rhs_dilation=spell_array(dilations),
        feature_group_count=groups,
        batch_group_count=batch_groups,
    )


def _convolve(x: Value, kernel: Value, shape: Shape, windows: list[_Window], groups: int) -> Value:
    _, steps, _, dilations = zip(*windows, strict=True)
    padding = list(map(_Window.get_padding, windows, x.shape[2:], shape[2:]))
    return _emit(x, kernel, shape, "bf oi bf", padding, steps, [1] * len(steps), dilations, groups)


def _deconvolve(
    y: Value, kernel: Value, shape: Shape, windows: list[_Window], groups: int
) -> Value:
    _, steps, _, dilations = zip(*windows, strict=True)
    outs, ins, *space = kernel.shape
    kernel = (
        kernel.reshape((groups, outs // groups, ins, *space))
        .move(0, 1)
        .reshape((outs // groups, groups * ins, *space))
    )
    padding = list(map(_Window.get_reverse_padding, windows, y.shape[2:], shape[2:]))
    return _emit(
        y,
        kernel.flip(range(2, y.ndim)),
        shape,
        "bf io bf",
        padding,
        [1] * len(steps),
        steps,
        dilations,
        groups,
    )


@lowers(aten.convolution, aten._convolution)
def _convolution(
    c: Context,
    x: Value,
    kernel: Value,
    bias: Value | None,
    steps: Sizes,
    padding: Sizes,
    dilations: Sizes,
    is_transposed: bool,
    _: Sizes,
    groups: int,
    *args: Any,
) -> Value:
    windows = _read_windows(x.ndim - 2, kernel.shape[2:], steps, padding, dilations)
    y = (_deconvolve if is_transposed else _convolve)(x, kernel, c.shape, windows, groups)
    return y if bias is None else y + bias.expand(c.shape, [1])


@lowers(aten.convolution_backward)
def _differentiate(
    c: Context,
    gradient: Value,
    x: Value,
    kernel: Value,
    bias_shape: Any,
    steps: Sizes,
    padding: Sizes,
    dilations: Sizes,
    is_transposed: bool,
    _: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value]:
    windows = _read_windows(x.ndim - 2, kernel.shape[2:], steps, padding, dilations)
    _, steps, _, dilations = zip(*windows, strict=True)
    fine, coarse = (gradient, x) if is_transposed else (x, gradient)
    pads = list(map(_Window.get_padding, windows, fine.shape[2:], coarse.shape[2:]))
    results = [
        (_convolve if is_transposed else _deconvolve)(gradient, kernel, x.shape, windows, groups),
        _emit(
            fine,
            coarse,
            kernel.shape,
            "fb io fb",
            pads,
            dilations,
            [1] * len(steps),
            steps,
            batch_groups=groups,
        ),
        gradient.reduce("add", [0, *range(2, x.ndim)], 0),
    ]
    return results if len(c.types) == len(results) else list(itertools.compress(results, wanted))


def _read_pool(
    x: Value,
    rank: int,
    sizes: Sizes,
    steps: Sizes,
    padding: Sizes | int,
    dilations: Sizes | int = 1,
) -> list[_Window]:
    return [_Window(1, 1, 0, 1)] * (x.ndim - rank) + _read_windows(
        rank, sizes, steps or sizes, padding, dilations
    )


def _pool(x: Value, op: str, start: Any, windows: list[_Window], shape: Shape) -> Value:
    sizes, steps, _, dilations = zip(*windows, strict=True)
    return x.reduce_window(
        op, start, sizes, steps, list(map(_Window.get_padding, windows, x.shape, shape)), dilations
    )


def _count(
    x: Value, windows: list[_Window], shape: Shape, counts_padding: bool, divisor: int | None
) -> Value | int:
    """How many elements each window averages. What `ceil_mode` adds never counts."""
    if divisor:
        return divisor
    first = next((dim for dim, one in enumerate(windows) if one != (1, 1, 0, 1)), x.ndim - 1)
    sizes, windows = x.shape[first:], windows[first:]
    if counts_padding:
        sizes = tuple(size + 2 * one.padding for size, one in zip(sizes, windows, strict=True))
        windows = [one._replace(padding=0) for one in windows]
    return _pool(x.b.splat(1, sizes, get_wide_type(x.dtype)), "add", 0, windows, shape[first:])


def _register_pools(rank: int) -> None:
    @lowers(getattr(aten, f"avg_pool{rank}d"))
    def average(
        c: Context,
        x: Value,
        sizes: Sizes,
        steps: Sizes = (),
        padding: Sizes | int = 0,
        _: bool = False,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> Value:
        windows = _read_pool(x, rank, sizes, steps, padding)
        sums = _pool(x.to(get_wide_type(x.dtype)), "add", 0, windows, c.shape)
        return sums / _count(x, windows, c.shape, counts_padding, divisor)

    @lowers(getattr(aten, f"avg_pool{rank}d_backward"))
    def spread(
        c: Context,
        gradient: Value,
        x: Value,
        sizes: Sizes,
        steps: Sizes,
        padding: Sizes,
        _: bool,
        counts_padding: bool,
        divisor: int | None,
    ) -> Value:
        windows = _read_pool(x, rank, sizes, steps, padding)
        shares = gradient.to(get_wide_type(x.dtype)) / _count(
            x, windows, gradient.shape, counts_padding, divisor
        )
        widths = {
            dim: (*one.get_reverse_padding(gradient.shape[dim], x.shape[dim]), one.step - 1)
            for dim, one in enumerate(windows)
        }
        return _pool(
            shares.pad(widths),
            "add",
            0,
            [one._replace(step=1, padding=0) for one in windows],
            x.shape,
        )

    @lowers(getattr(aten, f"max_pool{rank}d_with_indices"))
    def maximum(
        c: Context,
        x: Value,
        sizes: Sizes,
        steps: Sizes = (),
        padding: Sizes | int = 0,
        dilations: Sizes | int = 1,
        _: bool = False,
    ) -> list[Value]:
        windows, least = (
            _read_pool(x, rank, sizes, steps, padding, dilations),
            get_extreme(x.dtype, False),
        )
        taps = x.pad(
            {
                dim: (*one.get_padding(x.shape[dim], c.shape[dim]), 0)
                for dim, one in enumerate(windows)
            },
            least,
        )
        spatial = range(x.ndim - rank, x.ndim)
        # The indices go as dead code unless the program reads them. The gradient does not.
        parts = [taps]
        for dim in spatial:
            one = windows[dim]
            parts = [
                part.slice(dim, range(start, part.shape[dim], one.step)[: c.shape[dim]])
                for part in parts
                for start in range(0, one.span, one.dilation)
            ]
        tap = find_extreme("GT", c.b.stack(parts), x.ndim)[1]
        index = c.b.splat(0, *tap.type)
        for dim in spatial:
            one, later = windows[dim], math.prod(other.size for other in windows[dim + 1 :])
            offset = c.b.apply("remainder", tap / later, one.size) * one.dilation - one.padding
            index = index * x.shape[dim] + c.b.iota(c.shape, dim) * one.step + offset
        return [_pool(x, "maximum", least, windows, c.shape), index]

    @lowers(getattr(aten, f"max_pool{rank}d_with_indices_backward"))
    def route(
        c: Context,
        gradient: Value,
        x: Value,
        sizes: Sizes,
        steps: Sizes,
        padding: Sizes,
        dilations: Sizes,
        _: bool,
        indices: Value,
    ) -> Value:
        windows = _read_pool(x, rank, sizes, steps, padding, dilations)
        if any(one.dilation > 1 for one in windows):
            outer = x.shape[:-rank]
            places = {dim: c.b.iota(indices.shape, dim) for dim in range(len(outer))} | {
                len(outer): indices
            }
            return c.b.splat(0, (*outer, math.prod(x.shape[-rank:])), x.dtype).put(
                places, gradient, "add"
            )
        regions = [
            c.b.region([x.dtype] * 2, lambda a, b: [a.compare("GE", b)]),
            c.b.combine("add", x.dtype),
        ]
        pads = map(_Window.get_padding, windows, x.shape, gradient.shape)
        return c.b.emit(
            "select_and_scatter",
            [x, gradient, c.b.splat(0, (), x.dtype)],
            x.type,
            regions=regions,
            window_dimensions=spell_array(one.size for one in windows),
            window_strides=spell_array(one.step for one in windows),
            padding=spell_padding([(low, max(high, 0)) for low, high in pads]),
        )


_register_pools(2)
_register_pools(3)
