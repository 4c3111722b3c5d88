//===- Why.h - Trace a sharding to what decided it --------------*- C++ -*-===//
//
// Two values of an op that are split over one axis, with no reshard between,
// are split so for one another's sake. Following such pairs leads either to an
// annotation, or to nothing: then cost decided, and the heaviest op among them
// is priced with and without that split.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_REPORT_WHY_H
#define SPMD_REPORT_WHY_H

#include "Spmd/Report/Trial.h"

namespace mlir::spmd {

/// Why a value has its sharding.
struct Trace {
  /// Its name is a description, as "`h`, from the matmul at model.py:41".
  Tiling value;
  /// As "partial sum over tp", or empty.
  std::string partial;
  /// How many values of repeated layers it stands for.
  int64_t count = 1;

  struct Cause {
    /// The mesh axis that this explains; empty for a value that is whole.
    std::string axis;
    /// A sentence for each step from the value to the root.
    std::vector<std::string> steps;
    enum Root { Annotation, Cost, Default } root;
    /// A sentence on that annotation, cost or lack of either.
    std::string decision;
  };
  std::vector<Cause> causes;
};

/// Traces the values of the planned function `whole` that `queries` name, each
/// as `why=` takes it. Fails if one names nothing.
FailureOr<std::vector<Trace>> traceShardings(func::FuncOp whole,
                                             ArrayRef<std::string> queries,
                                             const Cluster &cluster);

} // namespace mlir::spmd

#endif // SPMD_REPORT_WHY_H
