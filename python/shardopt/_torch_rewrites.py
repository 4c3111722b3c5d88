"""Rewrites what torch-mlir would get wrong without a word, or crash on."""

import operator
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

# These know the type that they read.
_CONVERSIONS = {aten._to_copy, aten.to, aten._assert_tensor_metadata}
_ORDERING = {aten.sort, aten.topk, aten.argsort, aten.argmax, aten.argmin, aten.max, aten.min}


def _is_misread(dtype: Any, node: Node) -> bool:
    """torch-mlir loses the sign of a byte, and sorts a true `bool` as -1."""
    family = getattr(node.target, "overloadpacket", None)
    if family is None or family in _CONVERSIONS or node.target is aten.view.dtype:
        return False
    return dtype in (torch.uint8, torch.int8) or dtype == torch.bool and family in _ORDERING


def _evaluate(node: Node) -> None:
    args, kwargs = map_arg((node.args, node.kwargs), lambda one: one.meta["val"])
    assert callable(node.target)
    # A node's old value knows the mode in which tensors have only shapes.
    with tree_leaves(node.meta["val"])[0].fake_mode:
        node.meta["val"] = node.target(*args, **kwargs)
    node.meta.pop("tensor_meta", None)


def _convert(value: Node, dtype: torch.dtype, user: Node) -> Node:
    node = value.graph.call_function(aten._to_copy.default, (value,), {"dtype": dtype})
    node.meta = dict(user.meta)
    _evaluate(node)
    return node


def _restore_type(result: Node, dtype: torch.dtype) -> None:
    if result.meta["val"].dtype != dtype:
        with result.graph.inserting_after(result):
            narrow = _convert(result, dtype, result)
        result.replace_all_uses_with(narrow, lambda user: user is not narrow)


def widen_bytes(program: Any) -> None:
    """Computes in `int32`. Cutting a result back wraps it as PyTorch does."""
    for node in list(program.graph.nodes):
        misread = [
            operand
            for operand in node.all_input_nodes
            if _is_misread(getattr(operand.meta.get("val"), "dtype", None), node)
        ]
        if _is_misread(node.kwargs.get("dtype"), node):
            node.update_kwarg("dtype", torch.int32)
        elif not misread:
            continue
        with program.graph.inserting_before(node):
            for operand in misread:
                node.replace_input_with(operand, _convert(operand, torch.int32, node))
        before = node.meta["val"]
        _evaluate(node)
        if isinstance(before, torch.Tensor):
            _restore_type(node, before.dtype)
        for part in [user for user in node.users if user.target is operator.getitem]:
            _evaluate(part)
            _restore_type(part, before[part.args[1]].dtype)
