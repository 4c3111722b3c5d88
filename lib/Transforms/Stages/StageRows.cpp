//===- StageRows.cpp - Give each stage its rows of a stack ----------------===//

#include "StageRows.h"
#include "Spmd/Dialect/Order.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

StageRows::StageRows(const PipelineSchedule &schedule)
    : numStages(schedule.getNumStages()),
      rowsPerStage(schedule.getNumRows(ActionField::WeightRow)) {
  for (int64_t stage : llvm::seq(numStages)) {
    for (auto [row, layer] : llvm::enumerate(schedule.getLayers(stage))) {
      places.resize(std::max<size_t>(places.size(), layer + 1));
      places[layer] = stage * rowsPerStage + row;
    }
  }
  onlyPermutes = std::ssize(places) == numStages * rowsPerStage;
}

Shape StageRows::getLocalShape(Value stack) const {
  return stackShape(rowsPerStage, getShape(stack).drop_front());
}

Value StageRows::takeRows(ImplicitLocOpBuilder &b, Value table,
                          ArrayRef<int32_t> rows, bool enters) {
  hasSeparateRows |= table.getDefiningOp<tensor::ConcatOp>() != nullptr;
  if (!hasSeparateRows && llvm::equal(rows, llvm::seq(getShape(table).front())))
    return table;
  auto type = cast<RankedTensorType>(table.getType());
  AffineMap position =
      cast<AffineMapAttr>(getRowMaps(b.getContext(), type.getRank())[0])
          .getValue();
  Value indices = arith::ConstantOp::create(b, b.getI32TensorAttr(rows));
  auto move = GatherOp::create(
      b, type.clone(stackShape(std::ssize(rows), type.getShape().drop_front())),
      table, indices,
      b.getAffineMapArrayAttr(
          {position, getProjection(b.getContext(), type.getRank(), 0)}));
  move->setAttr(kKeepsOrderAttr, b.getUnitAttr());
  moves.emplace_back(move, enters ? table : move.getResult());
  return move;
}

Value StageRows::distribute(ImplicitLocOpBuilder &b, Value stack,
                            ArrayRef<int64_t> rows) {
  onlyPermutes &= llvm::equal(rows, llvm::seq(getShape(stack).front()));
  // A stage with fewer layers gets copies of the first row, and never reads
  // them.
  SmallVector<int32_t> taken(numStages * rowsPerStage);
  for (auto [place, row] : llvm::zip(places, rows))
    taken[place] = row;
  Shape local = getLocalShape(stack);
  Value all = buildReshape(b, takeRows(b, stack, taken, /*enters=*/true),
                           stackShape(numStages, local));
  return ToStageOp::create(
      b, cast<RankedTensorType>(stack.getType()).clone(local), all);
}

Value StageRows::collect(ImplicitLocOpBuilder &b, Value local,
                         ArrayRef<int64_t> rows) {
  onlyPermutes &= llvm::is_sorted(rows);
  SmallVector<int32_t> taken(rows.size());
  for (auto [place, row] : llvm::zip(places, rows))
    taken[row] = place;
  auto type = cast<RankedTensorType>(local.getType());
  Value all = FromStagesOp::create(
      b, type.clone(stackShape(numStages, type.getShape())), local);
  all = buildReshape(
      b, all,
      stackShape(numStages * rowsPerStage, type.getShape().drop_front()));
  return takeRows(b, all, taken, /*enters=*/false);
}

namespace {
/// The tensors whose rows correspond to those of some stacks, as a weight's
/// optimizer state does.
struct RowFollowers {
  /// Fails if an op depends on their order. It stops at the ops of `ends`.
  LogicalResult spread(const DenseSet<Operation *> &ends);
  LogicalResult add(Value value, unsigned dim) {
    // A splat has no order, and unrelated ops share it.
    return success(getSplatValue(value) || isUndefined(value) ||
                   dims.try_emplace(value, dim).first->second == dim);
  }
  /// `tensor` is among the operands and then the results of `op`.
  LogicalResult follow(Operation *op, unsigned tensor, unsigned dim);

  llvm::MapVector<Value, unsigned> dims;
};
} // namespace

LogicalResult RowFollowers::follow(Operation *op, unsigned tensor,
                                   unsigned dim) {
  if (isControlFlow(op) || isa<LookupOpInterface>(op) ||
      op->hasTrait<OpTrait::IsTerminator>())
    return success(isa<func::ReturnOp>(op));
  ShardingRule rule = getShardingRule(op);
  auto tensors =
      llvm::to_vector<4>(llvm::concat<TensorRule>(rule.operands, rule.results));
  ArrayRef<unsigned> factors = tensors[tensor].dims[dim].factors;
  if (factors.size() != 1 || rule.factors[factors.front()].isOrdered ||
      op->walk([](linalg::IndexOp) {
          return WalkResult::interrupt();
        }).wasInterrupted())
    return failure();
  for (auto [value, described] :
       llvm::zip(llvm::concat<Value>(ValueRange(op->getOperands()),
                                     ValueRange(op->getResults())),
                 tensors))
    for (auto [position, other] : llvm::enumerate(described.dims))
      if (llvm::is_contained(other.factors, factors.front()) &&
          (other.kind != DimRule::Plain || other.factors.size() != 1 ||
           failed(add(value, position))))
        return failure();
  return success();
}

LogicalResult RowFollowers::spread(const DenseSet<Operation *> &ends) {
  for (size_t i = 0; i < dims.size(); ++i) {
    auto [value, dim] = dims.begin()[i];
    if (auto result = dyn_cast<OpResult>(value);
        result && !ends.contains(result.getOwner()) &&
        failed(follow(result.getOwner(),
                      result.getOwner()->getNumOperands() +
                          result.getResultNumber(),
                      dim)))
      return failure();
    for (OpOperand &use : value.getUses())
      if (!ends.contains(use.getOwner()) &&
          failed(follow(use.getOwner(), use.getOperandNumber(), dim)))
        return failure();
  }
  return success();
}

bool StageRows::storeInStageOrder(func::FuncOp function) {
  RowFollowers followers;
  DenseSet<Operation *> ends(llvm::from_range, llvm::make_first_range(moves));
  for (Value stack : llvm::make_second_range(moves))
    followers.dims[stack] = 0;
  if (!onlyPermutes || failed(followers.spread(ends)))
    return false;
  Operation *end = function.front().getTerminator();
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    std::optional<unsigned> tied = getTiedResult(function, i);
    bool follows = followers.dims.contains(argument);
    if ((follows && function.getArgAttr(i, kOrderAttr)) ||
        (tied && follows != followers.dims.contains(end->getOperand(*tied))))
      return false;
  }

  Builder b(function.getContext());
  auto getOrder = [&](Value value) {
    return OrderAttr::get(b.getContext(), kOrderVersion,
                          followers.dims.lookup(value), numStages, /*hot=*/0,
                          b.getI32TensorAttr(places));
  };
  for (auto [i, argument] : llvm::enumerate(function.getArguments()))
    if (followers.dims.contains(argument))
      function.setArgAttr(i, kOrderAttr, getOrder(argument));
  for (auto [i, result] : llvm::enumerate(end->getOperands()))
    if (followers.dims.contains(result))
      function.setResultAttr(i, kOrderAttr, getOrder(result));
  for (Operation *move : llvm::make_first_range(moves))
    move->getResult(0).replaceAllUsesWith(move->getOperand(0));
  return true;
}

void StageRows::pinMoves(const Mesh &mesh, const Axes &stages) {
  for (Operation *move : llvm::make_first_range(moves)) {
    ArrayRef<int64_t> shape = getShape(move->getOperand(0));
    const int64_t *widest =
        llvm::max_element(shape.drop_front(), [&](int64_t a, int64_t b) {
          return std::pair(a % numStages == 0, a) <
                 std::pair(b % numStages == 0, b);
        });
    if (widest == shape.end() || *widest < numStages)
      continue;
    SmallVector<AxesAttr> dims(shape.size(),
                               mesh.getAttr(Axes(), /*open=*/true));
    dims.front() = mesh.getAttr(Axes());
    dims[widest - shape.begin()] = mesh.getAttr(stages, /*open=*/true);
    auto sharding =
        ShardingAttr::get(move->getContext(), mesh.getSymbol(), dims,
                          /*anyRank=*/false, {}, Combiner::Sum, {});
    ImplicitLocOpBuilder b(move->getLoc(), move);
    move->setOperand(0, ConstraintOp::create(b, move->getOperand(0), sharding));
    b.setInsertionPointAfter(move);
    auto pin = ConstraintOp::create(b, move->getResult(0), sharding);
    move->getResult(0).replaceAllUsesExcept(pin, pin);
  }
}
