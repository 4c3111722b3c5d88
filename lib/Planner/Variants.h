//===- Variants.h - Programs that trade time for memory ---------*- C++ -*-===//
//
// A variant of a step computes the same values with less memory. It has some
// number of micro-batches, recomputes more or less, and takes its largest
// temporaries in chunks. Planning one takes a solve, so an estimate of memory
// first rules out those that cannot fit.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PLANNER_VARIANTS_H
#define SPMD_LIB_PLANNER_VARIANTS_H

#include "Effort.h"
#include "Spmd/Planner/Planner.h"
#include "Spmd/Utils/Program.h"

namespace mlir::spmd {

/// The size from which a temporary that `devices` share is computed in chunks.
int64_t getMaxTemporaryBytes(int64_t budget, int64_t devices);

/// About the least that a device holds at the peak under any plan: its share of
/// what the whole function does. It fails if the annotations disagree.
FailureOr<double> estimateLeastPeak(func::FuncOp function, const Mesh &mesh);

/// A device's share of the arguments, and `margin` times the rest of `budget`.
double getAllowedPeak(func::FuncOp function, const Mesh &mesh, int64_t budget,
                      double margin);

/// What the best plan of a variant comes to, whether or not it fits.
struct Verdict {
  double seconds;
  int64_t peakBytes;
  /// Whether more memory would give a faster plan.
  bool isCramped;
};
/// Plans a variant that works on `batch` examples at a time.
using PlanFn = function_ref<FailureOr<Verdict>(func::FuncOp, int64_t batch)>;

/// Offers `plan` the variants of `function` that may fit in `budget`, and beat
/// `whole`. That is the verdict on the function itself, if it has been planned.
LogicalResult searchVariants(func::FuncOp function, const Mesh &mesh,
                             const Cluster &cluster,
                             const PlannerOptions &options,
                             const Effort &effort, int64_t budget,
                             std::optional<Verdict> whole, PlanFn plan);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_VARIANTS_H
