//===- TensorRules.cpp - Rules of reshapes, slices and constants ----------===//

#include "Models.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::tensor;
using Values = SmallVector<Value>;

static ShardingRule getConstantRule(arith::ConstantOp op) {
  return getSplatValue(op) ? getIdentityRule(op) : getWholeRule(op);
}

static Storage getConstantStorage(arith::ConstantOp op) {
  return getSplatValue(op) ? Storage::Elementwise : Storage::Constant;
}

static Values buildConstant(arith::ConstantOp op, LocalBuilder &local) {
  if (TypedAttr splat = getSplatValue(op))
    return {buildSplat(local.b, local.getResultType().getShape(), splat)};
  return local.cloneOp();
}

/// Each dimension of the finer side is a factor, unless it has size 1.
template <typename OpT>
static ShardingRule getReshapeRule(OpT op) {
  ShardingRule rule = getWholeRule(op);
  bool expands = std::is_same_v<OpT, ExpandShapeOp>;
  TensorRule &fine = expands ? rule.results[0] : rule.operands[0];
  TensorRule &coarse = expands ? rule.operands[0] : rule.results[0];
  for (auto [product, group] :
       llvm::zip(coarse.dims, op.getReassociationIndices()))
    for (int64_t position : group) {
      DimRule &dim = fine.dims[position];
      if (dim.size == 1)
        continue;
      dim.factors = {rule.addFactor({dim.size})};
      product.factors.push_back(dim.factors[0]);
    }
  rule.setLinear();
  rule.setParallelUnordered();
  return rule;
}

static Values buildExpand(ExpandShapeOp op, LocalBuilder &local) {
  return {ExpandShapeOp::create(local.b, local.getResultType(),
                                local.operands[0],
                                op.getReassociationIndices())};
}

/// A rule in which operand 0 of `op` relates to the result, as `kind` says, by
/// the offsets and strides of `op`.
static ShardingRule getSliceRule(OffsetSizeAndStrideOpInterface op,
                                 DimRule::Kind kind) {
  ShardingRule rule = getWholeRule(op);
  for (auto [i, dim] : llvm::enumerate(rule.results[0].dims)) {
    dim.factors = {rule.addFactor({dim.size})};
    DimRule &source = rule.operands[0].dims[i];
    source.factors = dim.factors;
    if (source.size != dim.size)
      source = {source.size, dim.factors, kind, op.getStaticOffsets()[i],
                op.getStaticStrides()[i]};
  }
  rule.setLinear();
  rule.setParallelUnordered();
  return rule;
}

static ShardingRule getExtractRule(ExtractSliceOp op) {
  return getSliceRule(op, DimRule::Window);
}

static Values buildExtract(ExtractSliceOp op, LocalBuilder &local) {
  if (local.isCutOut[0])
    return {local.operands[0]};
  return {buildExtractSlice(local.b, local.operands[0],
                            local.getResultType().getShape(),
                            op.getStaticOffsets(), op.getStaticStrides())};
}

static ShardingRule getInsertRule(InsertSliceOp op) {
  ShardingRule rule = getSliceRule(op, DimRule::Placed);
  rule.operands[1].dims = rule.results[0].dims;
  return rule;
}

static Values buildInsert(InsertSliceOp op, LocalBuilder &local) {
  if (std::optional<Value> placed =
          local.place([&] { return local.operands[1]; }))
    return {*placed};
  return {buildInsertSlice(local.b, local.operands[0], local.operands[1],
                           op.getStaticOffsets(), op.getStaticStrides())};
}

static ShardingRule getConcatRule(ConcatOp op) {
  ShardingRule rule = getIdentityRule(op);
  int64_t offset = 0;
  for (TensorRule &input : rule.operands) {
    DimRule &dim = input.dims[op.getDim()];
    dim.kind = DimRule::Placed;
    dim.offset = offset;
    offset += dim.size;
  }
  rule.factors[op.getDim()].size = offset;
  return rule;
}

static Values buildConcat(ConcatOp, LocalBuilder &local) {
  RankedTensorType type = local.getResultType();
  if (std::optional<Value> placed = local.place([&] {
        return buildEmpty(local.b, type.getShape(), type.getElementType());
      }))
    return {*placed};
  return local.cloneOp();
}

static ShardingRule getElementRule(ExtractOp op) { return getWholeRule(op); }

void spmd::attachTensorRules(MLIRContext &context) {
  Model<arith::ConstantOp, getConstantStorage, getConstantRule,
        buildConstant>::attach(context);
  Model<EmptyOp, Storage::Undefined, getIdentityRule<EmptyOp>>::attach(context);
  Model<CollapseShapeOp, Storage::Reshape,
        getReshapeRule<CollapseShapeOp>>::attach(context);
  Model<ExpandShapeOp, Storage::Reshape, getReshapeRule<ExpandShapeOp>,
        buildExpand>::attach(context);
  Model<ExtractSliceOp, Storage::View, getExtractRule, buildExtract>::attach(
      context);
  Model<InsertSliceOp, Storage::Placed, getInsertRule, buildInsert>::attach(
      context);
  Model<ConcatOp, Storage::Placed, getConcatRule, buildConcat>::attach(context);
  Model<ExtractOp, Storage::Computed, getElementRule>::attach(context);
}
