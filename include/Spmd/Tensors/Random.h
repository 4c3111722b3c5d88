//===- Random.h - Random arguments ------------------------------*- C++ -*-===//

#ifndef SPMD_TENSORS_RANDOM_H
#define SPMD_TENSORS_RANDOM_H

#include "Spmd/Tensors/TensorFiles.h"

namespace mlir::spmd {

/// Seeded arguments of a scale that keeps a model's values moderate. Integers
/// are below `bound`. An element depends only on its position, so each process
/// can draw just its own.
std::vector<ArgumentReader> drawArguments(llvm::ArrayRef<TensorSpec> specs,
                                          uint64_t seed, int64_t bound);

} // namespace mlir::spmd

#endif // SPMD_TENSORS_RANDOM_H
