//===- TorchOps.h - The ops that torch-mlir adds to linalg ------*- C++ -*-===//
//
// torch-mlir leaves running sums, sorts and scatters in a dialect of its own,
// `tm_tensor`, among ops of linalg. Each has a counterpart in ours.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_IMPORT_TORCHOPS_H
#define SPMD_LIB_IMPORT_TORCHOPS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::spmd {

/// Parses the custom form of the op that `state` names.
ParseResult parseTorchOp(OpAsmParser &parser, OperationState &state);

bool hasTorchOps(ModuleOp module);
LogicalResult importTorchOps(ModuleOp module);

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_TORCHOPS_H
