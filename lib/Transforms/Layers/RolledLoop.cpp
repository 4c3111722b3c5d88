//===- RolledLoop.cpp - A loop that grows as it is built ------------------===//

#include "RolledLoop.h"
#include "Spmd/Dialect/Sharding.h"

using namespace mlir;
using namespace mlir::spmd;

RolledLoop::RolledLoop(Operation *next, Location loc, int64_t count,
                       bool isReversed)
    : count(count) {
  ImplicitLocOpBuilder b(loc, next);
  Type index = b.getIndexType(), integer = b.getI32Type();
  Value zero = buildNumber(b, index, 0), end = buildNumber(b, index, count),
        one = buildNumber(b, index, 1);
  Value first =
      buildSplat(b, {}, b.getI32IntegerAttr(isReversed ? count - 1 : 0));
  loop = scf::ForOp::create(b, zero, end, one, ValueRange(),
                            [](OpBuilder &, Location, Value, ValueRange) {});
  layer = getArgument(carry(first));
  b.setInsertionPointToEnd(loop.getBody());
  yield(0, buildElementwise(
               b, {}, integer, {layer},
               [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
                 return arith::AddIOp::create(
                     at, x[0], buildNumber(at, integer, isReversed ? -1 : 1));
               }));
}

unsigned RolledLoop::carry(Value init) {
  loop->insertOperands(loop->getNumOperands(), init);
  yielded.push_back(loop.getBody()->addArgument(init.getType(), init.getLoc()));
  ImplicitLocOpBuilder b = outside(init.getLoc());
  results.push_back(
      UnrealizedConversionCastOp::create(b, init.getType(), ValueRange())
          .getResult(0));
  return results.size() - 1;
}

Value RolledLoop::getLast(Value value) {
  size_t number = llvm::find(yielded, value) - yielded.begin();
  if (number == yielded.size()) {
    ImplicitLocOpBuilder b = outside(value.getLoc());
    yield(carry(buildEmpty(b, getShape(value), getElementTypeOrSelf(value))),
          value);
  }
  return results[number];
}

Value RolledLoop::getStack(Value value) {
  if (Value known = stacks.lookup(value))
    return known;
  ImplicitLocOpBuilder b = outside(value.getLoc());
  // Only a stack that starts as zeros can hold a term of a sum.
  unsigned number =
      carry(buildSplat(b, stackShape(count, getShape(value)),
                       b.getZeroAttr(getElementTypeOrSelf(value))));
  // Each row is put away as soon as it is made.
  b.setInsertionPointAfterValue(value.getDefiningOp() ? value
                                                      : yielded.front());
  yield(number, buildRowWrite(b, getArgument(number), layer, value));
  return stacks[value] = results[number];
}

void RolledLoop::finish() {
  ImplicitLocOpBuilder b = inside(loop.getLoc());
  scf::YieldOp::create(b, yielded);
  b.setInsertionPoint(loop);
  auto whole = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                                  loop.getStep(), loop.getInitArgs());
  whole.getRegion().takeBody(loop.getRegion());
  loop.erase();
  for (auto [placeholder, result] : llvm::zip(results, whole.getResults())) {
    placeholder.replaceAllUsesWith(result);
    placeholder.getDefiningOp()->erase();
  }
}
