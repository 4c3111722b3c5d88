//===- ProductCalls.h - What a CPU can save around a product ----*- C++ -*-===//

#ifndef SPMD_CODEGEN_PRODUCTCALLS_H
#define SPMD_CODEGEN_PRODUCTCALLS_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// Whether `next`, such as a bias, an activation or a residual, can run on each
/// block of the result of `product` as soon as that is complete, and should.
bool isEpilogue(const Schedule &schedule, const Task &product,
                const Task &next);

/// The buffers that products read several times between two writes, as they
/// read the weights of a recurrent network. The runtime may keep those packed.
/// The number of such a buffer is its key there.
class ReusedOperands {
public:
  explicit ReusedOperands(const Schedule &schedule);

  /// Negative if `operand` is not one of them.
  int64_t getKey(const View &operand) const {
    return !operand.row && lastWrites.contains(operand.buffer)
               ? int64_t(operand.buffer)
               : -1;
  }
  /// Those whose values are complete after task `number`. At -1, it is those
  /// that no task writes.
  SmallVector<unsigned> getWrittenBy(int64_t number) const {
    return written.lookup(number);
  }

private:
  DenseMap<unsigned, int64_t> lastWrites;
  DenseMap<int64_t, SmallVector<unsigned>> written;
};

} // namespace mlir::spmd

#endif // SPMD_CODEGEN_PRODUCTCALLS_H
