"""The tables of lowerings.

A lowering takes a `Context`, and then the op's own arguments, with a `Value` for each tensor. It
raises `NotImplementedError` for arguments that it leaves to a decomposition.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from ..hlo import Builder, Shape, Type, Value

aten: Any = torch.ops.aten
Function = TypeVar("Function", bound=Callable[..., Any])


class DependsOnData(Exception):
    """A shape or a branch depends on values that are not known while tracing."""


@dataclass(frozen=True)
class Context:
    b: Builder
    # Those that PyTorch gives the results. What a lowering returns is converted and reshaped to
    # them.
    types: list[Type]
    # Gives two scalars that no other op or step has.
    draw_key: Callable[[], tuple[Value, Value]]

    @property
    def shape(self) -> Shape:
        return self.types[0].shape

    @property
    def dtype(self) -> torch.dtype:
        return self.types[0].dtype

    def fit(self, operand: Any) -> Value:
        return self.b.fit(operand, self.shape, self.dtype)


class View(NamedTuple):
    read: Callable[..., Value]
    # Takes the base, the view's new value and the op's other arguments, and gives the new base.
    write: Callable[..., Value] | None


# By an op, or by one overload of it.
LOWERINGS: dict[Any, Callable[..., Any]] = {}
VIEWS: dict[Any, View] = {}


def lowers(*ops: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register


def lower_family(function: Callable[..., Any], members: dict[Any, str]) -> None:
    """`function` first takes what tells the members apart. An op may be given by its name."""
    for op, word in members.items():
        LOWERINGS[getattr(aten, op) if isinstance(op, str) else op] = functools.partial(
            function, word
        )


def wrap_dim(x: Value, dim: int) -> int:
    """PyTorch lets a scalar have the dimensions 0 and -1."""
    return dim % max(x.ndim, 1)


def as_vector(x: Value) -> Value:
    return x.reshape(x.shape or (1,))


def get_wide_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def get_extreme(dtype: torch.dtype, is_greatest: bool) -> Any:
    if dtype == torch.bool:
        return is_greatest
    if dtype.is_floating_point:
        return torch.inf if is_greatest else -torch.inf
    return torch.iinfo(dtype).max if is_greatest else torch.iinfo(dtype).min
