//===- DispatchRows.cpp - Keep tokens with their experts ------------------===//
//
// A routed product on its own sends its rows out and its results back. But what
// lies between the products of a layer works row by row, and so can stay with
// the experts, in the forward pass and until the backward pass. Each such op
// runs at home or on slots. That is a problem for the solver, in which a value
// that is needed in both places costs its bytes.
//
//===----------------------------------------------------------------------===//

#include "Dimensions.h"
#include "Spmd/Rules/Experts.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Solver/Solver.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Utils/Structured.h"
#include "Stacks.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

/// A last dimension of the ids that is no longer is taken for a token's
/// choices.
static constexpr int64_t kMaxChoices = 16;

namespace {
/// The choices of the solver: for an op the first two, and for a value all
/// three.
enum Place { Home, InSlots, Both };

/// The products with one tensor of ids, and the ops around them.
class Layer {
public:
  Layer(ArrayRef<RoutedMatmulOp> products, bool hasSpareSlots);
  void run();

private:
  /// For each operand and result of `op`, whether it has the rows. Absent if
  /// the op cannot work on slots.
  std::optional<SmallVector<bool>> findRows(Operation *op) const;
  void collect();
  /// The ops to run on slots, for which the fewest bytes travel.
  SmallVector<Operation *> choose() const;
  Shape getSlotsShape(Value rows) const;
  Value getSlots(ImplicitLocOpBuilder &b, Value rows);
  void moveToSlots(Operation *op);

  ArrayRef<RoutedMatmulOp> products;
  Value ids;
  int64_t rank, numGroups, numSlots;
  /// Whether the last dimension of the ids gets the spare slots. If not, a new
  /// one does.
  bool hasChoices;
  llvm::SmallSetVector<Block *, 2> blocks;
  llvm::MapVector<Operation *, SmallVector<bool>> ops;
  llvm::SetVector<Value> values;
  /// The ids, with that dimension.
  Value route;
  DenseMap<Value, Value> slotsOf;
};
} // namespace

Layer::Layer(ArrayRef<RoutedMatmulOp> products, bool hasSpareSlots)
    : products(products) {
  RoutedMatmulOp first = products.front();
  ids = first.getIds();
  rank = getRank(ids);
  numGroups = first.getNumGroups();
  hasChoices =
      rank > 1 && getShape(ids).back() <= std::min(kMaxChoices, numGroups);
  numSlots = hasChoices ? getShape(ids).back() : 1;
  if (hasSpareSlots)
    numSlots = countSlots(first, numSlots);
  for (RoutedMatmulOp product : products)
    blocks.insert(product->getBlock());
}

static SmallVector<Value> getTensors(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  return tensors;
}

std::optional<SmallVector<bool>> Layer::findRows(Operation *op) const {
  if (auto product = dyn_cast<RoutedMatmulOp>(op)) {
    if (!llvm::is_contained(products, product))
      return std::nullopt;
    return SmallVector<bool>{true, product.getSummed(), false,
                             !product.getSummed()};
  }
  Operation *router = ids.getDefiningOp();
  if (!blocks.contains(op->getBlock()) || op->getNumResults() == 0 ||
      !isTensor(op->getResult(0)) ||
      getShape(op->getResult(0)).take_front(rank) != getShape(ids) ||
      (router && router->getBlock() == op->getBlock() &&
       !router->isBeforeInBlock(op)))
    return std::nullopt;
  if (isReshape(op)) {
    if (getShape(op->getOperand(0)).take_front(rank) != getShape(ids))
      return std::nullopt;
    return SmallVector<bool>{true, true};
  }
  // A matmul or a lookup would work on the spare slots too.
  ShardingRule rule = getShardingRule(op);
  if (rule.flops != 0 || isa<LookupOpInterface>(op))
    return std::nullopt;
  SmallVector<unsigned> factors;
  for (unsigned dim : llvm::seq(rank)) {
    std::optional<unsigned> factor =
        getSplittableFactor(op, rule, rule.results[0], dim);
    if (!factor || rule.factors[*factor].isOrdered)
      return std::nullopt;
    factors.push_back(*factor);
  }
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (auto index : generic.getBody()->getOps<linalg::IndexOp>())
      if (llvm::is_contained(factors, index.getDim()))
        return std::nullopt;
  SmallVector<bool> hasRows;
  for (const TensorRule &tensor :
       llvm::concat<TensorRule>(rule.operands, rule.results)) {
    hasRows.push_back(llvm::any_of(
        factors, [&](unsigned factor) { return tensor.hasFactor(factor); }));
    if (hasRows.back() &&
        !llvm::all_of_zip(ArrayRef(tensor.dims).take_front(rank), factors,
                          [](const DimRule &dim, unsigned factor) {
                            return llvm::is_contained(dim.factors, factor);
                          }))
      return std::nullopt;
  }
  return hasRows;
}

void Layer::collect() {
  DenseSet<Operation *> seen;
  auto add = [&](Operation *op) {
    std::optional<SmallVector<bool>> hasRows =
        op && seen.insert(op).second ? findRows(op) : std::nullopt;
    if (!hasRows)
      return;
    ops[op] = *hasRows;
    for (auto [tensor, isRows] : llvm::zip(getTensors(op), *hasRows))
      if (isRows && !getSplatValue(tensor) && !isUndefined(tensor))
        values.insert(tensor);
  };
  llvm::for_each(products, add);
  for (size_t i = 0; i < values.size(); ++i) {
    add(values[i].getDefiningOp());
    llvm::for_each(values[i].getUsers(), add);
  }
}

SmallVector<Operation *> Layer::choose() const {
  constexpr solver::Cost kNo = solver::kForbidden;
  solver::Problem problem;
  // An op needs its tensors where it runs.
  problem.matrices = {{0, kNo, 0, kNo, 0, 0}};
  solver::Options options;
  for (Value value : values) {
    auto isFixed = [&](Operation *op) { return !ops.contains(op); };
    bool isAtHome = isFixed(value.getDefiningOp()) ||
                    llvm::any_of(value.getUsers(), isFixed);
    int64_t bytes = getNumBytes(value.getType()) /
                    std::max<int64_t>(getNumElements(ids), 1);
    // Each op adds 1, so that a tie keeps it off the spare slots.
    problem.nodes.push_back(
        {{0, isAtHome ? kNo : 0, bytes * solver::Cost(ops.size() + 1)},
         {0, 0, 0}});
    options.initial.push_back(Both);
  }
  DenseMap<Value, unsigned> numbers;
  for (auto [i, value] : llvm::enumerate(values))
    numbers[value] = i;
  for (const auto &[op, hasRows] : ops) {
    for (auto [tensor, isRows] : llvm::zip(getTensors(op), hasRows))
      if (isRows && numbers.contains(tensor))
        problem.edges.push_back(
            {unsigned(problem.nodes.size()), numbers.at(tensor), 0});
    problem.nodes.push_back({{isa<RoutedMatmulOp>(op) ? kNo : 0, 1}, {0, 0}});
    options.initial.push_back(InSlots);
  }
  solver::Solution solution = solver::solve(problem, options);
  SmallVector<Operation *> chosen;
  for (auto [op, choice] :
       llvm::zip(llvm::make_first_range(ops),
                 llvm::drop_begin(solution.choices, values.size())))
    if (choice == InSlots)
      chosen.push_back(op);
  return chosen;
}

Shape Layer::getSlotsShape(Value rows) const {
  Shape shape(getShape(route));
  shape.back() = numSlots;
  llvm::append_range(shape, getShape(rows).drop_front(rank));
  return shape;
}

Value Layer::getSlots(ImplicitLocOpBuilder &b, Value rows) {
  Shape shape = getSlotsShape(rows);
  if (TypedAttr splat = getSplatValue(rows))
    return buildSplat(b, shape, splat);
  if (isUndefined(rows))
    return buildEmpty(b, shape, getElementTypeOrSelf(rows));
  // Another block may use slots that are made beside the rows, as through a
  // stack.
  Value &slots = slotsOf[rows];
  if (slots && llvm::is_contained({b.getBlock(), rows.getParentBlock()},
                                  slots.getParentBlock()))
    return slots;
  Shape given = shape;
  given[getRank(route) - 1] = getShape(route).back();
  return slots = DispatchOp::create(
             b, cast<RankedTensorType>(rows.getType()).clone(shape),
             buildReshape(b, rows, given), route, numGroups);
}

void Layer::moveToSlots(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  ArrayRef<bool> hasRows = ops[op];
  SmallVector<Value> operands(op->getOperands()), results;
  for (auto [operand, isRows] : llvm::zip(operands, hasRows))
    operand = isRows ? getSlots(b, operand) : operand;
  if (isReshape(op)) {
    results.push_back(
        buildReshape(b, operands[0], getSlotsShape(op->getResult(0))));
  } else {
    ShardingRule rule = getShardingRule(op);
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    results = copy->getResults();
    if (auto product = dyn_cast<RoutedMatmulOp>(copy)) {
      product.getIdsMutable().set(route);
      product.setDispatched(true);
    } else if (!hasChoices) {
      splitFactor(copy, rule, rule.results[0].dims[rank - 1].factors[0],
                  {getShape(ids).back(), 1});
    }
    if (hasRows.back())
      setResultShapes(copy,
                      llvm::map_to_vector(op->getResults(), [&](Value rows) {
                        return getSlotsShape(rows);
                      }));
  }
  for (auto [old, result] : llvm::zip(op->getResults(), results)) {
    if (!hasRows.back()) {
      old.replaceAllUsesWith(result);
      continue;
    }
    // It goes with the dead ops if only those on slots use it.
    Shape shape(getShape(result));
    shape[getRank(route) - 1] = getShape(route).back();
    Value rows = buildReshape(
        b,
        CombineOp::create(b, cast<RankedTensorType>(old.getType()).clone(shape),
                          result, route, numGroups),
        getShape(old));
    old.replaceAllUsesWith(rows);
    slotsOf[rows] = result;
  }
}

void Layer::run() {
  collect();
  SmallVector<Operation *> chosen = choose();
  // The blocks are in the order of their first products.
  llvm::sort(chosen, [&](Operation *a, Operation *b) {
    return a->getBlock() == b->getBlock()
               ? a->isBeforeInBlock(b)
               : llvm::find(blocks, a->getBlock()) <
                     llvm::find(blocks, b->getBlock());
  });
  ImplicitLocOpBuilder b(ids.getLoc(), ids.getContext());
  b.setInsertionPointAfterValue(ids);
  Shape shape(getShape(ids));
  shape.resize(rank + !hasChoices, 1);
  route = buildReshape(b, ids, shape);
  for (Operation *op : chosen)
    moveToSlots(op);
  for (Operation *op : chosen)
    op->erase();
}

bool spmd::dispatchRows(func::FuncOp function, bool hasSpareSlots) {
  auto isPending = [](Operation *op) {
    auto product = dyn_cast<RoutedMatmulOp>(op);
    return product && !product.getDispatched();
  };
  if (!function
           .walk([&](Operation *op) {
             return isPending(op) ? WalkResult::interrupt()
                                  : WalkResult::advance();
           })
           .wasInterrupted())
    return false;
  OpenStacks stacks(function);
  llvm::MapVector<std::tuple<Value, Type, int64_t>, SmallVector<RoutedMatmulOp>>
      layers;
  walkProgram(function.front(), [&](Operation *op) {
    if (!isPending(op))
      return;
    // What is computed again reads the ids behind a barrier.
    auto product = cast<RoutedMatmulOp>(op);
    Value ids = skipReshapes(product.getIds());
    while (auto barrier = ids.getDefiningOp<BarrierOp>())
      ids = skipReshapes(barrier.getInput());
    ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
    b.setInsertionPointAfterValue(ids);
    auto &layer =
        layers[{ids, product.getIds().getType(), product.getNumGroups()}];
    product.getIdsMutable().set(
        layer.empty() ? buildReshape(b, ids, getShape(product.getIds()))
                      : layer.front().getIds());
    layer.push_back(product);
  });
  for (const auto &products : llvm::make_second_range(layers))
    Layer(products, hasSpareSlots).run();
  stacks.close();
  return true;
}
