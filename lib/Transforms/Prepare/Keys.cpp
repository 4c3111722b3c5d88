//===- Keys.cpp - Other maxima as maxima of integers ----------------------===//
//
// Collectives take maxima of signed integers, and of floats with NaN winning.
// `maxnumf` lets NaN lose, and `maxui` orders otherwise. On keys, both are the
// first kind, and split into one all-reduce of the same size.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;

/// A signed integer that orders as `value` does, with NaN losing to all.
static Value buildKey(ImplicitLocOpBuilder &b, Value value, bool isMaximum) {
  unsigned width = value.getType().getIntOrFloatBitWidth();
  Type type = b.getIntegerType(width);
  if (value.getType() == type)
    return XOrIOp::create(b, value, buildNumber(b, type, llvm::minIntN(width)));
  Value loser = ConstantOp::create(
      b, getNeutralValue(isMaximum ? Combiner::Max : Combiner::Min, type));
  Value isNaN = CmpFOp::create(b, CmpFPredicate::UNO, value, value);
  return SelectOp::create(b, isNaN, loser, buildTotalOrderKey(b, value));
}

/// Both mappings are their own inverses, and the extreme keys are NaNs.
static Value buildValue(ImplicitLocOpBuilder &b, Value key, Type type) {
  if (key.getType() == type)
    return buildKey(b, key, /*isMaximum=*/false);
  return BitcastOp::create(b, type, buildTotalOrderKey(b, key));
}

Value spmd::reduceByKeys(ImplicitLocOpBuilder &b, linalg::GenericOp op) {
  if (op->getNumResults() != 1)
    return {};
  Block &body = *op.getBody();
  Value running = body.getArguments().back();
  Type type = running.getType();
  Operation *combiner = body.back().getOperand(0).getDefiningOp();
  if (!isa_and_nonnull<MaxNumFOp, MinNumFOp, MaxUIOp, MinUIOp>(combiner) ||
      op.getNumReductionLoops() == 0 || type.isInteger(1) || type.isIndex() ||
      !combiner->hasOneUse() || !running.hasOneUse() ||
      *running.user_begin() != combiner)
    return {};

  bool isMaximum = isa<MaxNumFOp, MaxUIOp>(combiner);
  Type keyType = b.getIntegerType(type.getIntOrFloatBitWidth());
  ArrayRef<int64_t> shape = getShape(op.getResult(0));
  Value init = buildElementwise(b, shape, keyType, {op.getOutputs()[0]},
                                [&](ImplicitLocOpBuilder &at, ValueRange x) {
                                  return buildKey(at, x[0], isMaximum);
                                });
  auto keyed = cast<linalg::GenericOp>(b.clone(*op));
  keyed.getOutputsMutable().assign(init);
  keyed.getResult(0).setType(init.getType());
  running = keyed.getBody()->getArguments().back();
  running.setType(keyType);
  combiner = *running.user_begin();
  ImplicitLocOpBuilder inside(combiner->getLoc(), combiner);
  Value key =
      buildKey(inside, combiner->getOperand(combiner->getOperand(0) == running),
               isMaximum);
  combiner->getResult(0).replaceAllUsesWith(
      isMaximum ? MaxSIOp::create(inside, running, key).getResult()
                : MinSIOp::create(inside, running, key).getResult());
  combiner->erase();
  return buildElementwise(b, shape, type, {keyed.getResult(0)},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return buildValue(at, x[0], type);
                          });
}
