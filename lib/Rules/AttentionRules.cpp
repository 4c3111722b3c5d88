//===- AttentionRules.cpp - How attention splits --------------------------===//
//
// The batch, the heads and the queries split. With split queries, the keys and
// values are gathered, or for a sliding window, reached through a halo. An
// all-to-all from the sequence to the heads, as in Ulysses, is a plain reshard.
//
//===----------------------------------------------------------------------===//

#include "Models.h"
#include "Spmd/Dialect/Attention.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;
using enum Attention::Loop;

/// Whether the keys are split as the queries are, and reached through a halo.
static bool usesHalo(const Attention &attention, ArrayRef<int64_t> sizes) {
  int64_t length = sizes[attention.getLoop(Queries)];
  // A row that allowed nothing would need every key.
  bool allowsDiagonal = attention.minDistance <= 0 &&
                        attention.maxDistance >= 0 &&
                        attention.tensors.size() == FirstMask &&
                        attention.tensors[QuerySegments].value ==
                            attention.tensors[KeySegments].value;
  return allowsDiagonal && !attention.has(Bias) &&
         length == sizes[attention.getLoop(Keys)] &&
         attention.maxDistance - attention.minDistance <= length / 2;
}

static ShardingRule getRule(AttentionOp op) {
  Attention attention(op);
  Shape sizes = attention.getLoopSizes();
  unsigned queries = attention.getLoop(Queries), keys = attention.getLoop(Keys);
  bool hasHalo = usesHalo(attention, sizes);

  ShardingRule rule = getWholeRule(op);
  for (auto [loop, size] : llvm::enumerate(sizes))
    rule.addFactor({.size = size,
                    .kind = loop <= queries ? Factor::Parallel : Factor::Whole,
                    .isOrdered = loop >= queries});
  rule.factors[queries].isSkewed = attention.hasBand() && !hasHalo &&
                                   (attention.minDistance == -Attention::kFar ||
                                    attention.maxDistance == Attention::kFar);
  for (auto [tensor, attr] :
       llvm::zip(llvm::concat<TensorRule>(rule.operands, rule.results),
                 op.getMaps().getAsValueRange<AffineMapAttr>()))
    for (auto [dim, index] : llvm::zip(tensor.dims, attr.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        dim.factors = {loop.getPosition()};

  if (hasHalo) {
    // The gradient of a key needs every query that attends to it.
    for (TensorRule &operand : rule.operands) {
      for (DimRule &dim : operand.dims) {
        bool isKey = llvm::is_contained(dim.factors, keys);
        if (isKey || (attention.isGradient() &&
                      llvm::is_contained(dim.factors, queries)))
          dim = {dim.size,
                 {queries},
                 DimRule::Window,
                 isKey ? -attention.maxDistance : attention.minDistance,
                 /*step=*/1,
                 attention.maxDistance - attention.minDistance + 1};
      }
    }
    for (TensorRule &result : rule.results)
      for (DimRule &dim : result.dims)
        llvm::replace(dim.factors, keys, queries);
  }
  for (unsigned loop : llvm::seq(keys))
    if (!llvm::all_of(rule.results, [&](const TensorRule &result) {
          return result.hasFactor(loop);
        }))
      rule.factors[loop].kind = Factor::Reduced;

  rule.isLibraryCall = rule.isAttention = true;
  rule.flops = attention.getFlops() / rule.getNumPoints();
  return rule;
}

static PositionsAttr getPositions(const LocalBuilder &local, int64_t length,
                                  const Axes &axes, int64_t start = 0,
                                  int64_t direction = 1) {
  return PositionsAttr::get(
      local.b.getContext(), length, local.mesh.getAttr(axes),
      axes.empty() ? 0 : direction * axes.getBlockSize(length), start,
      /*shift=*/0);
}

static SmallVector<Value> buildWithHalo(Attention part, LocalBuilder &local) {
  unsigned factor = part.getLoop(Queries);
  const Axes &axes = local.strategy.axes[factor];
  int64_t length = local.rule.factors[factor].size;
  part.queries = getPositions(local, length, axes,
                              part.isGradient() ? part.minDistance : 0);
  part.keys = getPositions(local, length, axes, -part.maxDistance);
  part.build(local.b);
  return llvm::map_to_vector(part.getResultRoles(), [&](unsigned role) {
    bool isKey = part.findDim(role, Keys).has_value();
    return buildSlice(local.b, part.tensors[role].value,
                      *part.findDim(role, isKey ? Keys : Queries),
                      -(isKey ? part.keys : part.queries).getStart(),
                      axes.getBlockSize(length));
  });
}

/// Each device keeps the first half of its queries, and takes the second half
/// of its mirror image's. Then all have the same work under a causal mask.
static SmallVector<Value> buildBalanced(Attention own, LocalBuilder &local) {
  ImplicitLocOpBuilder &b = local.b;
  unsigned factor = own.getLoop(Queries);
  const Axes &axes = local.strategy.axes[factor];
  int64_t length = own.queries.getLength(), block = own.queries.getStride(),
          half = block / 2;
  Attention traded = own;
  traded.queries = getPositions(local, length, axes,
                                (axes.getSize() - 1) * block + half, -1);
  for (unsigned role : own.getOperandRoles()) {
    if (std::optional<unsigned> dim = own.findDim(role, Queries)) {
      Value &whole = own.tensors[role].value;
      traded.tensors[role].value =
          local.mirror(buildSlice(b, whole, *dim, half, block - half), axes);
      whole = buildSlice(b, whole, *dim, 0, half);
    }
  }
  own.build(b);
  traded.build(b);
  return llvm::map_to_vector(own.getResultRoles(), [&](unsigned role) -> Value {
    Value first = own.tensors[role].value, second = traded.tensors[role].value;
    if (std::optional<unsigned> dim = own.findDim(role, Queries))
      return tensor::ConcatOp::create(
          b, *dim, ValueRange{first, local.mirror(second, axes)});
    return buildSum(b, first, second);
  });
}

/// Makes the padding of the batch add nothing to a gradient that is summed over
/// it.
static void clearBatchPadding(Attention &part, LocalBuilder &local) {
  auto isPadded = [&](unsigned factor) {
    return local.isUneven(factor) &&
           local.rule.factors[factor].kind == Factor::Reduced;
  };
  if (llvm::none_of(llvm::seq(part.getLoop(Queries)), isPadded))
    return;
  for (auto [i, role] : llvm::enumerate(part.getOperandRoles())) {
    Type type = getElementTypeOrSelf(local.operands[i]);
    if (!isa<FloatType>(type))
      continue;
    // Against this maximum, every score has a weight of zero.
    double fill = role == Maximum ? INFINITY : role == Sum;
    local.fillPadding(i, buildSplat(local.b, {}, FloatAttr::get(type, fill)));
  }
}

/// Whether several devices compute each part.
static bool hasReplicas(const LocalBuilder &local) {
  int64_t numParts = 1;
  for (const Axes &axes : local.strategy.axes)
    numParts *= axes.getSize();
  for (Operation *op = local.op; op; op = op->getParentOp())
    if (isTickLoop(op))
      numParts *= getStageAxes(op, local.mesh).getSize();
  return numParts < local.mesh.getNumDevices();
}

static SmallVector<Value> buildLocal(AttentionOp op, LocalBuilder &local) {
  Attention part(op);
  Shape sizes = part.getLoopSizes();
  bool hasHalo = usesHalo(part, sizes);
  clearBatchPadding(part, local);
  for (auto [role, value] : llvm::zip(part.getOperandRoles(), local.operands))
    part.tensors[role].value = value;
  unsigned queries = part.getLoop(Queries);
  part.isUnique = part.isGradient() && !hasReplicas(local);
  if (!local.isSplit(queries)) {
    SmallVector<Value> results = local.cloneOp();
    results.front().getDefiningOp<AttentionOp>().setUnique(part.isUnique);
    return results;
  }

  part.mesh = local.mesh.getSymbol();
  if (hasHalo)
    return buildWithHalo(part, local);
  part.queries =
      getPositions(local, sizes[queries], local.strategy.axes[queries]);
  part.keys = getPositions(local, sizes[part.getLoop(Keys)], {});
  if (local.rule.factors[queries].isSkewed && part.queries.getStride() > 1)
    return buildBalanced(part, local);
  return part.build(local.b).getResults();
}

void spmd::attachAttentionRules(MLIRContext &context) {
  Model<AttentionOp, Storage::Computed, getRule, buildLocal>::attach(context);
}
