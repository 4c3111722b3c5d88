//===- Verifiers.h - Checks that several ops share --------------*- C++ -*-===//

#ifndef SPMD_LIB_DIALECT_VERIFIERS_H
#define SPMD_LIB_DIALECT_VERIFIERS_H

#include "Spmd/Dialect/Sharding.h"

namespace mlir::spmd {

FailureOr<Mesh> lookupMesh(Operation *user, FlatSymbolRefAttr symbol,
                           EmitErrorFn emitError);

/// Checks that `axes` can be a group of devices in the mesh `symbol`.
LogicalResult verifyGroup(Operation *op, FlatSymbolRefAttr symbol,
                          AxesAttr axes);

/// Checks that all these axes are in `mesh`, and that none is used twice.
LogicalResult verifyAxes(const Mesh &mesh, ArrayRef<AxesAttr> dims,
                         EmitErrorFn emitError, ArrayRef<AxisAttr> partial = {},
                         ArrayRef<AxisAttr> replicated = {});

/// Checks the schedule of `function`, and that its mesh has those stages.
LogicalResult verifyPipeline(Operation *function, PipelineAttr attr);

} // namespace mlir::spmd

#endif // SPMD_LIB_DIALECT_VERIFIERS_H
