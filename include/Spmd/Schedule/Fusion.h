//===- Fusion.h - Which ops share a kernel ----------------------*- C++ -*-===//
//
// A value is stored, or else inlined: computed again, element by element, in
// each kernel that uses it. A kernel computes a fusion group, which is one or
// more stored results and the inlined values that they need. Here one kernel
// reads g, m and p once, and writes both results:
//
//   %scaled = mul %g, 0.1      {spmd.inlined}
//   %m2 = add %m, %scaled      {spmd.group = 0}
//   %p2 = sub %p, %m2          {spmd.group = 0}
//
// The decisions are made once, after partitioning, and stay in the IR. Any
// marks give the right values, since only neighbours that can share a kernel
// do.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SCHEDULE_FUSION_H
#define SPMD_SCHEDULE_FUSION_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// What one kernel computes.
struct FusionGroup {
  FusionGroup() = default;
  /// Collects all that `values` need, back to those that are stored.
  FusionGroup(ValueRange values, function_ref<bool(Value)> isStored);

  /// The gathers among its ops.
  auto getLookups() const {
    return llvm::make_filter_range(ops, llvm::IsaPred<LookupOpInterface>);
  }

  struct Input {
    Value value;
    /// Whether it is read only at the position that is being computed.
    bool isAligned;
  };

  SmallVector<Value, 1> values;
  SmallVector<Operation *, 0> ops;
  SmallVector<Input, 0> inputs;
};

/// Reads the decisions that a program holds, and makes those that it lacks.
class Fusion {
public:
  explicit Fusion(Block &body);

  bool isInlined(Value value) const { return inlined.contains(value); }
  bool isInlined(Operation *op) const {
    return op->getNumResults() == 1 && isInlined(op->getResult(0));
  }

  /// The results that one kernel computes, from that of `first` on.
  SmallVector<Value, 1> getGroupResults(Operation *first) const;
  /// Those of them that it has to store, since something else reads them.
  SmallVector<Value, 1> getEscaping(ArrayRef<Value> results) const;

  /// Groups the stored ops as they now stand, and writes all decisions into the
  /// program.
  void record() const;

  /// Whether a contraction only weights and adds up rows that it looks up. A
  /// kernel can skip the rows of other devices, where BLAS would need them all.
  bool isSparseProduct(linalg::GenericOp op) const;

private:
  /// With `decides`, it ignores the groups that the program holds.
  SmallVector<Value, 1> growGroup(Operation *first, bool decides) const;

  Block &body;
  DenseSet<Value> inlined;
};

/// The values of `body` that are not worth storing. An op that is marked as
/// inlined or stored stays so.
DenseSet<Value> chooseInlinedValues(Block &body);

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_FUSION_H
