//===- Match.h - Recognize attention and its gradient -----------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_ATTENTION_MATCH_H
#define SPMD_LIB_TRANSFORMS_ATTENTION_MATCH_H

#include "Conditions.h"
#include "Spmd/Dialect/Sharding.h"
#include <map>
#include <variant>

namespace mlir::spmd::attention {

/// An attention as the program has it.
struct Match {
  /// A tensor that is `factor` times a result of the attention.
  struct Result {
    Element tensor;
    double factor;
  };

  /// Of the loops of the scores.
  Shape sizes;
  int queries, keys;
  /// It has all but the tensors.
  Attention options;
  /// That in which the weights meet the values.
  Type type;
  /// The query, the key, the value and the output's gradient, by role.
  std::map<unsigned, Element> operands;
  /// The bias is their sum.
  SmallVector<Result, 1> biases;
  /// All but the band.
  Conjunction conditions;
  std::map<unsigned, Result> results;
  /// For the remark, and for the new ops' origin.
  Operation *softmax;
};

/// Why something that looks like attention cannot become the op.
struct NearMiss {
  std::string reason;
};

/// What `op` is the denominator of. It is neither unless it is a softmax of dot
/// products that weighs some values.
std::variant<std::monostate, Match, NearMiss>
matchAttention(const Dataflow &dataflow, linalg::GenericOp op);

/// Builds the op, and its gradient if there is one. Adds the values that they
/// stand for to `replacements`. Operands may not dominate the ops yet.
SmallVector<AttentionOp, 2>
buildAttention(const Dataflow &dataflow, const Match &match,
               SmallVectorImpl<std::pair<Value, Value>> &replacements);

} // namespace mlir::spmd::attention

#endif // SPMD_LIB_TRANSFORMS_ATTENTION_MATCH_H
