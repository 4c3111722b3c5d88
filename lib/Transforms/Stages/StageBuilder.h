//===- StageBuilder.h - Build the loop over ticks ---------------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_STAGES_STAGEBUILDER_H
#define SPMD_LIB_TRANSFORMS_STAGES_STAGEBUILDER_H

#include "StageRows.h"
#include "StepParts.h"

namespace mlir::spmd {

/// Puts a loop over the ticks of `schedule` in the place of the loop over
/// micro-batches.
void buildTickLoop(const StepParts &step, const PipelineSchedule &schedule,
                   StageRows &rows);

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_STAGES_STAGEBUILDER_H
