//===- MpiCollectives.h - Collectives as calls of MPI -----------*- C++ -*-===//

#ifndef SPMD_LIB_CONVERSION_MPICOLLECTIVES_H
#define SPMD_LIB_CONVERSION_MPICOLLECTIVES_H

#include "Spmd/Dialect/Sharding.h"
#include "mlir/IR/Builders.h"

namespace mlir::spmd {

/// Where a process stands among the others.
struct MpiWorld {
  const Mesh &mesh;
  Value communicator;
  /// An index.
  Value rank;
};

/// The result of the collective `op`, made by blocking calls.
FailureOr<Value> expandCollective(ImplicitLocOpBuilder &b,
                                  const MpiWorld &world, Operation *op);

} // namespace mlir::spmd

#endif // SPMD_LIB_CONVERSION_MPICOLLECTIVES_H
