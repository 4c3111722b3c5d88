//===- EndResult.h - A result of the embedding or the loss ------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_STAGES_ENDRESULT_H
#define SPMD_LIB_TRANSFORMS_STAGES_ENDRESULT_H

#include "Spmd/Dialect/Pipeline.h"
#include "StepParts.h"

namespace mlir::spmd {

/// A result of the loop over micro-batches that no layer updates, such as the
/// loss. Every stage has one of its own. What this builds goes before the loop.
class EndResult {
public:
  /// It is result `number` of that loop.
  EndResult(const StepParts &step, const PipelineSchedule &schedule,
            unsigned number);

  /// Whether the stages could each compute a part of every result of the loss.
  static bool canShareLoss(const StepParts &step);

  /// What a stage starts from.
  Value buildStart() const;
  /// The result for the whole batch, given what a stage ends with.
  Value buildTotal(Value own) const;

private:
  Operation *loop;
  Location loc;
  Value init;
  int64_t numStages;
  /// How the stages' values combine. Without it, that of `owner` is the result.
  std::optional<Combiner> combiner;
  int64_t owner = 0;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STAGES_ENDRESULT_H
