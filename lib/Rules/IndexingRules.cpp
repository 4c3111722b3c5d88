//===- IndexingRules.cpp - Rules of gather and scatter --------------------===//
//
// A table split along a dimension that is looked up is never gathered. Each
// device shifts the indices to its own block, and those of other blocks then
// fall outside it: a gather reads zero there, and a scatter drops the update.
//
//===----------------------------------------------------------------------===//

#include "Models.h"
#include "Routing.h"
#include "Spmd/Rules/Lookups.h"
#include "Spmd/Rules/Progressions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = SmallVector<Value>;

/// Gives `rule` a factor for each dimension of `loops`, then one for each
/// index, and describes the operands `tables` and `indices` by them.
static void describeIndexing(ShardingRule &rule, ArrayAttr maps,
                             ArrayRef<int64_t> loops,
                             MutableArrayRef<TensorRule> tables,
                             MutableArrayRef<TensorRule> indices,
                             Factor::Kind lookupKind) {
  for (int64_t size : loops)
    rule.addFactor({.size = size, .isOrdered = false});
  rule.factors.resize(loops.size() + indices.size());
  auto describe = [&](TensorRule &tensor, Attribute map) {
    for (auto [dim, expr] : llvm::zip(
             tensor.dims, cast<AffineMapAttr>(map).getValue().getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        dim.factors = {loop.getPosition()};
        continue;
      }
      dim.factors = {unsigned(loops.size()) +
                     cast<AffineSymbolExpr>(expr).getPosition()};
      rule.factors[dim.factors[0]] = {
          .size = dim.size, .kind = lookupKind, .isOrdered = false};
    }
  };
  for (TensorRule &table : tables) {
    describe(table, maps[0]);
    table.isTable = true;
  }
  for (auto [index, map] : llvm::zip(indices, llvm::drop_begin(maps)))
    describe(index, map);
}

static void describeByLoops(TensorRule &tensor) {
  for (auto [loop, dim] : llvm::enumerate(tensor.dims))
    dim.factors = {unsigned(loop)};
}

/// With fewer indices on a device, the host's wait for their counts takes
/// longer than routing them could save.
static constexpr int64_t kLeastRoutedRows = 128;

/// Lets a lookup of whole rows send each index to the device that has its row.
static void allowRouting(LookupOpInterface op, ShardingRule &rule) {
  // XLA has no ragged all-to-all for CPUs, so it would send more and not less.
  auto function = op->getParentOfType<func::FuncOp>();
  if (!takesRows(op) || getRank(op->getOperand(1)) == 0 ||
      op->hasAttr(kKeepsOrderAttr) || op->hasAttr(kLoadAttr) ||
      getShape(op->getOperand(0))[0] >= INT32_MAX / 2 || !function ||
      function->hasAttr(kOnXlaAttr))
    return;
  rule.routing = {.destination = unsigned(rule.factors.size() - 1),
                  .rows = llvm::to_vector<3>(
                      llvm::seq<unsigned>(getRank(op->getOperand(1)))),
                  .skew = getSkew(op),
                  .leastRows = kLeastRoutedRows};
  rule.operands[1].travels = true;
  (isa<GatherOp>(op) ? rule.results[0] : rule.operands[2]).travels = true;
}

/// Makes the index operands from `first` on relative to this device's block.
/// One that is past the whole table becomes -1, or it would reach the padding.
static void shiftIndices(LocalBuilder &local, unsigned first, unsigned count) {
  unsigned firstFactor = local.rule.factors.size() - count;
  for (unsigned i : llvm::seq(count)) {
    unsigned factor = firstFactor + i;
    if (!local.isSplit(factor))
      continue;
    Value &indices = local.operands[first + i];
    int64_t size = local.rule.factors[factor].size;
    Type type = size < INT32_MAX / 2 ? getElementTypeOrSelf(indices)
                                     : local.b.getI64Type();
    indices = buildElementwise(
        local.b, getShape(indices), type, {indices},
        [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
          Value index = convertScalarToDtype(b, b.getLoc(), x[0], type, false);
          Value start =
              arith::IndexCastOp::create(b, type, local.buildStart(b, factor));
          Value isInside = arith::CmpIOp::create(
              b, arith::CmpIPredicate::ult, index, buildNumber(b, type, size));
          Value shifted = arith::SubIOp::create(b, index, start);
          return arith::SelectOp::create(b, isInside, shifted,
                                         buildNumber(b, type, -1));
        });
  }
}

bool spmd::splitsAsBalanced(Operation *op, const Strategy &strategy,
                            const Mesh &mesh) {
  auto load = op->getAttrOfType<LoadAttr>(kLoadAttr);
  return load && isa<LookupOpInterface>(op) &&
         llvm::any_of(
             ArrayRef(strategy.axes).take_back(getLookupIndices(op).size()),
             [&](const Axes &axes) {
               return mesh.getAttr(axes) == load.getAxes();
             });
}

/// Builds one device's part of a gather or scatter whose indices are shifted.
static Values cloneLookup(LocalBuilder &local) {
  Values results = local.cloneOp();
  if (!splitsAsBalanced(local.op, local.strategy, local.mesh))
    results.front().getDefiningOp()->removeAttr(kLoadAttr);
  return results;
}

static ShardingRule getGatherRule(GatherOp op) {
  ShardingRule rule = getWholeRule(op);
  MutableArrayRef<TensorRule> operands = rule.operands;
  describeIndexing(rule, op.getMaps(), op.getType().getShape(),
                   operands.take_front(), operands.drop_front(),
                   Factor::Reduced);
  describeByLoops(rule.results[0]);
  allowRouting(op, rule);
  if (op.getType().getElementType().isInteger(1))
    rule.combiner = Combiner::Max;
  else
    rule.linearSets = {{0}};
  return rule;
}

static Values buildGather(GatherOp op, LocalBuilder &local) {
  if (!getRoutedAxes(local.rule, local.strategy).empty())
    return {buildRoutedLookup(local)};
  shiftIndices(local, 1, op.getIndices().size());
  return cloneLookup(local);
}

/// Where along dimension `dim` of the table the updates go, if that is a slice.
static std::optional<Progression> matchSlice(ScatterOp op, unsigned dim) {
  auto getMap = [&](unsigned i) {
    return cast<AffineMapAttr>(op.getMaps()[i]).getValue();
  };
  AffineExpr loop = getAffineDimExpr(dim, op.getContext());
  AffineExpr position = getMap(0).getResult(dim);
  if (position == loop)
    return Progression{0, 1};
  auto symbol = dyn_cast<AffineSymbolExpr>(position);
  int64_t count = getShape(op.getUpdates()[0])[dim];
  if (!symbol || count == 0)
    return std::nullopt;
  ArrayRef<AffineExpr> loops = getMap(symbol.getPosition() + 1).getResults();
  if (loops.empty() ? count != 1 : loops != ArrayRef(loop))
    return std::nullopt;
  std::optional<Progression> slice =
      matchProgression(op.getIndices()[symbol.getPosition()]);
  if (!slice || slice->start < 0 || slice->step < 1 ||
      slice->start + (count - 1) * slice->step >=
          getShape(op.getResult(0))[dim])
    return std::nullopt;
  return slice;
}

/// The rule of a scatter that updates a fixed slice. Its updates can then move
/// straight to the devices that own their places.
static std::optional<ShardingRule> getSliceUpdateRule(ScatterOp op) {
  if ((!isOverwrite(op) && !getScatterCombiner(op)) ||
      getRank(op.getUpdates()[0]) != getRank(op.getResult(0)))
    return std::nullopt;
  ShardingRule rule = getWholeRule(op);
  TensorRule &updates = rule.operands.back();
  for (auto [i, dim, update] :
       llvm::enumerate(rule.results[0].dims, updates.dims)) {
    std::optional<Progression> slice = matchSlice(op, i);
    if (!slice)
      return std::nullopt;
    bool isIndexed =
        isa<AffineSymbolExpr>(getLookupMaps(op).front().getResult(i));
    update.factors = dim.factors = {
        rule.addFactor({.size = dim.size, .isOrdered = isIndexed})};
    if (update.size != dim.size)
      update = {update.size, dim.factors, DimRule::Placed, slice->start,
                slice->step};
  }
  // Single rows are as well looked up, which leaves them nothing to exchange.
  if (llvm::none_of(updates.dims, [](const DimRule &dim) {
        return dim.kind == DimRule::Placed && dim.size > 1;
      }))
    return std::nullopt;
  rule.operands[0] = rule.results[0];
  return rule;
}

static Value buildSliceUpdate(ScatterOp op, LocalBuilder &local) {
  ImplicitLocOpBuilder &b = local.b;
  Value table = local.operands.front();
  Type type = getElementTypeOrSelf(table);
  std::optional<Combiner> combiner = getScatterCombiner(op);
  Value dest = combiner ? buildSplat(b, getShape(table),
                                     getNeutralValue(*combiner, type))
                        : table;
  std::optional<Value> placed = local.place([&] { return dest; });
  if (!placed) {
    Shape starts, steps;
    for (const DimRule &dim : local.rule.operands.back().dims) {
      starts.push_back(dim.offset);
      steps.push_back(dim.step);
    }
    placed = buildInsertSlice(b, local.operands.back(), dest, starts, steps);
  }
  if (!combiner)
    return *placed;
  return buildElementwise(b, getShape(table), type, {table, *placed},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return inlineBody(at, op.getRegion().front(), x)[0];
                          });
}

/// Whether parts of its updates may overflow where all of them do not.
static bool accumulatesInF16(ScatterOp op) {
  std::optional<Combiner> combiner = getScatterCombiner(op);
  return getElementTypeOrSelf(op.getResult(0)).isF16() &&
         (combiner == Combiner::Sum || combiner == Combiner::Product);
}

static ShardingRule getIndexedUpdateRule(ScatterOp op) {
  ShardingRule rule = getWholeRule(op);
  size_t count = op.getTables().size();
  MutableArrayRef<TensorRule> operands = rule.operands;
  ArrayRef<int64_t> loops = getShape(op.getUpdates().front());
  describeIndexing(rule, op.getMaps(), loops, operands.take_front(count),
                   operands.slice(count, op.getIndices().size()),
                   Factor::Parallel);
  llvm::for_each(operands.take_back(count), describeByLoops);
  for (auto [result, table] : llvm::zip(rule.results, operands)) {
    result = table;
    table.isAccumulator = true;
  }

  // Updates that may collide can be shared out only if their order is free.
  std::optional<Combiner> combiner = getScatterCombiner(op);
  rule.combiner = combiner.value_or(Combiner::Sum);
  AffineMap tableMap = cast<AffineMapAttr>(op.getMaps()[0]).getValue();
  for (unsigned loop : llvm::seq(loops.size()))
    if (!usesLoop(tableMap, loop))
      rule.factors[loop] = {loops[loop], combiner && !accumulatesInF16(op)
                                             ? Factor::Reduced
                                             : Factor::Whole};
  allowRouting(op, rule);
  return rule;
}

static ShardingRule getScatterRule(ScatterOp op) {
  std::optional<ShardingRule> slice = getSliceUpdateRule(op);
  ShardingRule rule = slice ? *slice : getIndexedUpdateRule(op);
  if ((getScatterCombiner(op) == Combiner::Sum && !accumulatesInF16(op)) ||
      (isOverwrite(op) && !getElementTypeOrSelf(op.getResult(0)).isInteger(1)))
    rule.linearSets = {{0, op->getNumOperands() - 1}};
  return rule;
}

static Values buildScatter(ScatterOp op, LocalBuilder &local) {
  if (!local.rule.operands[0].isTable)
    return {buildSliceUpdate(op, local)};
  if (!getRoutedAxes(local.rule, local.strategy).empty())
    return {buildRoutedLookup(local)};
  shiftIndices(local, op.getTables().size(), op.getIndices().size());
  if (!getFactorAxes(local.rule, local.strategy, Factor::Reduced).empty()) {
    Type type = getElementTypeOrSelf(op.getResult(0));
    local.fillPadding(
        local.operands.size() - 1,
        buildSplat(local.b, {}, getNeutralValue(local.rule.combiner, type)));
  }
  return cloneLookup(local);
}

void spmd::attachIndexingRules(MLIRContext &context) {
  Model<GatherOp, Storage::Elementwise, getGatherRule, buildGather>::attach(
      context);
  Model<ScatterOp, Storage::Updated, getScatterRule, buildScatter>::attach(
      context);
}
