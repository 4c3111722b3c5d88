//===- ProductCalls.h - What can be saved around a product ------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_PRODUCTCALLS_H
#define SPMD_LIB_CODEGEN_PRODUCTCALLS_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// Whether `next`, such as a bias, an activation or a residual, can run on each
/// block of the result of `product` as soon as that is complete.
bool isEpilogue(const Schedule &schedule, const Task &product,
                const Task &next);
/// The same, and whether a CPU gains by it.
bool isCpuEpilogue(const Schedule &schedule, const Task &product,
                   const Task &next);

/// The buffers that products read again between two writes, as they read the
/// weights of a recurrent network, or the same weights in the next step. A CPU
/// may keep those packed. The number of such a buffer is its key there.
class ReusedOperands {
public:
  explicit ReusedOperands(const Schedule &schedule);

  /// Negative if source `operand` of `product` is not one of them.
  int64_t getKey(const Task &product, unsigned operand) const;
  /// Those whose values are complete after task `number`.
  SmallVector<unsigned> getWrittenBy(int64_t number) const {
    return written.lookup(number);
  }

  /// Those that are arguments of the step.
  llvm::SetVector<unsigned> arguments;

private:
  const Schedule &schedule;
  DenseSet<unsigned> reusedInStep;
  DenseMap<int64_t, SmallVector<unsigned>> written;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_PRODUCTCALLS_H
