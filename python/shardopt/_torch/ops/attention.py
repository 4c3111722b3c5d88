"""`scaled_dot_product_attention`, as the composites that the importer reads as fused attention.

Where PyTorch does not choose its fused kernel, as with dropout, it spells out the formulas.
"""

import math
import struct
from typing import Any

import torch

from ..hlo import Type, Value
from .registry import Context, aten, get_wide_type, lowers


def _spell_float(number: float) -> str:
    return f"0x{struct.pack('>d', number).hex()} : f64"


def _to_tokens_first(x: Value, heads: int | None = None) -> Value:
    """With `heads`, those are split into so many groups."""
    x = x.permute([0, 2, 1, 3])
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads, x.shape[3])) if heads else x


def _to_heads_first(x: Value) -> Value:
    return x.reshape((*x.shape[:2], math.prod(x.shape[2:-1]), x.shape[-1])).permute([0, 2, 1, 3])


def _call(
    name: str,
    operands: list[Value],
    types: list[Type],
    is_causal: bool,
    mask: Value | None,
    scale: float | None,
) -> list[Value]:
    query, key = operands[:2]
    has_bias = False
    if mask is not None:
        # PyTorch has made a bias of 0 and minus infinity of a boolean mask.
        if mask.maker is aten.where.self and _are_numbers(mask.operands[1:], 0, -math.inf):
            mask = mask.operands[0]
        has_bias = mask.dtype != torch.bool
        while mask.maker is aten.expand.default:
            mask = mask.operands[0]
        batch, heads, *pairs = (1,) * (4 - mask.ndim) + mask.shape
        operands = [
            *operands,
            mask.reshape((batch, *(query.shape[2:4] if heads > 1 else (1, 1)), *pairs)),
        ]
        types = [*types, operands[-1].type] if has_bias and len(operands) > 4 else types
    options = {
        "scale": _spell_float(query.shape[-1] ** -0.5 if scale is None else scale),
        "cap": _spell_float(0),
        "fill": _spell_float(-math.inf),
        "min_distance": 0 if is_causal else -key.shape[1],
        "max_distance": query.shape[1],
        "has_bias": str(has_bias).lower(),
    }
    attrs = ", ".join(f"{key} = {value}" for key, value in options.items())
    return query.b.emit_all(
        "composite",
        operands,
        types,
        name=f'"shardopt.{name}"',
        version="1 : i32",
        composite_attributes=f"{{{attrs}}}",
    )


def _are_numbers(values: Any, *numbers: float) -> bool:
    return [
        one.evaluate().item() if one.evaluate and not one.ndim else None for one in values
    ] == list(numbers)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu)
def _attend(
    c: Context,
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    operands = [_to_tokens_first(query, key.shape[1]), *map(_to_tokens_first, (key, value))]
    batch, tokens, heads, groups, _ = operands[0].shape
    rows = Type((batch, heads, groups, tokens), get_wide_type(c.dtype))
    types = [Type((batch, tokens, heads, groups, value.shape[-1]), c.dtype), rows, rows]
    output, maximum, total = _call("attention", operands, types, is_causal, attn_mask, scale)
    output, log_sum = _to_heads_first(output), maximum + c.b.apply("log", total)
    if attn_mask is None:
        return [output, log_sum]
    # A query that may see no key gives zeros, and has no gradient.
    is_dead = maximum.compare("EQ", -math.inf)
    return [
        is_dead.reshape((*output.shape[:3], 1)).select(0, output),
        is_dead.select(math.inf, log_sum),
    ]


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def _differentiate(
    c: Context,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    output: Value,
    log_sum: Value,
    dropout: float,
    is_causal: bool,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    heads = key.shape[1]
    operands = [_to_tokens_first(query, heads), *map(_to_tokens_first, (key, value))]
    types = [one.type for one in operands]
    log_sum = log_sum.reshape((query.shape[0], heads, query.shape[1] // heads, query.shape[2]))
    operands += [
        _to_tokens_first(output, heads),
        log_sum,
        c.b.splat(1, *log_sum.type),
        _to_tokens_first(gradient, heads),
    ]
    return list(
        map(
            _to_heads_first,
            _call("attention_gradient", operands, types, is_causal, attn_mask, scale)[:3],
        )
    )
