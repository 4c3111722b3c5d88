//===- CpuKernels.h - The loops of one step, for a CPU ----------*- C++ -*-===//

#ifndef SPMD_LIB_LOWERING_CPUKERNELS_H
#define SPMD_LIB_LOWERING_CPUKERNELS_H

#include "Elements.h"

namespace mlir::spmd {

/// Emits the body of the kernel for `emitter`'s step. Returns the count, if the
/// step counts lookups.
Value emitCpuKernel(ElementEmitter &emitter);

} // namespace mlir::spmd

#endif // SPMD_LIB_LOWERING_CPUKERNELS_H
