//===- MapControlFlow.cpp - Loops and branches, for all devices -----------===//

#include "Mapper.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;
using Values = RegionMapper::Values;

Value RegionMapper::select(const Labeled &condition, Value yes, Value no,
                           AxisSet set) {
  Labels labels = getLabels(set, getShape(yes).drop_front(llvm::popcount(set)));
  return buildElementwise(b, getShape(yes), getElementTypeOrSelf(yes),
                          {condition.arrange(b, labels).tensor, yes, no},
                          [](At &at, ValueRange x) -> Value {
                            return arith::SelectOp::create(at, x[0], x[1],
                                                           x[2]);
                          });
}

/// Each device takes its own way, so all the ways are run.
Values RegionMapper::mapVaryingBranch(Operation *op) {
  if (hasForeignEffects(op))
    refuse(op, "an effect in a branch that only some devices take");
  Labeled selector = label(getSelector(op));
  auto branch = dyn_cast<scf::IndexSwitchOp>(op);
  Region &otherwise = branch ? branch.getDefaultRegion() : op->getRegion(1);
  Values results = mapBlock(otherwise.front(), {}, op->getResults());
  for (auto [i, region] : llvm::enumerate(
           branch ? branch.getCaseRegions() : op->getRegions().take_front())) {
    Labeled isTaken = selector;
    if (branch)
      isTaken.tensor = buildElementwise(
          b, getShape(selector.tensor), b.getI1Type(), {selector.tensor},
          [&](At &at, ValueRange x) -> Value {
            return arith::CmpIOp::create(
                at, arith::CmpIPredicate::eq, x[0],
                buildNumber(at, x[0].getType(), branch.getCases()[i]));
          });
    for (auto [result, own, original] :
         llvm::zip(results, mapBlock(region.front(), {}, op->getResults()),
                   op->getResults()))
      result = select(isTaken, own, result, varying.lookup(original));
  }
  return results;
}

/// It runs until every device is done, and those that are keep their values.
Values RegionMapper::mapVaryingWhile(scf::WhileOp op) {
  if (hasForeignEffects(op))
    refuse(op, "an effect in a loop that devices leave at different times");
  Value selector = getSelector(op);
  Labels axes = label(selector).labels;
  SmallVector<Type> types =
      llvm::map_to_vector(op.getResults(), [&](Value x) { return getType(x); });
  types.push_back(RankedTensorType::get(getSizes(axes), b.getI1Type()));
  Values inits = getLike(op.getInits(), op.getBeforeArguments());
  auto loop = scf::WhileOp::create(b, types, inits, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);

  b.setInsertionPointToEnd(loop.getBeforeBody());
  mapBlock(*op.getBeforeBody(), loop.getBeforeArguments(), {});
  Values passed = getLike(op.getConditionOp().getArgs(), op.getResults());
  passed.push_back(mapping.lookup(selector));
  Value any =
      buildGeneric(b, axes.size(), {passed.back()},
                   {buildSplat(b, {}, b.getBoolAttr(false))},
                   [](At &at, ValueRange x) {
                     return Values{arith::OrIOp::create(at, x[1], x[0])};
                   })
          .getResult(0);
  scf::ConditionOp::create(b, tensor::ExtractOp::create(b, any, ValueRange()),
                           passed);

  b.setInsertionPointToEnd(loop.getAfterBody());
  ValueRange arguments = loop.getAfterArguments();
  Values next = mapBlock(*op.getAfterBody(), arguments.drop_back(),
                         op.getBeforeArguments());
  for (auto [value, old, original] :
       llvm::zip(next, arguments, op.getResults()))
    value =
        select({arguments.back(), axes}, value, old, varying.lookup(original));
  scf::YieldOp::create(b, next);
  return loop.getResults().drop_back();
}

Values RegionMapper::mapControlFlow(Operation *op) {
  if (varying.lookup(getSelector(op)))
    return isa<scf::WhileOp>(op) ? mapVaryingWhile(cast<scf::WhileOp>(op))
                                 : mapVaryingBranch(op);
  DenseMap<OpOperand *, AxisSet> sets;
  for (const Carried &carried : getCarried(op))
    for (OpOperand *source : carried.sources)
      sets[source] = varying.lookup(carried.targets.front());
  auto cloneAlone = [&](Operation *original) {
    Values operands =
        llvm::map_to_vector(original->getOpOperands(), [&](OpOperand &use) {
          return get(use.get(), sets.lookup(&use));
        });
    Operation *copy = b.insert(original->cloneWithoutRegions());
    copy->setOperands(operands);
    return copy;
  };
  Operation *copy = cloneAlone(op);
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, target] :
       llvm::zip(op->getRegions(), copy->getRegions())) {
    Block *block = b.createBlock(&target);
    for (BlockArgument argument : region.getArguments())
      block->addArgument(getType(argument), argument.getLoc());
    mapBlock(region.front(), block->getArguments(), {});
    cloneAlone(region.front().getTerminator());
  }
  for (auto [result, original] :
       llvm::zip(copy->getResults(), op->getResults()))
    result.setType(getType(original));
  return copy->getResults();
}
