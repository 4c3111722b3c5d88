//===- Conditions.h - What a mask of attention allows -----------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_ATTENTION_CONDITIONS_H
#define SPMD_LIB_TRANSFORMS_ATTENTION_CONDITIONS_H

#include "Dataflow.h"
#include "Spmd/Dialect/Attention.h"

namespace mlir::spmd::attention {

struct Condition {
  enum Kind {
    /// The index of `loop` less that of the key is within the two distances.
    Band,
    /// The two tensors are equal. Only the second depends on the key.
    Segments,
    /// The one tensor is true, or with `isNegated` false.
    Mask
  };
  Kind kind = Mask;
  SmallVector<Element, 2> tensors;
  bool isNegated = false;
  int loop = kUnit;
  int64_t minDistance = -Attention::kFar, maxDistance = Attention::kFar;
};

using Conjunction = SmallVector<Condition, 2>;

/// If `element` is always 0 or 1, the conditions that hold exactly where it is
/// `value`. `keys` is the loop over the keys.
std::optional<Conjunction> findConditions(const Dataflow &dataflow, int keys,
                                          const Element &element, bool value);

} // namespace mlir::spmd::attention

#endif // SPMD_LIB_TRANSFORMS_ATTENTION_CONDITIONS_H
