//===- Policies.h - Choices that users make by name -------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_POLICIES_H
#define SPMD_SUPPORT_POLICIES_H

namespace mlir::spmd {

// Passes.td says what each value means.
enum class GatherPolicy { Ignore, Remark, Error };
enum class PlanKind { Propagate, Minimize };
enum class PartialSums { Auto, F32 };
enum class RecomputePolicy { Auto, None };
enum class SchedulePolicy {
  Auto,
  OneForwardOneBackward,
  Interleaved,
  ZeroBubble,
  GPipe,
  SharedLoss
};
enum class Engine { Runtime, Xla };
enum class AdvicePolicy { Auto, Full, Off };

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_POLICIES_H
