"""Random numbers. Each is a hash of a key and of its position, so no sharding changes it."""

import math
from typing import Any

import torch

from ..hlo import Value
from .registry import Context, aten, lowers


def _mix(x: Value) -> Value:
    """The finalizer of MurmurHash3: a bijection in which each bit changes all the others."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        x = (x ^ (x >> shift)) * factor
    return x ^ (x >> 16)


def _draw(c: Context) -> Value:
    """Floats between 0 and 1, but neither of those."""
    keys = c.draw_key()
    # Rows and columns are hashed in turn, so a tensor may have over 2**32 elements.
    position = [c.b.splat(0, c.shape, torch.uint32)] * 2
    for dim, size in enumerate(c.shape):
        is_last = dim == len(c.shape) - 1
        position[is_last] = position[is_last] * size + c.b.iota(c.shape, dim, torch.uint32)
    bits = _mix(_mix(_mix(position[0] + keys[0]) + position[1]) ^ keys[1])
    return ((bits >> 9).to(torch.float32) + 0.5) * 2.0**-23


@lowers(aten.rand, aten.rand_like)
def _uniform(c: Context, *args: Any, **options: Any) -> Value:
    # A narrow type would round some up to 1.
    return c.b.apply("minimum", _draw(c), 1 - torch.finfo(c.dtype).eps / 2)


@lowers(aten.uniform)
def _between(c: Context, _: Value, low: float = 0, high: float = 1, **options: Any) -> Value:
    return _uniform(c) * (high - low) + low


@lowers(aten.randn, aten.randn_like)
def _standard_normal(c: Context, *args: Any, **options: Any) -> Value:
    return c.b.apply("chlo.erf_inv", _draw(c) * 2 - 1) * math.sqrt(2)


@lowers(aten.normal_functional)
def _normal(c: Context, _: Value, mean: float = 0, deviation: float = 1, **options: Any) -> Value:
    return _standard_normal(c) * deviation + mean


@lowers(aten.bernoulli)
def _bernoulli(c: Context, x: Value, odds: Any = None, **options: Any) -> Value:
    return _draw(c).compare("LT", x if odds is None else odds)
