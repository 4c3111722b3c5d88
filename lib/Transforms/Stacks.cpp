//===- Stacks.cpp - The residuals of a scan -------------------------------===//

#include "Stacks.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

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
  if (stacks.empty())
    return {};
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

bool spmd::removeUnreadStacks(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop)
      return;
    SmallVector<Stack> unread;
    for (OpResult result : loop.getResults())
      if (ScatterOp write = getOnlyWrite(loop, result.getResultNumber());
          write && write->getNumResults() == 1 && result.use_empty())
        unread.push_back({result.getResultNumber(), write});
    if (!unread.empty())
      removeStacks(loop, unread);
    changed |= !unread.empty();
  });
  return changed;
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

void spmd::stackEscapingValues(scf::ForOp loop, Value written, Value read) {
  SmallVector<Value> escaping;
  auto isOutside = [body = loop.getBody()](OpOperand &use) {
    return !body->findAncestorOpInBlock(*use.getOwner());
  };
  auto consider = [&](ValueRange values) {
    for (Value value : values)
      if (llvm::any_of(value.getUses(), isOutside))
        escaping.push_back(value);
  };
  consider(loop.getBody()->getArguments());
  for (Operation &op : *loop.getBody())
    consider(op.getResults());
  loop = addStacks(loop, escaping, written);
  for (auto [value, stack] :
       llvm::zip(escaping, loop.getResults().take_back(escaping.size())))
    for (OpOperand &use : llvm::make_early_inc_range(value.getUses()))
      if (isOutside(use)) {
        ImplicitLocOpBuilder b(use.getOwner()->getLoc(), use.getOwner());
        use.set(buildRowRead(b, stack, read));
      }
}

void spmd::replaceByReshapes(Value value, Value source) {
  Operation *op = value.getDefiningOp();
  for (Operation *user : llvm::to_vector(value.getUsers()))
    if (isReshape(user))
      replaceByReshapes(user->getResult(0), source);
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (!value.use_empty())
    value.replaceAllUsesWith(buildReshape(b, source, getShape(value)));
  op->erase();
}

/// Whether `op` is a reshape, or a broadcast that only adds dimensions of
/// size 1.
static bool keepsRowMajorOrder(Operation *op) {
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  if (!generic || !isRearrangement(generic))
    return isReshape(op);
  AffineMap map = generic.getIndexingMapsArray().front();
  return map.isProjectedPermutation() &&
         getNumBytes(op->getOperand(0).getType()) ==
             getNumBytes(op->getResult(0).getType()) &&
         llvm::is_sorted(
             llvm::map_range(llvm::seq(map.getNumResults()), [&](unsigned i) {
               return map.getDimPosition(i);
             }));
}

Value spmd::skipRowMajorMoves(Value value, ArrayRef<int64_t> shape) {
  while (getShape(value) != shape && keepsRowMajorOrder(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

OpenStacks::OpenStacks(func::FuncOp function) : function(function) {
  walkProgram(function.front(), [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    SmallVector<Stack> stacks = loop ? findStacks(loop) : SmallVector<Stack>();
    if (stacks.empty())
      return;
    loops.push_back({loop.getBody(), stacks.front().write.getIndices().front(),
                     stacks.front().reads.front().getIndices().front()});
    llvm::SetVector<Operation *> rows;
    for (Stack &stack : stacks) {
      Value row = stack.write.getUpdates().front();
      for (Operation *maker; keepsRowMajorOrder(maker = row.getDefiningOp());
           row = maker->getOperand(0))
        rows.insert(maker);
      for (GatherOp read : stack.reads)
        replaceByReshapes(read, row);
    }
    removeStacks(loop, stacks);
    for (Operation *row : rows)
      if (row->use_empty())
        row->erase();
  });
}

void OpenStacks::close() {
  GeneratedValues generated(function.front());
  for (auto [body, written, read] : loops) {
    // What is the same in every iteration is made again where it is needed.
    for (Operation &op : llvm::make_early_inc_range(body->without_terminator()))
      if (op.getNumResults() == 1 && generated.contains(op.getResult(0)) &&
          isMovable(&op) && llvm::none_of(op.getOperands(), [&](Value operand) {
            return operand.getParentBlock() == body;
          }))
        op.moveBefore(body->getParentOp());
    stackEscapingValues(cast<scf::ForOp>(body->getParentOp()), written, read);
  }
  eraseDeadOps(function.front());
  removeUnreadStacks(function);
  simplify(function);
}
