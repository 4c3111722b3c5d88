//===- StageRows.h - Give each stage its rows of a stack --------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_STAGES_STAGEROWS_H
#define SPMD_LIB_TRANSFORMS_STAGES_STAGEROWS_H

#include "Spmd/Dialect/Pipeline.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// Moves between a stack in the user's order, whose row `rows[i]` belongs to
/// layer i, and each stage's own rows in its own order.
class StageRows {
public:
  explicit StageRows(const PipelineSchedule &schedule);

  /// The type of a stage's part of `stack`.
  Shape getLocalShape(Value stack) const;
  Value distribute(ImplicitLocOpBuilder &b, Value stack,
                   ArrayRef<int64_t> rows);
  /// Undoes that. `rows` has every row of the stack.
  Value collect(ImplicitLocOpBuilder &b, Value local, ArrayRef<int64_t> rows);

  /// If all those moves only permute rows, and lead to and from the arguments
  /// and results of `function`, has it keep these in the order of the stages
  /// instead.
  bool storeInStageOrder(func::FuncOp function);
  /// Otherwise, has the stages split another dimension while rows change
  /// places. A move is then one all-to-all, and no device holds a whole stack.
  void pinMoves(const Mesh &mesh, const Axes &stages);

private:
  Value takeRows(ImplicitLocOpBuilder &b, Value table, ArrayRef<int32_t> rows,
                 bool enters);

  int64_t numStages, rowsPerStage;
  /// Of each layer, among the rows of all stages.
  SmallVector<int32_t> places;
  /// The lookups that do move rows, and for each, its tensor in the user's
  /// order.
  SmallVector<std::pair<Operation *, Value>> moves;
  bool onlyPermutes;
  /// Whether each layer has weights of its own, which no sharding can put on
  /// one stage.
  bool hasSeparateRows = false;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STAGES_STAGEROWS_H
