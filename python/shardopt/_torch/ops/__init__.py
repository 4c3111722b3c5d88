"""What each ATen op is in StableHLO. Any other goes through PyTorch's own decompositions."""

from . import attention, convolutions, elementwise, indexing, products, random, reductions, shapes
from .registry import LOWERINGS, VIEWS, Context, DependsOnData

__all__ = [
    "LOWERINGS",
    "VIEWS",
    "Context",
    "DependsOnData",
    "attention",
    "convolutions",
    "elementwise",
    "indexing",
    "products",
    "random",
    "reductions",
    "shapes",
]
