//===- Stacks.cpp - The residuals of a scan -------------------------------===//

#include "Stacks.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// The maps with which a lookup reaches one row of a stack of `rank`, and keeps
/// a dimension of size 1 for it.
static ArrayAttr getRowMaps(MLIRContext *context, unsigned rank) {
  Builder b(context);
  SmallVector<AffineExpr> position(b.getMultiDimIdentityMap(rank).getResults());
  position.front() = b.getAffineSymbolExpr(0);
  return b.getAffineMapArrayAttr({AffineMap::get(rank, 1, position, context),
                                  AffineMap::get(rank, 0, context)});
}

static bool reachesOneRow(LookupOpInterface lookup) {
  ArrayRef<int64_t> stack = getShape(lookup->getOperand(0)),
                    row = getShape(lookup.getRows().front());
  return !stack.empty() &&
         lookup.getMaps() == getRowMaps(lookup.getContext(), stack.size()) &&
         row.front() == 1 && row.drop_front() == stack.drop_front();
}

/// The scatter that updates `result`, if nothing else in `loop` touches that.
static ScatterOp getOnlyWrite(scf::ForOp loop, unsigned result) {
  Value carried = loop.getRegionIterArg(result);
  auto write = loop.getYieldedValues()[result].getDefiningOp<ScatterOp>();
  return write && write->getBlock() == loop.getBody() && write->hasOneUse() &&
                 carried.hasOneUse() && write->getOperand(0) == carried
             ? write
             : nullptr;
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
  std::optional<Shape> writes = foldInEachIteration(loop, written),
                       reads = foldInEachIteration(reader, read);
  if (!writes || !reads)
    return {};
  llvm::sort(*writes);
  auto isRow = [&](int64_t index) {
    return 0 <= index && index < std::ssize(*writes);
  };
  if (!llvm::equal(*writes, llvm::seq<int64_t>(writes->size())) ||
      !llvm::all_of(*reads, isRow))
    return {};
  return stacks;
}

static Shape stackShape(int64_t rows, Value value) {
  Shape shape{rows};
  llvm::append_range(shape, getShape(value));
  return shape;
}

scf::ForOp spmd::addStacks(scf::ForOp loop, ArrayRef<Value> values,
                           Value index) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto inits = llvm::map_to_vector(values, [&](Value value) {
    return buildEmpty(b, stackShape(*getTripCount(loop), value),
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
    Value written = buildOverwrite(
        at, stack, index, buildReshape(at, value, stackShape(1, value)),
        getRowMaps(b.getContext(), getRank(stack)));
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

Value spmd::buildRowRead(ImplicitLocOpBuilder &b, Value stack, Value index) {
  Shape shape(getShape(stack));
  shape.front() = 1;
  Value row =
      GatherOp::create(b, cast<RankedTensorType>(stack.getType()).clone(shape),
                       stack, index, getRowMaps(b.getContext(), shape.size()));
  return buildReshape(b, row, ArrayRef(shape).drop_front());
}
