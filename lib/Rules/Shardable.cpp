//===- Shardable.cpp - Attach sharding rules to ops -----------------------===//

#include "Models.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "Spmd/Dialect/Attention.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::spmd;

#include "Spmd/Rules/ShardableOpInterface.cpp.inc"

RankedTensorType LocalBuilder::getResultType(unsigned result) const {
  return rule.results[result].type.clone(
      getLocalResultShape(rule, strategy, result));
}

bool LocalBuilder::isUneven(unsigned factor) const {
  return rule.factors[factor].size % strategy.axes[factor].getSize() != 0;
}

Value LocalBuilder::buildStart(ImplicitLocOpBuilder &at,
                               unsigned factor) const {
  const Axes &axes = strategy.axes[factor];
  Value coordinate = CoordinateOp::create(at, at.getIndexType(),
                                          mesh.getSymbol(), mesh.getAttr(axes));
  return arith::MulIOp::create(
      at, coordinate,
      buildNumber(at, at.getIndexType(),
                  axes.getBlockSize(rule.factors[factor].size)));
}

Value LocalBuilder::buildIsReal(ImplicitLocOpBuilder &at, unsigned factor,
                                unsigned loop) const {
  Value start = buildStart(at, factor);
  Value index =
      arith::AddIOp::create(at, start, linalg::IndexOp::create(at, loop));
  return arith::CmpIOp::create(
      at, arith::CmpIPredicate::slt, index,
      buildNumber(at, at.getIndexType(), rule.factors[factor].size));
}

void LocalBuilder::fillPadding(unsigned operand, Value fill) {
  Value &value = operands[operand];
  for (auto [position, dim] : llvm::enumerate(rule.operands[operand].dims)) {
    if (dim.factors.size() != 1 || !isUneven(dim.factors[0]) ||
        rule.factors[dim.factors[0]].kind == Factor::Parallel)
      continue;
    value = buildElementwise(
        b, getShape(value), getElementTypeOrSelf(value), {value, fill},
        [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
          return arith::SelectOp::create(
              at, buildIsReal(at, dim.factors[0], position), x[0], x[1]);
        });
  }
}

Value LocalBuilder::gatherSummaries(Value value, const TensorRule &like) const {
  SmallVector<Axes> dims;
  Shape shape(getShape(value));
  for (auto [dim, size] : llvm::zip_equal(like.dims, shape)) {
    bool isSummarized = dim.factors.size() == 1 &&
                        rule.factors[dim.factors[0]].kind == Factor::Summarized;
    dims.push_back(isSummarized ? getDimAxes(dim, strategy) : Axes());
    size *= dims.back().getSize();
  }
  return AllGatherOp::create(
      b, cast<RankedTensorType>(value.getType()).clone(shape), value,
      mesh.getSymbol(), mesh.getAttr(dims),
      /*joined=*/b.getUnitAttr());
}

std::optional<Value> LocalBuilder::place(function_ref<Value()> dest) const {
  std::optional<Exchange> placement = getPlacement(rule, strategy);
  if (!placement)
    return std::nullopt;
  SmallVector<Value> sources;
  for (auto [tensor, value] : llvm::zip(rule.operands, operands))
    if (isPlaced(tensor))
      sources.push_back(value);
  return exchange(*placement, sources, dest());
}

Value LocalBuilder::mirror(Value value, const Axes &axes) const {
  Shape shape{1};
  llvm::append_range(shape, getShape(value));
  Value traded = exchange(getMirrorExchange(shape, axes),
                          buildReshape(b, value, shape), Value());
  return buildReshape(b, traded, getShape(value));
}

Operation *LocalBuilder::clone(ValueRange newOperands,
                               TypeRange resultTypes) const {
  Operation *copy = b.insert(op->clone());
  copy->setOperands(newOperands);
  // One at a time would leave the context a new dictionary for each.
  NamedAttrList attrs(copy->getRawDictionaryAttrs());
  for (StringRef name : {kIdAttr, kShardingAttr, kStrategyAttr})
    attrs.erase(name);
  copy->setDiscardableAttrs(attrs.getDictionary(b.getContext()));
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), resultTypes))
    result.setType(type);
  for (Region &region : copy->getRegions())
    region.walk([&](Operation *nested) {
      for (OpOperand &operand : nested->getOpOperands())
        if (Value captured = scalars.lookupOrNull(operand.get()))
          operand.set(captured);
    });
  return copy;
}

SmallVector<Value> LocalBuilder::cloneOp() const {
  SmallVector<Type> types(op->getResultTypes());
  for (auto [i, type] : llvm::enumerate(types))
    if (rule.results[i].type)
      type = getResultType(i);
  return clone(operands, types)->getResults();
}

template <typename OpT>
static SmallVector<Value> forwardOperand(OpT, LocalBuilder &local) {
  return local.operands;
}

/// For an op that leaves nothing in the per-device program.
template <typename OpT>
static void attachForwardingRule(MLIRContext &context) {
  Model<OpT, Storage::Alias, getIdentityRule<OpT>, forwardOperand<OpT>>::attach(
      context);
}

/// One partial member is no reason to make the other so.
static ShardingRule getGroupRule(ShardingGroupOp op) {
  ShardingRule rule = getIdentityRule(op);
  rule.linearSets.clear();
  return rule;
}

void spmd::registerShardingRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attachLinalgRules(*context);
  });
  registry.addExtension(
      +[](MLIRContext *context, tensor::TensorDialect *,
          arith::ArithDialect *) { attachTensorRules(*context); });
  registry.addExtension(+[](MLIRContext *context, SpmdDialect *) {
    attachAttentionRules(*context);
    attachExpertRules(*context);
    attachIndexingRules(*context);
    attachOpaqueRules(*context);
    attachStageRules(*context);
    attachSummaryRules(*context);
    attachForwardingRule<BarrierOp>(*context);
    attachForwardingRule<ConstraintOp>(*context);
    attachForwardingRule<ReshardOp>(*context);
    Model<ShardingGroupOp, Storage::Alias, getGroupRule,
          forwardOperand<ShardingGroupOp>>::attach(*context);
    SliceOp::attachInterface<StorageModel<SliceOp, Storage::View>>(*context);
  });
}

ShardingRule spmd::getShardingRule(Operation *op) {
  auto shardable = dyn_cast<ShardableOpInterface>(op);
  ShardingRule rule =
      shardable ? shardable.getShardingRule() : getWholeRule(op);
  if (rule.isProduct && rule.flops == 0) {
    rule.isLibraryCall = true;
    rule.flops = 2;
  }
  return rule;
}

GeneratedValues::GeneratedValues(Block &body) {
  // Each user makes its own part again, so a long chain is not worth it.
  constexpr unsigned kMaxDepth = 24;
  walkProgram(body, [&](Operation *op) {
    if (op->getNumResults() != 1 || !isTensor(op->getResult(0)))
      return;
    if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
      if (generic.getNumReductionLoops() != 0 ||
          !llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
            return map.isProjectedPermutation(/*allowZeroInResults=*/true);
          }))
        return;
    } else if (!isa<tensor::EmptyOp, tensor::ExpandShapeOp>(op) &&
               !(isa<arith::ConstantOp>(op) &&
                 getSplatValue(op->getResult(0)))) {
      return;
    }
    unsigned depth = 0;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup_or(operand, kMaxDepth) + 1);
    if (depth <= kMaxDepth)
      depths[op->getResult(0)] = depth;
  });
}

Arithmetic spmd::getArithmetic(Operation *op) {
  // Each task of a schedule asks, and a whole rule is slow to make.
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    double points = llvm::product_of(getLoopSizes(generic), 1.0);
    if (isContraction(generic))
      return {.flops = 2 * points};
    return {.instructions = points * countInstructions(op->getRegion(0))};
  }
  if (auto attention = dyn_cast<AttentionOp>(op))
    return {.flops = Attention(attention).getFlops()};
  if (op->getNumRegions() == 0 && !isForeign(op) &&
      !isa<GroupedMatmulOp, RoutedMatmulOp>(op))
    return {};
  ShardingRule rule = getShardingRule(op);
  return {rule.flops * rule.getNumPoints(),
          rule.instructions * rule.getNumPoints()};
}
