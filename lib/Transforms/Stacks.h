//===- Stacks.h - The residuals of a scan -----------------------*- C++ -*-===//
//
// Under `scan`, JAX stacks the residuals of all layers as results of the
// forward loop, and a second loop reads them.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_STACKS_H
#define SPMD_LIB_TRANSFORMS_STACKS_H

#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Dialect/Spmd.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::spmd {

/// A result of the forward loop, of which each iteration writes one row, and
/// which only the backward loop reads, a row at a time.
struct Stack {
  unsigned result;
  ScatterOp write;
  SmallVector<GatherOp, 1> reads;
};

/// The row that `lookup` reaches in each iteration of `loop`, if it is one that
/// the table has.
std::optional<Shape> findRows(scf::ForOp loop, LookupOpInterface lookup);
/// Whether `rows` has each number below `count` once.
bool isPermutation(Shape rows, int64_t count);

/// The stacks of `loop` that are written at one index and read at one index, if
/// each row is written once and each read is of a row.
SmallVector<Stack> findStacks(scf::ForOp loop);

/// Has `loop` stack each of `values` too, at `index`. Returns the new loop,
/// whose last results those stacks are.
scf::ForOp addStacks(scf::ForOp loop, ArrayRef<Value> values, Value index);

/// Has `loop` stack, at the index `written`, the values of its body that the
/// backward loop uses. That reads them at the index `read`.
void stackEscapingValues(scf::ForOp loop, Value written, Value read);

/// Goes back from `value` through reshapes, and broadcasts that add only
/// dimensions of size 1, until it has `shape` or there are no more.
Value skipRowMajorMoves(Value value, ArrayRef<int64_t> shape);
/// Replaces `value`, and the reshapes of it, by reshapes of `source`.
void replaceByReshapes(Value value, Value source);

/// Lets backward loops use the values of their forward loops directly, so that
/// a rewrite can follow them as it would in unrolled layers. The function is
/// not valid until `close` has stacked what is used then.
class OpenStacks {
public:
  explicit OpenStacks(func::FuncOp function);
  void close();

private:
  struct Loop {
    Block *body;
    Value written, read;
  };
  func::FuncOp function;
  SmallVector<Loop> loops;
};

/// Replaces `loop` by one without `stacks`, which nothing reads any more.
void removeStacks(scf::ForOp loop, ArrayRef<Stack> stacks);

/// Removes from every loop the stacks that it fills and nothing reads. Returns
/// whether there were any.
bool removeUnreadStacks(func::FuncOp function);

/// If `stack` is a result of a loop that writes each of its rows once, has the
/// loop add them to `sum` instead, and returns the new result. Otherwise
/// returns null.
Value accumulateRows(Value stack, Value sum);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STACKS_H
