"""The tensors that a module is run on. They have a value of the program in place of data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .composites import COMPOSITES
from .hlo import Type, Value
from .ops import DependsOnData


class Layout(NamedTuple):
    """Strides say whether `reshape` gives a view, so they have to be those of an eager run."""

    type: Type
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def of(tensor: Any) -> "Layout":
        if isinstance(tensor, Traced):
            return tensor.placement
        return Layout(
            Type(tuple(tensor.shape), tensor.dtype), tensor.stride(), tensor.storage_offset()
        )

    def to_meta(self) -> torch.Tensor:
        size = (
            self.offset
            + 1
            + sum(
                max(n - 1, 0) * step for n, step in zip(self.type.shape, self.strides, strict=True)
            )
        )
        storage = torch.empty(size, dtype=self.type.dtype, device="meta")
        return storage.as_strided(self.type.shape, self.strides, self.offset)


class Cell:
    """What a tensor holds now. Writing in place gives it another value."""

    def __init__(self, value: Value, layout: Layout) -> None:
        self.root, self.layout, self._value = self, layout, value
        # Whether the user has the memory that it stands for.
        self.is_captured = False

    def get(self) -> Value:
        return self._value

    def set(self, value: Value) -> None:
        self._value = value


class ViewCell(Cell):
    """Is read anew from its base whenever the root has changed, and writes through to it."""

    def __init__(
        self, base: Cell, read: Callable[[Value], Value], write: Callable[[Value, Value], Value]
    ) -> None:
        self.root, self._base, self._read, self._write = base.root, base, read, write
        self._seen, self._value = self.root.get(), read(base.get())

    def get(self) -> Value:
        if self._seen is not self.root.get():
            self._seen, self._value = self.root.get(), self._read(self._base.get())
        return self._value

    def set(self, value: Value) -> None:
        self._base.set(self._write(self._base.get(), value))
        self._seen, self._value = self.root.get(), value


class Traced(torch.Tensor):
    cell: Cell
    placement: Layout

    @staticmethod
    def wrap(cell: Cell, layout: Layout) -> "Traced":
        tensor: Traced = torch.Tensor._make_wrapper_subclass(
            Traced,
            layout.type.shape,
            layout.strides,
            layout.offset,
            dtype=layout.type.dtype,
            device="cpu",
        )
        tensor.cell, tensor.placement = cell, layout
        return tensor

    def __repr__(self, **options: Any) -> str:
        return f"Traced({self.placement.type})"

    def tolist(self) -> Any:
        evaluate = self.cell.get().evaluate
        if evaluate is None:
            raise DependsOnData
        with _disable_current_modes():
            return evaluate().tolist()

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            name = getattr(function, "_qualified_op_name", function)
            if getattr(function, "__self__", None) is torch.Tensor.data and len(args) == 2:
                return args[0].detach().copy_(args[1])
            return COMPOSITES.get(name, function)(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("a tensor that was kept from tracing has no values")
