//===- SpmdExpertOps.td - Ops of mixtures of experts -------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDEXPERTOPS_TD
#define SPMD_DIALECT_SPMDEXPERTOPS_TD

include "Spmd/Dialect/SpmdAttrs.td"
include "Spmd/Dialect/SpmdInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Spmd_IndexTensor : StaticShapeTensorOf<[I32]>;

def Spmd_GroupedMatmulOp : Spmd_Op<"grouped_matmul", [Pure]> {
  let summary = "Multiplies each run of rows by a matrix of its own";
  let description = [{
    This is `jax.lax.ragged_dot`. The groups are consecutive runs of the M rows, whose
    lengths are `sizes`. They begin at row `start`, or else at row 0. A negative size
    counts as 0, and the groups are cut off where the rows end. There are three forms:

    | `lhs` | `rhs` | result | |
    | --- | --- | --- | --- |
    | M×K | G×K×N | M×N | A row that is in no group gives zeros. |
    | M×K | G×N×K | M×N | With `transposed`, for the gradient of the rows. |
    | M×K | M×N | G×K×N | The gradient of the matrices. Each group sums over its rows. |

    All the tensors may have the same batch dimensions before those. In a per-device
    program, `expected_rows` is how many rows the cost model expects the groups to have.

    ```mlir
    func.func @experts(%rows: tensor<6x4xf32>, %w: tensor<3x4x8xf32>, %sizes: tensor<3xi32>)
        -> tensor<6x8xf32> {
      %0 = spmd.grouped_matmul %rows, %w sizes %sizes
          : (tensor<6x4xf32>, tensor<3x4x8xf32>, tensor<3xi32>) -> tensor<6x8xf32>
      return %0 : tensor<6x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$lhs, Spmd_Tensor:$rhs, Spmd_IndexTensor:$sizes,
                       Optional<Spmd_IndexTensor>:$start, UnitAttr:$transposed,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$expected_rows);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`transposed` $transposed^)? `sizes` $sizes (`start` $start^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// Whether it has the third form.
    bool sumsRows() { return getType().getRank() > getLhs().getType().getRank(); }
    int64_t getNumGroups() { return getSizes().getType().getShape().back(); }
    int64_t getNumRows() { return getLhs().getType().getShape().drop_back().back(); }
  }];
  let hasVerifier = 1;
}

def Spmd_RoutedMatmulOp : Spmd_Op<"routed_matmul", [Pure]> {
  let summary = "Multiplies each row by the matrix that its id names";
  let description = [{
    It has the three forms of `spmd.grouped_matmul`, but each row has the number of its
    group in `ids`, so the rows need not be sorted. They may have several dimensions,
    such as the batch, the sequence and a token's choices. Any other id is no group.

    `summed` marks the third form. With `dispatched`, the rows are in the slots that
    `spmd.dispatch` gives them.

    ```mlir
    func.func @top_two(%rows: tensor<6x2x4xf32>, %w: tensor<3x4x8xf32>, %ids: tensor<6x2xi32>)
        -> tensor<6x2x8xf32> {
      %0 = spmd.routed_matmul %rows, %w by %ids
          : (tensor<6x2x4xf32>, tensor<3x4x8xf32>, tensor<6x2xi32>) -> tensor<6x2x8xf32>
      return %0 : tensor<6x2x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$lhs, Spmd_Tensor:$rhs, Spmd_IndexTensor:$ids,
                       UnitAttr:$transposed, UnitAttr:$summed, UnitAttr:$dispatched);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = [{
    (`dispatched` $dispatched^)? (`summed` $summed^)?
    $lhs `,` $rhs (`transposed` $transposed^)? `by` $ids
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The operand or result that has a matrix for each group.
    TypedValue<RankedTensorType> getMatrices() { return getSummed() ? getResult() : getRhs(); }
    int64_t getNumGroups() { return getMatrices().getType().getDimSize(0); }
  }];
  let hasVerifier = 1;
}

class Spmd_SlotsOp<string mnemonic> : Spmd_Op<mnemonic, [Pure]> {
  let arguments = (ins Spmd_Tensor:$input, Spmd_IndexTensor:$ids,
                       ConfinedAttr<I64Attr, [IntPositive]>:$groups);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = [{
    $input `by` $ids `groups` $groups attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Spmd_DispatchOp : Spmd_SlotsOp<"dispatch"> {
  let summary = "Puts rows into slots, on the devices of their groups";
  let description = [{
    The input has a row for each of the `ids`. The result has slots for them, and spare
    ones, along the last dimension of the ids. Which slot a row gets is left to the plan, but
    follows from the ids alone. So slots may only be used row by row, with other slots of the
    same ids, until a `spmd.combine` or a dispatched `spmd.routed_matmul` reads them.

    Where the plan splits the groups, this is a ragged all-to-all. See
    [mixtures of experts](experts.md).

    ```mlir
    func.func @out(%rows: tensor<6x2x4xf32>, %ids: tensor<6x2xi32>) -> tensor<6x2x4xf32> {
      %0 = spmd.dispatch %rows by %ids groups 3
          : (tensor<6x2x4xf32>, tensor<6x2xi32>) -> tensor<6x3x4xf32>
      %1 = spmd.combine %0 by %ids groups 3
          : (tensor<6x3x4xf32>, tensor<6x2xi32>) -> tensor<6x2x4xf32>
      return %1 : tensor<6x2x4xf32>
    }
    ```
  }];
}

def Spmd_CombineOp : Spmd_SlotsOp<"combine"> {
  let summary = "Brings rows back from their slots, which undoes `spmd.dispatch`";
}

#endif // SPMD_DIALECT_SPMDEXPERTOPS_TD
