"""Keeps a trace from changing the user's module."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


@contextlib.contextmanager
def keeping_attributes(module: Any) -> Iterator[None]:
    """A cache that `forward` fills while it is traced would hold tensors without values."""
    tables = [vars(one) for one in module.modules()]
    held = [value for table in tables for value in table.values() if isinstance(value, dict | list)]
    saved: list[tuple[Any, Any]] = [(container, container.copy()) for container in (*tables, *held)]
    try:
        yield
    finally:
        for container, contents in saved:
            if isinstance(container, list):
                container[:] = contents
            else:
                for key in container.keys() - contents.keys():
                    del container[key]
                for key, value in contents.items():
                    if container.get(key, container) is not value:
                        container[key] = value


class TracingData(TorchFunctionMode):
    """Export loses sight of `x.data`, and then crashes. It is `x.detach()`."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if getattr(function, "__self__", None) is not torch.Tensor.data:
            return function(*args, **kwargs or {})
        return args[0].detach() if len(args) == 1 else args[0].copy_(args[1])
