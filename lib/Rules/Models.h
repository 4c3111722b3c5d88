//===- Models.h - The rules of each family of ops ---------------*- C++ -*-===//

#ifndef SPMD_LIB_RULES_MODELS_H
#define SPMD_LIB_RULES_MODELS_H

#include "Spmd/Rules/Shardable.h"

namespace mlir::spmd {

void attachLinalgRules(MLIRContext &context);
void attachTensorRules(MLIRContext &context);
void attachIndexingRules(MLIRContext &context);
void attachSummaryRules(MLIRContext &context);

/// The sets of `body`'s arguments in which what it yields is linear.
SmallVector<SmallVector<unsigned, 2>, 2> getLinearSets(Block &body);

struct Progression {
  int64_t start, step;
};
/// Succeeds if `indices`, of rank 0 or 1, are constants at even distances.
std::optional<Progression> matchProgression(Value indices);

/// Makes an interface of two functions.
template <typename OpT, ShardingRule (*GetRule)(OpT),
          SmallVector<Value> (*BuildLocal)(OpT, LocalBuilder &) = nullptr>
struct Model
    : ShardableOpInterface::ExternalModel<Model<OpT, GetRule, BuildLocal>,
                                          OpT> {
  ShardingRule getShardingRule(Operation *op) const {
    return GetRule(cast<OpT>(op));
  }
  SmallVector<Value> buildLocal(Operation *op, LocalBuilder &local) const {
    if constexpr (BuildLocal != nullptr)
      return BuildLocal(cast<OpT>(op), local);
    return local.cloneOp();
  }
  static void attach(MLIRContext &context) {
    OpT::template attachInterface<Model>(context);
  }
};

/// A rule for the tensors of `op`, with every dimension whole.
inline ShardingRule getWholeRule(Operation *op) {
  return ShardingRule::whole(op->getOperandTypes(), op->getResultTypes());
}

template <typename OpT>
ShardingRule getIdentityRule(OpT op) {
  return ShardingRule::identity(op->getOperandTypes(), op->getResultTypes());
}

} // namespace mlir::spmd

#endif // SPMD_LIB_RULES_MODELS_H
