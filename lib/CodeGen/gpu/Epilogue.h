//===- Epilogue.h - What cuBLASLt does after a product ----------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_GPU_EPILOGUE_H
#define SPMD_LIB_CODEGEN_GPU_EPILOGUE_H

#include "Spmd/Schedule/Schedule.h"
#include "spmd/step.h"

namespace mlir::spmd {

/// A kernel that computes `activation(product + bias + addend)`.
struct GpuEpilogue {
  /// Present if the task after task `number` has that form, and nothing else
  /// reads the product.
  static std::optional<GpuEpilogue> match(const Schedule &schedule,
                                          size_t number);

  SpmdActivation activation = SpmdActivationNone;
  /// Among the sources of that task. A bias has an element for each column.
  std::optional<unsigned> bias, addend;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_GPU_EPILOGUE_H
