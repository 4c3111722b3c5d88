//===- UnsortRows.cpp - Take the sort out of a mixture of experts ---------===//
//
// Users sort the tokens by expert, multiply runs of them, and sort them back:
//
//   order = argsort(ids)
//   y = ragged_dot(x[order // k], w, bincount(ids))[argsort(order)]
//
// That mixes all the tokens of a batch, though each one's result depends on it
// alone. Whatever treats rows alike commutes with a permutation of them, so it
// is done on the rows as they were, and the permutation meets its inverse:
//
//   y = routed_matmul(x[arange // k], w, ids)
//
//===----------------------------------------------------------------------===//

#include "../Stacks.h"
#include "Counts.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Counting.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"
#include "Steps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// What one sort has put in order.
class SortedRows {
public:
  /// Result `order` of `sort` is its `argsort`.
  SortedRows(SortOp sort, Value order);

  /// Finds the values that are in sorted order, among `ops`.
  void follow(ArrayRef<Operation *> ops);
  /// Changes nothing unless a grouped product is among them.
  void rewrite();

private:
  /// The factor of `op` that is in sorted order in some operand, if the op
  /// treats its indices alike.
  std::optional<unsigned> findRowFactor(Operation *op,
                                        const ShardingRule &rule) const;
  bool isAnyOf(Value indices, ArrayRef<Value> permutations) const;
  /// Whether `op` makes one of the two permutations, or uses one to move rows.
  bool followPermutation(Operation *op);
  void followRows(Operation *op);

  /// `value` with its rows, along `dim`, in the order that they had at first.
  Value unsort(Value value, unsigned dim, Operation *user);
  Value buildUnsorted(OpResult result);
  Operation *cloneUnsorted(Operation *op);
  Value getIds(GroupedMatmulOp op);

  SortOp sort;
  int64_t numRows;
  /// The sorted position of each row is an inverse.
  SmallVector<Value> orders, inverses;
  DenseMap<Value, unsigned> sortedDims;
  DenseMap<Operation *, unsigned> rowFactors;
  SmallVector<GroupedMatmulOp> products;
  /// The ops whose results do not depend on the order.
  SmallVector<Operation *> sinks;
  DenseMap<std::pair<Value, unsigned>, Value> unsorted;
  DenseMap<Value, Value> idsOfSizes;
};
} // namespace

static bool isArange(Value value) {
  return getRank(value) == 1 && isa<IntegerType>(getElementTypeOrSelf(value)) &&
         IndexEvaluator().evaluate(value).expr ==
             getAffineDimExpr(0, value.getContext());
}

/// The result of `op` that is an `argsort` of a vector, or null.
static Value findOrder(SortOp op) {
  for (auto [input, result] : llvm::zip(op.getInputs(), op.getResults()))
    if (input.getType() == result.getType() && isArange(input))
      return result;
  return {};
}

/// The input of `op` that it sorts by, if that is of integers, from the least.
static Value findKeys(SortOp op) {
  Block &body = op.getRegion().front();
  auto comparison = body.back().getOperand(0).getDefiningOp<arith::CmpIOp>();
  for (auto [i, input] : llvm::enumerate(op.getInputs()))
    if (comparison && comparison.getLhs() == body.getArgument(i) &&
        comparison.getRhs() == body.getArgument(op.getNumResults() + i) &&
        (comparison.getPredicate() == arith::CmpIPredicate::slt ||
         (comparison.getPredicate() == arith::CmpIPredicate::ult &&
          IndexEvaluator().evaluate(input).low >= 0)))
      return input;
  return {};
}

static Value buildIndices(ImplicitLocOpBuilder &b, Value integers,
                          int64_t most) {
  IndexValue range = IndexEvaluator().evaluate(integers);
  Type type = getElementTypeOrSelf(integers);
  if (type.isInteger(32) && range.low >= 0)
    return integers;
  return buildElementwise(b, getShape(integers), b.getI32Type(), {integers},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            Value index = arith::MaxSIOp::create(
                                at, x[0], buildNumber(at, type, 0));
                            if (range.high > most)
                              index = arith::MinSIOp::create(
                                  at, index, buildNumber(at, type, most));
                            return convertScalarToDtype(at, at.getLoc(), index,
                                                        at.getI32Type(), false);
                          });
}

/// The group of each row of `op`.
static Value buildGroups(ImplicitLocOpBuilder &b, GroupedMatmulOp op) {
  CountBuilder c(b);
  Value sizes = c.map({op.getSizes()}, [&](Counts x) {
    return x[0].clamp(x.number(0), x.number(op.getNumRows()));
  });
  return c.numberRuns(c.scan(sizes), op.getNumRows());
}

static Value buildRouted(ImplicitLocOpBuilder &b, GroupedMatmulOp op, Value lhs,
                         Value rhs, Value ids) {
  auto routed = RoutedMatmulOp::create(b, op.getType(), lhs, rhs, ids,
                                       op.getTransposed(), op.sumsRows());
  routed->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return routed;
}

static bool isPlain(GroupedMatmulOp op) {
  return op && getRank(op.getSizes()) == 1 && !op.getStart();
}

SortedRows::SortedRows(SortOp sort, Value order)
    : sort(sort), numRows(getShape(order)[0]), orders{order} {
  for (auto [input, result] : llvm::zip(sort.getInputs(), sort.getResults())) {
    sortedDims[result] = 0;
    unsorted[{result, 0}] = input;
  }
}

bool SortedRows::isAnyOf(Value indices, ArrayRef<Value> permutations) const {
  return indices && llvm::any_of(permutations, [&](Value permutation) {
           return copiesElements(indices, permutation, 0, numRows - 1);
         });
}

bool SortedRows::followPermutation(Operation *op) {
  if (auto again = dyn_cast<SortOp>(op)) {
    Value order = findOrder(again), keys = order ? findKeys(again) : Value();
    if (isAnyOf(keys, orders)) {
      inverses.push_back(order);
    } else if (isAnyOf(keys, inverses)) {
      sortedDims[orders.emplace_back(order)] = 0;
      unsorted[{order, 0}] =
          again.getInputs()[cast<OpResult>(order).getResultNumber()];
    }
    return true;
  }
  auto lookup = dyn_cast<LookupOpInterface>(op);
  if (!lookup || !takesRows(lookup) ||
      getShape(op->getOperand(0))[0] != numRows)
    return false;
  Value indices = op->getOperand(1);
  if (isa<GatherOp>(op)) {
    if (sortedDims.lookup_or(op->getOperand(0), 1) != 0 ||
        !isAnyOf(indices, inverses))
      return false;
    sinks.push_back(op);
  } else if (isAnyOf(indices, inverses)) {
    sortedDims[op->getResult(0)] = 0;
  } else if (!isAnyOf(indices, orders)) {
    return false;
  } else if (isOverwrite(cast<ScatterOp>(op)) && isArange(op->getOperand(2))) {
    inverses.push_back(op->getResult(0));
  } else if (getRank(indices) == 1) {
    sinks.push_back(op);
  }
  return true;
}

static std::optional<unsigned> findDim(const TensorRule &tensor,
                                       unsigned factor) {
  const auto *found = llvm::find_if(tensor.dims, [&](const DimRule &dim) {
    return llvm::is_contained(dim.factors, factor);
  });
  return found == tensor.dims.end()
             ? std::nullopt
             : std::optional<unsigned>(found - tensor.dims.begin());
}

std::optional<unsigned>
SortedRows::findRowFactor(Operation *op, const ShardingRule &rule) const {
  for (auto [operand, tensor] : llvm::zip(op->getOperands(), rule.operands)) {
    auto sorted = sortedDims.find(operand);
    if (sorted == sortedDims.end() || tensor.isTable ||
        tensor.dims[sorted->second].factors.size() != 1)
      continue;
    unsigned factor = tensor.dims[sorted->second].factors[0];
    auto isAlone = [&](const TensorRule &other) {
      std::optional<unsigned> dim = findDim(other, factor);
      return !dim || (other.dims[*dim].kind == DimRule::Plain &&
                      other.dims[*dim].factors.size() == 1);
    };
    auto generic = dyn_cast<linalg::GenericOp>(op);
    bool usesPosition =
        generic && llvm::any_of(generic.getBody()->getOps<linalg::IndexOp>(),
                                [&](linalg::IndexOp index) {
                                  return index.getDim() == factor;
                                });
    Factor::Kind kind = rule.factors[factor].kind;
    // A scatter reduces over its rows only if their order is free.
    if ((!rule.factors[factor].isOrdered ||
         (isa<ScatterOp>(op) && kind == Factor::Reduced)) &&
        !usesPosition &&
        (kind == Factor::Parallel || kind == Factor::Reduced) &&
        llvm::all_of(rule.operands, isAlone) &&
        llvm::all_of(rule.results, isAlone))
      return factor;
  }
  return std::nullopt;
}

void SortedRows::followRows(Operation *op) {
  ShardingRule rule = getShardingRule(op);
  std::optional<unsigned> factor = findRowFactor(op, rule);
  if (!factor)
    return;
  rowFactors[op] = *factor;
  for (auto [result, tensor] : llvm::zip(op->getResults(), rule.results))
    if (std::optional<unsigned> dim = findDim(tensor, *factor))
      sortedDims[result] = *dim;
  if (rule.factors[*factor].kind == Factor::Reduced)
    sinks.push_back(op);
}

void SortedRows::follow(ArrayRef<Operation *> ops) {
  DenseSet<Value> reached(llvm::from_range, sort.getResults());
  for (Operation *op : ops) {
    if (llvm::none_of(
            op->getOperands(),
            [&](Value operand) { return reached.contains(operand); }) ||
        isControlFlow(op) || isForeign(op))
      continue;
    auto product = dyn_cast<GroupedMatmulOp>(op);
    auto isSorted = [&](Value rows) {
      return sortedDims.lookup_or(rows, 1) == 0;
    };
    if (isPlain(product) && !op->use_empty() &&
        (isSorted(product.getLhs()) ||
         (product.sumsRows() && isSorted(product.getRhs())))) {
      products.push_back(product);
      if (!product.sumsRows())
        sortedDims[product] = 0;
    } else if (!followPermutation(op)) {
      followRows(op);
    }
    // Indices reach the ops that use them through any arithmetic.
    for (Value result : op->getResults())
      if (sortedDims.contains(result) ||
          isa<IntegerType>(getElementTypeOrSelf(result)))
        reached.insert(result);
  }
}

/// What a scatter makes of `table` if each row gets the same row of `updates`.
static Value buildUpdate(ImplicitLocOpBuilder &b, ScatterOp op, Value table,
                         Value updates) {
  return buildElementwise(b, getShape(table), getElementTypeOrSelf(table),
                          {table, buildReshape(b, updates, getShape(table))},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return inlineBody(at, op.getRegion().front(), x)[0];
                          });
}

Operation *SortedRows::cloneUnsorted(Operation *op) {
  ShardingRule rule = getShardingRule(op);
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, tensor] : llvm::zip(operands, rule.operands))
    if (std::optional<unsigned> dim = findDim(tensor, rowFactors.at(op)))
      operand = unsort(operand, *dim, op);
  Operation *copy = OpBuilder(op).clone(*op);
  copy->setOperands(operands);
  return copy;
}

Value SortedRows::buildUnsorted(OpResult result) {
  Operation *op = result.getOwner();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto product = dyn_cast<GroupedMatmulOp>(op)) {
    Value lhs = unsort(product.getLhs(), 0, op), rhs = product.getRhs();
    rhs = product.sumsRows() ? unsort(rhs, 0, op) : rhs;
    return buildRouted(b, product, lhs, rhs, getIds(product));
  }
  if (!rowFactors.contains(op))
    return buildUpdate(b, cast<ScatterOp>(op), unsort(op->getOperand(0), 0, op),
                       op->getOperand(2));
  for (auto [old, copy] :
       llvm::zip(op->getResults(), cloneUnsorted(op)->getResults()))
    unsorted[{old, sortedDims.lookup(old)}] = copy;
  return unsorted.at({result, sortedDims.at(result)});
}

Value SortedRows::unsort(Value value, unsigned dim, Operation *user) {
  if (getSplatValue(value) || isUndefined(value))
    return value;
  if (Value known = unsorted.lookup({value, dim}))
    return known;
  if (sortedDims.lookup_or(value, dim + 1) == dim) {
    Value built = buildUnsorted(cast<OpResult>(value));
    return unsorted[{value, dim}] = built;
  }
  // Anything else is looked up, before each use, which keeps the sort.
  ImplicitLocOpBuilder b(user->getLoc(), user);
  SmallVector<AffineExpr> position(
      b.getMultiDimIdentityMap(getRank(value)).getResults());
  position[dim] = b.getAffineSymbolExpr(0);
  Value inverse =
      CountBuilder(b).invert(buildIndices(b, orders.front(), numRows));
  return GatherOp::create(
      b, value.getType(), value, inverse,
      b.getAffineMapArrayAttr(
          {AffineMap::get(position.size(), 1, position, b.getContext()),
           getProjection(b.getContext(), position.size(), dim)}));
}

Value SortedRows::getIds(GroupedMatmulOp op) {
  if (Value known = idsOfSizes.lookup(op.getSizes()))
    return known;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value keys = findKeys(sort);
  if (keys && countsKeys(op.getSizes(), keys)) {
    b.setInsertionPoint(sort);
    return idsOfSizes[op.getSizes()] = buildIndices(b, keys, op.getNumGroups());
  }
  emitRemark(op.getLoc()) << "the sizes of these groups are not seen to count "
                             "the keys that the rows were sorted by, so "
                             "every device sorts all the keys, and the batch "
                             "cannot be split in time; use bincount";
  return idsOfSizes[op.getSizes()] = unsort(buildGroups(b, op), 0, op);
}

void SortedRows::rewrite() {
  if (products.empty())
    return;
  // Sizes may be counted from the sorted keys, so those go first.
  std::ranges::stable_partition(sinks, [](Operation *op) {
    return isa<IntegerType>(getElementTypeOrSelf(op->getResult(0)));
  });
  for (Operation *op : sinks) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (rowFactors.contains(op))
      op->replaceAllUsesWith(cloneUnsorted(op));
    else if (auto scatter = dyn_cast<ScatterOp>(op))
      op->getResult(0).replaceAllUsesWith(buildUpdate(
          b, scatter, op->getOperand(0), unsort(op->getOperand(2), 0, op)));
    else
      op->getResult(0).replaceAllUsesWith(buildReshape(
          b, unsort(op->getOperand(0), 0, op), getShape(op->getResult(0))));
  }
  SmallVector<Value> routed;
  for (GroupedMatmulOp product : products)
    routed.push_back(product.sumsRows() ? buildUnsorted(product->getResult(0))
                                        : unsort(product, 0, product));
  // What still needs sorted rows gets them from the routed product.
  for (auto [product, result] : llvm::zip(products, routed)) {
    ImplicitLocOpBuilder b(product.getLoc(), product);
    product.replaceAllUsesWith(
        product.sumsRows() ? result
                           : CountBuilder(b).take(result, orders.front()));
  }
}

/// To differentiate `.at[order].set(y)`, JAX finds out which updates survive:
/// it scatters their numbers and reads them back. Under a permutation, all do.
static void foldSurvivors(ScatterOp op, Value order) {
  int64_t count = getShape(order)[0];
  auto isAtOrder = [&](Operation *lookup) {
    return takesRows(cast<LookupOpInterface>(lookup)) &&
           getShape(lookup->getOperand(0))[0] == count &&
           getRank(lookup->getOperand(1)) == 1 &&
           copiesElements(lookup->getOperand(1), order, 0, count - 1);
  };
  Value result = op.getResult(0), updates = op.getUpdates()[0];
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(result));
  if (!type || !isOverwrite(op) || !isAtOrder(op))
    return;
  for (Operation *user : llvm::to_vector(result.getUsers()))
    if (isa<GatherOp>(user) && user->getOperand(0) == result && isAtOrder(user))
      user->getResult(0).replaceAllUsesWith(updates);
  // No element of the table is left, so it should not widen the known range.
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op->setOperand(
      0, buildSplat(
             b, getShape(result),
             b.getIntegerAttr(type, IndexEvaluator().evaluate(updates).low)));
}

/// Replaces the checks that indices are in bounds, where they always are. They
/// would keep the sort alive.
static void foldBoundsChecks(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    if (!isa<linalg::GenericOp>(op) ||
        !getElementTypeOrSelf(op->getResult(0)).isInteger(1))
      continue;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (IndexValue known = IndexEvaluator().evaluate(op->getResult(0));
        known.isConstant())
      op->getResult(0).replaceAllUsesWith(
          buildSplat(b, getShape(op->getResult(0)), b.getBoolAttr(known.low)));
  }
}

/// Whether `rows` have been put in order by a lookup, however its indices came
/// about.
static bool comeFromLookup(Value rows) {
  Operation *op = rows.getDefiningOp();
  if (auto lookup = dyn_cast_or_null<LookupOpInterface>(op))
    return !reachesOneRow(lookup);
  return op && op->getNumOperands() != 0 &&
         (isInlinable(op) || sharesMemory(op)) &&
         comeFromLookup(op->getOperand(0));
}

/// Routes the rows as they are, where no sort was found.
static void routeInPlace(ArrayRef<Operation *> ops) {
  DenseMap<Value, Value> idsOfSizes;
  for (Operation *op : ops) {
    auto product = dyn_cast<GroupedMatmulOp>(op);
    if (!isPlain(product) || op->use_empty())
      continue;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value &ids = idsOfSizes[product.getSizes()];
    if (!ids && comeFromLookup(product.getLhs())) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointAfterValue(product.getSizes());
      ids = buildGroups(b, product);
    }
    if (ids && getShape(ids)[0] == product.getNumRows())
      product.replaceAllUsesWith(
          buildRouted(b, product, product.getLhs(), product.getRhs(), ids));
  }
}

bool spmd::unsortRows(func::FuncOp function) {
  auto listOps = [&] {
    SmallVector<Operation *> ops;
    walkProgram(function.front(), [&](Operation *op) { ops.push_back(op); });
    return ops;
  };
  if (llvm::none_of(listOps(), [](Operation *op) {
        return isPlain(dyn_cast<GroupedMatmulOp>(op));
      }))
    return false;
  SmallVector<Value> orders;
  for (Operation *op : listOps()) {
    if (auto sort = dyn_cast<SortOp>(op); sort && findOrder(sort))
      orders.push_back(findOrder(sort));
    // That of a layer is among the last, so this stays linear.
    if (auto scatter = dyn_cast<ScatterOp>(op))
      for (Value order : ArrayRef(orders).take_back(2))
        foldSurvivors(scatter, order);
  }
  foldBoundsChecks(listOps());
  simplify(function);
  OpenStacks stacks(function);
  SmallVector<Operation *> ops = listOps();
  for (auto [i, op] : llvm::enumerate(ops)) {
    auto sort = dyn_cast<SortOp>(op);
    if (Value order = sort ? findOrder(sort) : Value()) {
      SortedRows rows(sort, order);
      rows.follow(ArrayRef(ops).drop_front(i + 1));
      rows.rewrite();
    }
  }
  routeInPlace(ops);
  stacks.close();
  return true;
}
