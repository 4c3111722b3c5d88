"""The shapes, types and strides that PyTorch gives the results of an op."""

from collections.abc import Callable, Hashable
from typing import Any

import torch

from .ops.registry import aten
from .traced import Layout


def map_tensors(
    function: Callable[[Any], Any], args: Any, kwargs: Any, kind: type = torch.Tensor
) -> tuple[Any, Any]:
    """The arguments of an op nest only in lists, so this is quicker than a pytree."""

    def visit(item: Any) -> Any:
        if isinstance(item, kind):
            return function(item)
        return (
            type(item)(list(map(visit, item)))
            if isinstance(item, list | tuple) and not isinstance(item, Layout)
            else item
        )

    return visit(args), {key: visit(item) for key, item in kwargs.items()}


def _freeze(item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return Layout.of(item)
    # 1, 1.0 and True are equal, but promote differently.
    return tuple(map(_freeze, item)) if isinstance(item, list | tuple) else (type(item), item)


def _multiply_groups(
    lhs: Any, rhs: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    """PyTorch's own rule has the limits of its GPU kernel."""
    groups = () if lhs.ndim != rhs.ndim else (len(lhs) if offs is None else len(offs),)
    return lhs.new_empty((*groups, lhs.shape[-2], rhs.shape[-1]), dtype=out_dtype)


_RULES: dict[Any, Callable[..., Any]] = {
    aten._grouped_mm.default: _multiply_groups,
    aten.histc.default: lambda x, bins=100, *_, **__: x.new_empty(bins),
    aten.copy.default: lambda x, source, *_: torch.empty_like(x).copy_(source),
    aten.index_put.default: lambda x, *_: torch.empty_like(x),
    aten._index_put_impl.default: lambda x, *_: torch.empty_like(x),
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


class Layouts:
    """Runs ops on the meta device. Layers repeat, so each distinct call runs once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def infer(self, op: Any, args: Any, kwargs: Any) -> Any:
        """A layout, or a sequence of them and of None. It is None if it takes data to tell."""
        key = op, _freeze(args), _freeze(tuple(kwargs.items()))
        if op is aten.index.Tensor and any(
            one is not None and one.dtype in (torch.bool, torch.uint8) for one in args[1]
        ):
            return self._infer_masked(args[0], args[1])
        if key not in self._known:
            self._known[key] = self._run(op, args, kwargs)
        return self._known[key]

    def _infer_masked(self, x: Any, indices: Any) -> Any:
        real = []
        for index in indices:
            evaluate = None if index is None else index.cell.get().evaluate
            if index is not None and index.dtype in (torch.bool, torch.uint8):
                if evaluate is None:
                    return None
                real += [column.to("meta") for column in evaluate().nonzero().unbind(1)]
            else:
                real.append(index)
        return self._run(aten.index.Tensor, (x, real), {})

    @staticmethod
    def _run(op: Any, args: Any, kwargs: Any) -> Any:
        if torch.Tag.data_dependent_output in op.tags:
            return None
        args, kwargs = map_tensors(lambda tensor: Layout.of(tensor).to_meta(), args, kwargs)
        if any(one.name == "device" and one.kwarg_only for one in op._schema.arguments):
            kwargs |= {"device": "meta"} | ({"pin_memory": False} if "pin_memory" in kwargs else {})
        try:
            results = _RULES.get(op, op)(*args, **kwargs)
        except NotImplementedError:
            return None
        if isinstance(results, torch.Tensor):
            return Layout.of(results)
        return (list if isinstance(results, list) else tuple)(
            None if one is None else Layout.of(one) for one in results
        )
