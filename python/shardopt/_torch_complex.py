"""Computes a PyTorch graph's complex tensors as pairs of real ones."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


@dataclass(frozen=True)
class _Pair:
    real: Any
    imag: Any


def _promote(value: Any) -> _Pair:
    if isinstance(value, _Pair):
        return value
    if isinstance(value, torch.Tensor):
        return _Pair(value, torch.zeros_like(value))
    return _Pair(value.real, value.imag)


def _multiply(product: Callable[[Any, Any], Any], a: Any, b: Any) -> _Pair:
    a, b = _promote(a), _promote(b)
    return _Pair(
        product(a.real, b.real) - product(a.imag, b.imag),
        product(a.real, b.imag) + product(a.imag, b.real),
    )


def _add(a: Any, b: Any, alpha: Any = 1) -> _Pair:
    a, b = _promote(a), _multiply(operator.mul, b, alpha) if alpha != 1 else _promote(b)
    return _Pair(a.real + b.real, a.imag + b.imag)


def _from_polar(size: Any, angle: Any) -> _Pair:
    return _Pair(size * angle.cos(), size * angle.sin())


def _convert(value: Any, dtype: torch.dtype | None = None, **_: Any) -> Any:
    pair = _promote(value)
    if dtype is not None and not dtype.is_complex:
        return (pair.real != 0) | (pair.imag != 0) if dtype == torch.bool else pair.real.to(dtype)
    part = dtype.to_real() if dtype else pair.real.dtype
    return _Pair(pair.real.to(part), pair.imag.to(part))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    aten._assert_tensor_metadata: lambda *_, **__: None,
    aten._conj: lambda z: _Pair(z.real, -z.imag),
    aten._to_copy: _convert,
    aten.abs: lambda z: (z.real * z.real + z.imag * z.imag).sqrt(),
    aten.add: _add,
    aten.bmm: lambda a, b: _multiply(torch.bmm, a, b),
    aten.complex: lambda real, imag: _Pair(*torch.broadcast_tensors(real, imag)),
    aten.exp: lambda z: _from_polar(z.real.exp(), z.imag),
    aten.mm: lambda a, b: _multiply(torch.mm, a, b),
    aten.mul: lambda a, b: _multiply(operator.mul, a, b),
    aten.polar: _from_polar,
    aten.sub: lambda a, b, alpha=1: _add(a, b, -alpha),
    aten.view_as_complex: lambda x: _Pair(x[..., 0], x[..., 1]),
    aten.view_as_real: lambda z: torch.stack([z.real, z.imag], -1),
    # A part may have other strides than the whole.
    aten.view: lambda z, shape: _Pair(z.real.reshape(shape), z.imag.reshape(shape)),
}
# These do the same to both parts.
_PARTWISE = {
    getattr(aten, name)
    for name in """alias clone detach expand flip index index_select lift_fresh_copy mean neg permute
    repeat select slice squeeze sum t transpose unsqueeze""".split()
}


def _is_complex(node: Any) -> bool:
    values = tree_leaves(node.meta.get("val"))
    return any(isinstance(value, torch.Tensor) and value.is_complex() for value in values)


def _touches_complex(node: Any) -> bool:
    return node.op == "call_function" and any(map(_is_complex, [node, *node.all_input_nodes]))


def has_complex(program: Any) -> bool:
    return any(map(_touches_complex, program.graph.nodes))


def find_unsupported(program: Any) -> Any:
    """The first node on complex numbers that `OnPairs` cannot run, or None."""
    known = _PARTWISE | _FUNCTIONS.keys() | {aten.cat}
    nodes = filter(_touches_complex, program.graph.nodes)
    return next((n for n in nodes if getattr(n.target, "overloadpacket", None) not in known), None)


class OnPairs(torch.fx.Interpreter):
    """Runs an exported program, whose arguments and results are real, for another export."""

    def __init__(self, program: Any) -> None:
        super().__init__(program.module(check_guards=False))
        self._constants = {
            name: _Pair(value.real.clone(), value.imag.clone())
            for name, value in program.constants.items()
            if value.is_complex()
        }

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self._constants.get(target) or super().get_attr(target, args, kwargs)

    def run_node(self, node: Any) -> Any:
        if not _touches_complex(node):
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        family = node.target.overloadpacket
        if family in _FUNCTIONS:
            return _FUNCTIONS[family](*args, **kwargs)
        if family is aten.cat:
            args = (list(map(_promote, args[0])), *args[1:])
        parts = (tree_map_only(_Pair, operator.attrgetter(name), args) for name in ("real", "imag"))
        return _Pair(*(node.target(*part, **kwargs) for part in parts))
