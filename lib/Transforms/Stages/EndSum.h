//===- EndSum.h - A result of the embedding or the loss ---------*- C++ -*-===//

#ifndef SPMD_TRANSFORMS_STAGES_ENDSUM_H
#define SPMD_TRANSFORMS_STAGES_ENDSUM_H

#include "Spmd/Dialect/Pipeline.h"
#include "StepParts.h"

namespace mlir::spmd {

/// A result of the loop over micro-batches that no layer updates, such as the
/// loss. Every stage has one of its own. What this builds goes before the loop.
class EndSum {
public:
  /// It is result `number` of that loop.
  EndSum(const StepParts &step, const PipelineSchedule &schedule,
         unsigned number);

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

#endif // SPMD_TRANSFORMS_STAGES_ENDSUM_H
