//===- Geo.cpp - An op, its sharding rule and its lowering ----------------===//

#include "Geo.h"
#include "Spmd/Rules/Shardable.h"

#include "GeoDialect.h.inc"
#define GET_OP_CLASSES
#include "GeoOps.h.inc"

using namespace mlir;
using namespace mlir::spmd;

#include "GeoDialect.cpp.inc"
#define GET_OP_CLASSES
#include "GeoOps.cpp.inc"

void geo::GeoDialect::initialize() { addOperations<DistancesOp>(); }

void geo::registerDialect(DialectRegistry &registry) {
  registry.insert<GeoDialect>();
}

// [i, k], [j, k] -> [i, j], where blocks of k give terms of a sum.
ShardingRule geo::DistancesOp::getShardingRule() {
  auto rule = ShardingRule::whole(getOperands().getTypes(), getType());
  unsigned i = rule.addFactor({getShape(getLhs())[0]});
  unsigned j = rule.addFactor({getShape(getRhs())[0]});
  unsigned k = rule.addFactor({getShape(getLhs())[1], Factor::Reduced});
  rule.operands[0].dims[0].factors = rule.results[0].dims[0].factors = {i};
  rule.operands[1].dims[0].factors = rule.results[0].dims[1].factors = {j};
  rule.operands[0].dims[1].factors = rule.operands[1].dims[1].factors = {k};
  return rule;
}

// Padding may hold anything, and zeros on both sides add no distance.
SmallVector<Value> geo::DistancesOp::buildLocal(LocalBuilder &local) {
  Value zero = buildSplat(local.b, {}, local.b.getF32FloatAttr(0));
  local.fillPadding(0, zero);
  local.fillPadding(1, zero);
  return local.cloneOp();
}

void geo::lowerToLinalg(ModuleOp module) {
  MLIRContext *context = module.getContext();
  context->loadDialect<linalg::LinalgDialect>();
  module.walk([&](DistancesOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value zeros = buildSplat(b, getShape(op), b.getF32FloatAttr(0));
    op->replaceAllUsesWith(buildGeneric(
        b, 3,
        {{op.getLhs(), getProjection(context, 3, {0, 2})},
         {op.getRhs(), getProjection(context, 3, {1, 2})}},
        {{zeros, getProjection(context, 3, {0, 1})}},
        [](ImplicitLocOpBuilder &at, ValueRange x) -> SmallVector<Value> {
          Value gap = arith::SubFOp::create(at, x[0], x[1]);
          Value square = arith::MulFOp::create(at, gap, gap);
          return {arith::AddFOp::create(at, x[2], square)};
        }));
    op.erase();
  });
}
