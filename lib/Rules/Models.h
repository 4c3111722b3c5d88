//===- Models.h - The rules of each family of ops ---------------*- C++ -*-===//

#ifndef SPMD_LIB_RULES_MODELS_H
#define SPMD_LIB_RULES_MODELS_H

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"

namespace mlir::spmd {

void attachLinalgRules(MLIRContext &context);
void attachTensorRules(MLIRContext &context);
void attachAttentionRules(MLIRContext &context);
void attachExpertRules(MLIRContext &context);
void attachIndexingRules(MLIRContext &context);
void attachOpaqueRules(MLIRContext &context);
void attachStageRules(MLIRContext &context);
void attachSummaryRules(MLIRContext &context);

/// The sets of `body`'s arguments in which what it yields is linear.
SmallVector<SmallVector<unsigned, 2>, 2> getLinearSets(Block &body);

/// Whether the ops that make `scalar` show that it is never zero.
bool isNonZero(Value scalar);

template <typename OpT, auto HowStored>
struct StorageModel
    : StorageOpInterface::ExternalModel<StorageModel<OpT, HowStored>, OpT> {
  Storage getStorage(Operation *op) const {
    if constexpr (std::is_same_v<decltype(HowStored), Storage>)
      return HowStored;
    else
      return HowStored(cast<OpT>(op));
  }
};

/// All that is known of an op. `HowStored` is a `Storage`, or a function that
/// gives one.
template <typename OpT, auto HowStored, ShardingRule (*GetRule)(OpT),
          SmallVector<Value> (*BuildLocal)(OpT, LocalBuilder &) = nullptr>
struct Model : ShardableOpInterface::ExternalModel<
                   Model<OpT, HowStored, GetRule, BuildLocal>, OpT> {
  ShardingRule getShardingRule(Operation *op) const {
    return GetRule(cast<OpT>(op));
  }
  SmallVector<Value> buildLocal(Operation *op, LocalBuilder &local) const {
    if constexpr (BuildLocal != nullptr)
      return BuildLocal(cast<OpT>(op), local);
    return local.cloneOp();
  }
  static void attach(MLIRContext &context) {
    OpT::template attachInterface<Model, StorageModel<OpT, HowStored>>(context);
  }
};

/// A rule for the tensors of `op`, with every dimension whole.
inline ShardingRule getWholeRule(Operation *op) {
  return ShardingRule::whole(op->getOperandTypes(), op->getResultTypes());
}

template <typename OpT>
ShardingRule getIdentityRule(OpT op) {
  auto rule =
      ShardingRule::identity(op->getOperandTypes(), op->getResultTypes());
  rule.setParallelUnordered();
  return rule;
}

} // namespace mlir::spmd

#endif // SPMD_LIB_RULES_MODELS_H
