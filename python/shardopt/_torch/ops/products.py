"""Matrix products."""

from typing import Any

import torch

from ..hlo import Value, spell_struct
from .registry import Context, aten, lowers


@lowers(aten.mm, aten.bmm, aten._int_mm)
def _multiply(c: Context, lhs: Value, rhs: Value, out_dtype: Any = None) -> Value:
    return c.b.dot(lhs, rhs, c.dtype)


@lowers(aten.addmm.default, aten.baddbmm.default)
def _multiply_and_add(
    c: Context, bias: Value, lhs: Value, rhs: Value, beta: Any = 1, alpha: Any = 1
) -> Value:
    product = c.b.dot(lhs, rhs, c.dtype)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@lowers(aten.dot, aten.mv)
def _multiply_by_vector(c: Context, lhs: Value, vector: Value) -> Value:
    matrix = lhs.reshape((1, *lhs.shape)[-2:])
    return c.b.dot(matrix, vector.reshape((*vector.shape, 1)), c.dtype)


@lowers(aten._grouped_mm)
def _multiply_groups(
    c: Context, lhs: Value, rhs: Value, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Value:
    if bias is not None:
        raise NotImplementedError
    if offs is None:
        return c.b.dot(lhs, rhs, c.dtype)
    # The compiler can take the sort out of a mixture of experts if it sees the counts.
    if offs.maker is aten.cumsum.default:
        sizes = offs.operands[0].to(torch.int32)
    else:
        sizes = offs - offs.pad({0: (1, -1, 0)})

    def emit(rows: Value, other: Value, shape: tuple[int, ...]) -> Value:
        sums_rows = other.ndim == 2
        numbers = spell_struct(
            "chlo.ragged_dot",
            lhs_contracting_dimensions=[int(not sums_rows)],
            rhs_contracting_dimensions=[int(not sums_rows)],
            lhs_ragged_dimensions=[0],
            rhs_group_dimensions=[] if sums_rows else [0],
        )
        kind = c.types[0]._replace(shape=shape)
        return c.b.emit(
            "chlo.ragged_dot", [rows, other, sizes], kind, ragged_dot_dimension_numbers=numbers
        )

    if lhs.ndim == 3:
        return emit(rhs.permute([1, 0]), lhs.permute([0, 2, 1]), c.shape[::-1]).permute([1, 0])
    return emit(lhs if rhs.ndim == 3 else lhs.permute([1, 0]), rhs, c.shape)
