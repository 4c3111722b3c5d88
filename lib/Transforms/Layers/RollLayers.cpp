//===- RollLayers.cpp - Turn written-out layers into loops ----------------===//
//
// An input of an op has one value in each layer, and that column says what it
// becomes. It is a value of the body if each layer makes its own, carried if
// each takes it from the layer before, a residual if the backward pass takes it
// from the forward pass, and otherwise a row of a stack, as a weight is.
//
//===----------------------------------------------------------------------===//

#include "Repeats.h"
#include "RolledLoop.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace mlir::spmd;
/// What each layer has in one place.
using Column = SmallVector<Value, 0>;

namespace {
struct LayerPass {
  LayerPass(Repeats::Layers given, bool isReversed)
      : layers(std::move(given)), step(isReversed ? -1 : 1),
        first(isReversed ? layers.size() - 1 : 0),
        loop(layers[layers.size() - 1 - first].back(),
             layers[first].front()->getLoc(), layers.size(), isReversed) {
    for (auto [layer, ops] : llvm::enumerate(layers))
      for (auto [position, op] : llvm::enumerate(ops))
        places[op] = {layer, position};
  }

  /// If each value of `column` is made in the same place, `lag` iterations
  /// before its own, that of the layer that runs first.
  OpResult findSource(const Column &column, int64_t lag) const;

  Repeats::Layers layers;
  int64_t step, first;
  RolledLoop loop;
  /// The layer of each op, and its position there.
  DenseMap<Operation *, std::pair<int64_t, size_t>> places;
  /// From the results of the layer that runs first to those of the body.
  IRMapping copies;
  DenseMap<Column, Value> resolved;
  /// Each carried value, with the result that it takes next.
  SmallVector<std::pair<unsigned, Value>> carried;
};

class Roller {
public:
  /// On failure, the function is left in ruins.
  LogicalResult run(const Repeats &repeats, Block &block);

private:
  /// What stands for `column` in the body of `pass`.
  Value resolve(LayerPass &pass, const Column &column);
  Value resolveOutside(LayerPass &pass, const Column &column);
  /// Copies the first of `ops`, which are alike, into that body.
  Operation *copy(LayerPass &pass, ArrayRef<Operation *> ops);
  /// Has the ops after the loop take `column` from it.
  void replace(LayerPass &pass, const Column &column);

  std::optional<LayerPass> forward, backward;
  DenseMap<Column, Value> stackedInputs;
  bool hasFailed = false;
};
} // namespace

OpResult LayerPass::findSource(const Column &column, int64_t lag) const {
  auto source = dyn_cast<OpResult>(column[first + lag * step]);
  auto place = places.find(source ? source.getOwner() : nullptr);
  if (place == places.end())
    return {};
  for (int64_t i : llvm::seq<int64_t>(lag, column.size()))
    if (column[first + i * step] !=
        layers[first + (i - lag) * step][place->second.second]->getResult(
            source.getResultNumber()))
      return {};
  return source;
}

/// If the i-th of `slices` is row r + i of one tensor, r.
static std::optional<int64_t> findFirstRow(ArrayRef<Operation *> slices) {
  auto first = dyn_cast_or_null<tensor::ExtractSliceOp>(slices.front());
  if (!first || first.getStaticOffsets().empty())
    return std::nullopt;
  Value stack = first.getSource();
  Shape offsets(getRank(stack)),
      sizes = stackShape(1, getShape(stack).drop_front());
  offsets.front() = first.getStaticOffset(0);
  for (Operation *op : slices) {
    auto slice = dyn_cast_or_null<tensor::ExtractSliceOp>(op);
    if (!slice || slice.getSource() != stack ||
        !llvm::equal(slice.getStaticOffsets(), offsets) ||
        !llvm::equal(slice.getStaticSizes(), sizes))
      return std::nullopt;
    ++offsets.front();
  }
  return first.getStaticOffset(0);
}

static bool areAllAlike(ArrayRef<Operation *> ops) {
  return llvm::all_of(
      ops, [&](Operation *op) { return op && areAlike(ops.front(), op); });
}

static bool onlyMovesElements(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic ? isRearrangement(generic) : sharesMemory(op);
}

/// Whether `op` sums over dimensions of size one, as the gradient of a
/// broadcast may.
static bool sumsOneElement(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && generic.getNumReductionLoops() != 0 &&
         getInputs(op).size() == 2 && isZeroSplat(generic->getOperand(1)) &&
         llvm::all_equal(llvm::map_range(op->getOperands(), [](Value value) {
           return getNumElements(value);
         }));
}

/// Whether `op` works on a slice, element by element.
static bool isMadeOfSlice(Operation *op) {
  while (op && !isa<tensor::ExtractSliceOp>(op) && op->getNumOperands() != 0 &&
         (isInlinable(op) || sharesMemory(op)))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_nonnull<tensor::ExtractSliceOp>(op);
}

Value Roller::resolveOutside(LayerPass &pass, const Column &column) {
  auto ops = llvm::map_to_vector<0>(
      column, [](Value value) { return value.getDefiningOp(); });
  hasFailed |= llvm::any_of(
      ops, [&](Operation *op) { return pass.places.contains(op); });
  if (hasFailed || llvm::all_equal(column))
    return column.front();
  // Reports know ops by where they come from, which an argument does not say.
  Location loc = (ops.front() ? ops.front() : pass.layers[0].front())->getLoc();
  ImplicitLocOpBuilder before = pass.loop.outside(loc),
                       b = pass.loop.inside(loc);
  std::optional<int64_t> row = findFirstRow(ops);
  // Weights are stacked as they are stored, or at the least as they are
  // converted.
  if (!row && areAllAlike(ops) && ops.front()->getNumResults() == 1 &&
      (onlyMovesElements(ops.front()) || isMadeOfSlice(ops.front()) ||
       ops.front()->getNumOperands() == 0))
    return copy(pass, ops)->getResult(0);
  if ((hasFailed = !isTensor(column.front())))
    return column.front();

  Value &stack = stackedInputs[column];
  if (!stack && row) {
    stack = buildSlice(before, ops.front()->getOperand(0), 0, *row,
                       std::ssize(column));
  } else if (!stack) {
    auto rows = llvm::map_to_vector(column, [&](Value value) {
      return buildReshape(before, value, stackShape(1, getShape(value)));
    });
    stack = tensor::ConcatOp::create(before, 0, rows);
  }
  return buildReshape(b, buildRowRead(b, stack, pass.loop.layer),
                      getShape(column.front()));
}

Value Roller::resolve(LayerPass &pass, const Column &column) {
  if (Value known = pass.resolved.lookup(column))
    return known;
  Value value;
  if (Value source = pass.findSource(column, /*lag=*/0)) {
    value = pass.copies.lookup(source);
  } else if (Value next = pass.findSource(column, /*lag=*/1)) {
    hasFailed |= pass.places.contains(column[pass.first].getDefiningOp());
    value = pass.loop.getArgument(
        pass.carried.emplace_back(pass.loop.carry(column[pass.first]), next)
            .first);
  } else if (&pass != &*forward && isTensor(column.front()) &&
             (forward->findSource(column, /*lag=*/0) ||
              forward->findSource(column, /*lag=*/1))) {
    ImplicitLocOpBuilder b = pass.loop.inside(column.front().getLoc());
    value = buildRowRead(b, forward->loop.getStack(resolve(*forward, column)),
                         pass.loop.layer);
  } else {
    value = resolveOutside(pass, column);
  }
  return pass.resolved[column] = value;
}

Operation *Roller::copy(LayerPass &pass, ArrayRef<Operation *> ops) {
  SmallVector<Column> columns(getInputs(ops.front()).size());
  for (Operation *op : ops)
    for (auto [column, input] : llvm::zip(columns, getInputs(op)))
      column.push_back(input);
  IRMapping inputs;
  for (const Column &column : columns)
    inputs.map(column[pass.first], resolve(pass, column));
  return pass.loop.inside(ops[pass.first]->getLoc())
      .clone(*ops[pass.first], inputs);
}

/// If `rows` are neighbours in a concatenation, as the gradients of a stack's
/// rows are, the use of the first.
static OpOperand *findInStack(ValueRange rows) {
  OpOperand &first = *rows.front().use_begin();
  auto concat = dyn_cast<tensor::ConcatOp>(first.getOwner());
  bool isStack = concat && concat.getDim() == 0 &&
                 getShape(rows.front()).front() == 1 &&
                 llvm::equal(concat.getInputs()
                                 .drop_front(first.getOperandNumber())
                                 .take_front(rows.size()),
                             rows);
  return isStack ? &first : nullptr;
}

void Roller::replace(LayerPass &pass, const Column &column) {
  Value inner = pass.copies.lookup(column[pass.first]),
        last = column[column.size() - 1 - pass.first];
  auto isUsed = [](Value value) { return !value.use_empty(); };
  int64_t numUsed = llvm::count_if(column, isUsed);
  if (numUsed == 0 || (hasFailed |= !isTensor(last)))
    return;
  if (numUsed == 1 && isUsed(last))
    return last.replaceAllUsesWith(pass.loop.getLast(inner));

  ImplicitLocOpBuilder b = pass.loop.outside(inner.getLoc());
  auto getUsers = [](ValueRange values) {
    return llvm::map_to_vector<0>(values, [](Value value) {
      return value.hasOneUse() ? *value.user_begin() : nullptr;
    });
  };
  Column rows = column;
  SmallVector<Operation *, 0> users = getUsers(rows);
  SmallVector<Operation *> moves, unneeded;
  while (areAllAlike(users) &&
         (onlyMovesElements(users.front()) ||
          llvm::all_of(users, sumsOneElement)) &&
         users.front()->getNumResults() == 1) {
    moves.push_back(users.front());
    unneeded.append(users);
    rows = llvm::map_to_vector<0>(
        users, [](Operation *op) -> Value { return op->getResult(0); });
    users = getUsers(rows);
  }
  if (OpOperand *first =
          llvm::is_contained(users, nullptr) ? nullptr : findInStack(rows)) {
    ImplicitLocOpBuilder at = pass.loop.inside(inner.getLoc());
    for (Operation *move : moves) {
      Operation *moved = at.clone(*move);
      moved->setOperand(0, std::exchange(inner, moved->getResult(0)));
    }
    Value stack = pass.loop.getStack(
        buildReshape(at, inner, getShape(inner).drop_front()));
    Operation *concat = first->getOwner();
    concat->setOperands(first->getOperandNumber(), rows.size(), stack);
    if (concat->getNumOperands() == 1) {
      concat->replaceAllUsesWith(ValueRange(stack));
      concat->erase();
    }
    for (Operation *op : llvm::reverse(unneeded))
      op->erase();
    return;
  }
  Value stack = pass.loop.getStack(inner);
  for (auto [layer, value] : llvm::enumerate(column))
    if (isUsed(value))
      Value(value).replaceAllUsesWith(
          buildReshape(b, buildSlice(b, stack, 0, layer, 1), getShape(value)));
}

LogicalResult Roller::run(const Repeats &repeats, Block &block) {
  SmallVector<LayerPass *> passes{
      &forward.emplace(repeats.forward, /*isReversed=*/false)};
  if (!repeats.backward.front().empty())
    passes.push_back(&backward.emplace(repeats.backward, /*isReversed=*/true));
  auto getOps = [](LayerPass *pass, size_t position) {
    return llvm::map_to_vector<0>(
        pass->layers, [&](ArrayRef<Operation *> ops) { return ops[position]; });
  };
  for (LayerPass *pass : passes)
    for (auto [position, op] : llvm::enumerate(pass->layers[pass->first]))
      pass->copies.map(op->getResults(),
                       copy(*pass, getOps(pass, position))->getResults());

  // The uses that remain are those outside the layers.
  for (LayerPass *pass : passes) {
    for (auto [number, next] : pass->carried)
      pass->loop.yield(number, pass->copies.lookup(next));
    for (Operation *op : llvm::make_first_range(pass->places))
      op->dropAllReferences();
  }
  for (LayerPass *pass : passes)
    for (auto [position, op] : llvm::enumerate(pass->layers.front()))
      for (unsigned result : llvm::seq(hasFailed ? 0 : op->getNumResults()))
        replace(*pass, llvm::map_to_vector<0>(getOps(pass, position),
                                              [&](Operation *each) -> Value {
                                                return each->getResult(result);
                                              }));
  if (hasFailed)
    return failure();
  for (LayerPass *pass : passes) {
    pass->loop.finish();
    for (Operation *op : llvm::make_first_range(pass->places))
      op->erase();
  }
  // This fails if an op that stays outside lies between two layers.
  return success(sortTopologically(&block));
}

bool spmd::rollLayers(func::FuncOp function) {
  for (Repeats &repeats : findRepeats(function)) {
    IRMapping copies;
    OwningOpRef<func::FuncOp> trial =
        cast<func::FuncOp>(function->clone(copies));
    for (MutableArrayRef<Operation *> ops :
         llvm::concat<SmallVector<Operation *, 0>>(repeats.forward,
                                                   repeats.backward))
      for (Operation *&op : ops)
        op = copies.lookup(op);
    if (failed(Roller().run(repeats, trial->front())))
      continue;
    eraseDeadOps(trial->front());
    function.getBody().takeBody(trial->getBody());
    return true;
  }
  return false;
}
