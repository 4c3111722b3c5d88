//===- Stacks.cpp - The residuals of a scan -------------------------------===//

#include "Stacks.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

ScatterOp spmd::getOnlyWrite(scf::ForOp loop, unsigned result) {
  Value carried = loop.getRegionIterArg(result);
  auto write = loop.getYieldedValues()[result].getDefiningOp<ScatterOp>();
  return write && write->getBlock() == loop.getBody() && write->hasOneUse() &&
                 carried.hasOneUse() && write->getOperand(0) == carried
             ? write
             : nullptr;
}

std::optional<Shape> spmd::findRows(scf::ForOp loop, LookupOpInterface lookup) {
  if (!reachesOneRow(lookup))
    return std::nullopt;
  std::optional<Shape> rows =
      foldInEachIteration(loop, lookup.getIndicesMutable()[0].get());
  int64_t count = getShape(lookup->getOperand(0)).front();
  if (rows && !llvm::all_of(
                  *rows, [&](int64_t row) { return 0 <= row && row < count; }))
    return std::nullopt;
  return rows;
}

bool spmd::isPermutation(Shape rows, int64_t count) {
  llvm::sort(rows);
  return llvm::equal(rows, llvm::seq(count));
}

static std::optional<Stack> matchStack(scf::ForOp loop, unsigned result) {
  Stack stack{result, getOnlyWrite(loop, result)};
  if (!stack.write || !isOverwrite(stack.write) ||
      !reachesOneRow(stack.write) ||
      getShape(loop.getResult(result)).front() != getTripCount(loop))
    return std::nullopt;
  for (Operation *user : loop.getResult(result).getUsers()) {
    auto read = dyn_cast<GatherOp>(user);
    if (!read || read.getTable() != loop.getResult(result) ||
        !reachesOneRow(read) || !isa<scf::ForOp>(read->getParentOp()))
      return std::nullopt;
    stack.reads.push_back(read);
  }
  return stack.reads.empty() ? std::nullopt : std::optional(stack);
}

SmallVector<Stack> spmd::findStacks(scf::ForOp loop) {
  SmallVector<Stack> stacks;
  for (unsigned result : llvm::seq(loop.getNumResults()))
    if (std::optional<Stack> stack = matchStack(loop, result))
      stacks.push_back(*stack);
  if (stacks.empty())
    return {};
  Value written = stacks.front().write.getIndices().front();
  Value read = stacks.front().reads.front().getIndices().front();
  auto reader = cast<scf::ForOp>(stacks.front().reads.front()->getParentOp());
  llvm::erase_if(stacks, [&](Stack &stack) {
    return stack.write.getIndices().front() != written ||
           llvm::any_of(stack.reads, [&](GatherOp op) {
             return op.getIndices().front() != read ||
                    op->getParentOp() != reader;
           });
  });
  std::optional<Shape> writes = findRows(loop, stacks.front().write);
  if (!writes || !isPermutation(*writes, std::ssize(*writes)) ||
      !findRows(reader, stacks.front().reads.front()))
    return {};
  return stacks;
}

scf::ForOp spmd::addStacks(scf::ForOp loop, ArrayRef<Value> values,
                           Value index) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto inits = llvm::map_to_vector(values, [&](Value value) {
    return buildEmpty(b, stackShape(*getTripCount(loop), getShape(value)),
                      getElementTypeOrSelf(value));
  });
  SmallVector<Value> all(loop.getInitArgs());
  llvm::append_range(all, inits);
  auto grown = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                                  loop.getStep(), all);
  grown->setAttrs(loop->getAttrDictionary());
  // Moving the block whole keeps its arguments, which may be among the values.
  grown.getRegion().takeBody(loop.getRegion());
  Operation *yield = grown.getBody()->getTerminator();
  for (auto [value, init] : llvm::zip(values, inits)) {
    ImplicitLocOpBuilder at(value.getLoc(), yield);
    Value stack = grown.getBody()->addArgument(init.getType(), value.getLoc());
    Value written = buildRowWrite(at, stack, index, value);
    yield->insertOperands(yield->getNumOperands(), written);
  }
  loop->replaceAllUsesWith(grown.getResults().take_front(loop.getNumResults()));
  loop.erase();
  return grown;
}

void spmd::removeStacks(scf::ForOp loop, ArrayRef<Stack> stacks) {
  llvm::BitVector isRemoved(loop.getNumResults());
  for (const Stack &stack : stacks)
    isRemoved.set(stack.result);
  loop.getBody()->getTerminator()->eraseOperands(isRemoved);
  for (Stack stack : llvm::reverse(stacks)) {
    stack.write.erase();
    loop.getBody()->eraseArgument(loop.getNumInductionVars() + stack.result);
    loop.getInitArgsMutable().erase(stack.result);
  }
  IRRewriter(loop).eraseOpResults(loop, isRemoved);
}

void spmd::removeUnreadStacks(func::FuncOp function) {
  function.walk([](scf::ForOp loop) {
    SmallVector<Stack> unread;
    for (OpResult result : loop.getResults())
      if (ScatterOp write = getOnlyWrite(loop, result.getResultNumber());
          write && write->getNumResults() == 1 && result.use_empty())
        unread.push_back({result.getResultNumber(), write});
    if (!unread.empty())
      removeStacks(loop, unread);
  });
}

Value spmd::accumulateRows(Value stack, Value sum) {
  auto loop = stack.getDefiningOp<scf::ForOp>();
  if (!loop)
    return {};
  unsigned number = cast<OpResult>(stack).getResultNumber();
  ScatterOp write = getOnlyWrite(loop, number);
  std::optional<Shape> rows =
      write && isOverwrite(write) ? findRows(loop, write) : std::nullopt;
  if (!rows || !isPermutation(*rows, getShape(stack).front()))
    return {};

  loop.getInitArgsMutable()[number].set(sum);
  for (Value value :
       {stack, Value(loop.getRegionIterArg(number)), Value(write.getResult(0))})
    value.setType(sum.getType());
  Type wide = getElementTypeOrSelf(sum);
  ImplicitLocOpBuilder b(write.getLoc(), write);
  write.getUpdatesMutable().assign(
      buildFloatCast(b, write.getUpdates().front(), wide));
  Block &body = write.getRegion().front();
  for (BlockArgument argument : body.getArguments())
    argument.setType(wide);
  b.setInsertionPointToStart(&body);
  body.back().setOperands(buildCombination(
      b, Combiner::Sum, body.getArgument(0), body.getArgument(1)));
  for (StringRef name : {kAccumulatesAttr, kKeepsOrderAttr})
    write->setAttr(name, b.getUnitAttr());
  return stack;
}
