//===- Cudnn.h - Attention as a call of cuDNN -------------------*- C++ -*-===//

#ifndef SPMD_LIB_EXPORT_CUDNN_H
#define SPMD_LIB_EXPORT_CUDNN_H

#include "Exporter.h"
#include "Spmd/Dialect/Attention.h"

namespace mlir::spmd {

/// The results of `attention` from XLA's call of cuDNN, if that takes it.
std::optional<Values> callCudnn(Exporter &exporter, const Attention &attention);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_CUDNN_H
