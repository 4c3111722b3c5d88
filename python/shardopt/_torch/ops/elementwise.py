"""Ops that work on each element alone."""

import math
from typing import Any

import torch

from ..hlo import Type, Value
from .registry import Context, aten, get_wide_type, lower_family, lowers

_DIRECT = {
    "acos": "chlo.acos",
    "acosh": "chlo.acosh",
    "asin": "chlo.asin",
    "asinh": "chlo.asinh",
    "atan": "chlo.atan",
    "atan2": "atan2",
    "atanh": "chlo.atanh",
    "bitwise_and": "and",
    "bitwise_left_shift": "shift_left",
    "bitwise_not": "not",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "cos": "cosine",
    "cosh": "chlo.cosh",
    "erf": "chlo.erf",
    "erfc": "chlo.erfc",
    "erfinv": "chlo.erf_inv",
    "exp": "exponential",
    "exp2": "exp2",
    "expm1": "exponential_minus_one",
    "fmod": "remainder",
    "lgamma": "chlo.lgamma",
    "log": "log",
    "log1p": "log_plus_one",
    "log2": "log2",
    "maximum": "maximum",
    "minimum": "minimum",
    "mul": "multiply",
    "neg": "negate",
    "nextafter": "chlo.next_after",
    "rsqrt": "rsqrt",
    "sigmoid": "logistic",
    "sin": "sine",
    "sinh": "chlo.sinh",
    "sqrt": "sqrt",
    "tan": "tan",
    "tanh": "tanh",
}


def _apply(op: str, c: Context, *operands: Any) -> Value:
    return c.b.apply(op, *map(c.fit, operands))


def _round(op: str, c: Context, x: Value) -> Value:
    return c.b.apply(op, x) if x.dtype.is_floating_point else x


def _connect(op: str, c: Context, *operands: Value) -> Value:
    return c.b.apply(op, *(one.to(torch.bool) for one in operands))


def _compare(direction: str, c: Context, x: Value, y: Any) -> Value:
    # LayerDrop branches on this, even where it is turned off.
    if direction == "LT" and x.maker is aten.rand.default and not isinstance(y, Value) and y <= 0:
        never = c.fit(False)
        never.evaluate = lambda: torch.zeros(c.shape, dtype=torch.bool)
        return never
    dtype = torch.result_type(
        *(
            torch.empty([1] * one.ndim, dtype=one.dtype) if isinstance(one, Value) else one
            for one in (x, y)
        )
    )
    return x.to(dtype).compare(direction, y)


lower_family(_apply, _DIRECT)
lower_family(_round, {"ceil": "ceil", "floor": "floor", aten.round.default: "round_nearest_even"})
lower_family(_connect, {f"logical_{name}": name for name in ("and", "not", "or", "xor")})
lower_family(_compare, {name: name.upper() for name in ("eq", "ge", "gt", "le", "lt", "ne")})


@lowers(aten.add)
def _add(c: Context, x: Any, y: Any, alpha: Any = 1) -> Value:
    return c.fit(x) + (c.fit(y) if alpha == 1 else c.fit(y) * alpha)


@lowers(aten.sub)
def _subtract(c: Context, x: Any, y: Any, alpha: Any = 1) -> Value:
    return c.fit(x) - (c.fit(y) if alpha == 1 else c.fit(y) * alpha)


@lowers(aten.trunc)
def _truncate(c: Context, x: Value) -> Value:
    return x.compare("LT", 0).select(_round("ceil", c, x), _round("floor", c, x))


def _rounds_down(rest: Value, divisor: Value) -> Value:
    """Whether the quotient that left `rest` was rounded up, towards zero."""
    return rest.compare("NE", 0) & (rest.compare("LT", 0) ^ divisor.compare("LT", 0))


@lowers(aten.remainder)
def _remainder(c: Context, x: Any, y: Any) -> Value:
    rest, y = _apply("remainder", c, x, y), c.fit(y)
    return _rounds_down(rest, y).select(rest + y, rest)


@lowers(aten.floor_divide)
def floor_divide(c: Context, x: Any, y: Any) -> Value:
    x, y = (c.b.fit(one, c.shape, get_wide_type(c.dtype)) for one in (x, y))
    rest, quotient = c.b.apply("remainder", x, y), x / y
    if c.dtype.is_floating_point:
        exact = c.b.apply("round_nearest_even", (x - rest) / y)
        quotient = y.compare("EQ", 0).select(quotient, exact)
    return _rounds_down(rest, y).select(quotient - 1, quotient)


@lowers(aten.div)
def _divide(c: Context, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(c, x, y)
    quotient = c.fit(x) / y
    return _truncate(c, quotient) if rounding_mode else quotient


@lowers(aten.reciprocal)
def _reciprocal(c: Context, x: Value) -> Value:
    return 1 / c.fit(x)


@lowers(aten.pow)
def _power(c: Context, x: Any, y: Any) -> Value:
    base = c.fit(x)
    if y in (1, 2, 3):
        return math.prod([base] * int(y - 1), start=base)
    return c.b.apply("power", base, y)


@lowers(aten.abs)
def _absolute(c: Context, x: Value) -> Value:
    return c.b.emit("abs", [x], c.types[0]) if x.dtype.is_signed else x


@lowers(aten.sign)
def _sign(c: Context, x: Value) -> Value:
    return (
        c.fit(x.compare("GT", 0)) - x.compare("LT", 0) if x.dtype.is_signed else x.compare("NE", 0)
    )


@lowers(aten.signbit)
def _sign_bit(c: Context, x: Value) -> Value:
    if x.dtype.is_floating_point:
        x = c.b.emit(
            "bitcast_convert", [x], Type(x.shape, getattr(torch, f"int{8 * x.dtype.itemsize}"))
        )
    return x.compare("LT", 0)


@lowers(aten.digamma)
def _digamma(c: Context, x: Value) -> Value:
    return x.compare("EQ", 0).select(-1 / c.fit(x), _apply("chlo.digamma", c, x))


@lowers(aten.log10)
def _log10(c: Context, x: Value) -> Value:
    return c.b.apply("log", x.to(get_wide_type(c.dtype))) / math.log(10)


@lowers(aten.bitwise_right_shift)
def _shift_right(c: Context, x: Any, y: Any) -> Value:
    return _apply("shift_right_arithmetic" if c.dtype.is_signed else "shift_right_logical", c, x, y)


@lowers(aten.isnan)
def _is_nan(_: Context, x: Value) -> Value:
    return x.compare("NE", x)


@lowers(aten.relu)
def _relu(c: Context, x: Value) -> Value:
    return _apply("maximum", c, x, 0)


@lowers(aten.clamp, aten.clamp_min)
def _clamp(c: Context, x: Value, min: Any = None, max: Any = None) -> Value:
    x = x if min is None else _apply("maximum", c, x, min)
    return x if max is None else _apply("minimum", c, x, max)


@lowers(aten.clamp_max)
def _clamp_above(c: Context, x: Value, most: Any) -> Value:
    return _clamp(c, x, None, most)


@lowers(aten.where.self)
def _where(c: Context, test: Value, yes: Value, no: Value) -> Value:
    return test.to(torch.bool).select(c.fit(yes), c.fit(no))


@lowers(aten.masked_fill)
def _masked_fill(c: Context, x: Value, mask: Value, fill: Any) -> Value:
    return mask.select(c.fit(fill), c.fit(x))


@lowers(aten.complex)
def _complex(c: Context, real: Value, imaginary: Value) -> Value:
    return c.b.emit("complex", c.b.align(real, imaginary), c.types[0])


@lowers(aten.polar)
def _polar(c: Context, size: Value, angle: Value) -> Value:
    return _complex(c, size * c.b.apply("cosine", angle), size * c.b.apply("sine", angle))
