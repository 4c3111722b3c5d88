//===- LookupCounts.h - Count lookups on sample inputs ----------*- C++ -*-===//

#ifndef SPMD_EXECUTION_LOOKUPCOUNTS_H
#define SPMD_EXECUTION_LOOKUPCOUNTS_H

#include "Spmd/Tensors/TensorFiles.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::spmd {

/// How often `samples` look up each row of the table that balancing `argument`
/// would reorder. Only what the indices come from is read and evaluated.
FailureOr<std::vector<int64_t>> tallyLookups(ModuleOp module, StringRef entry,
                                             int64_t argument,
                                             ArrayRef<std::string> samples,
                                             NoteFn note);

} // namespace mlir::spmd

#endif // SPMD_EXECUTION_LOOKUPCOUNTS_H
