//===- ExpertRules.cpp - Rules of grouped and routed products -------------===//

#include "Models.h"
#include "Slots.h"
#include "Spmd/Rules/Experts.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = SmallVector<Value>;

int64_t spmd::countSlots(Operation *op, int64_t rows) {
  // A trained router keeps well within this, so further rounds are rare.
  constexpr double kSpareRoom = 1.5;
  return std::ceil(kSpareRoom * getSkew(op) * rows);
}

/// Gives the first dimensions of `tensor` the factors `outer`, and its last
/// ones `inner`.
static void describe(TensorRule &tensor, ArrayRef<unsigned> outer,
                     ArrayRef<unsigned> inner) {
  for (auto [dim, factor] : llvm::zip(tensor.dims, outer))
    dim.factors = {factor};
  for (auto [dim, factor] :
       llvm::zip(llvm::reverse(tensor.dims), llvm::reverse(inner)))
    dim.factors = {factor};
}

/// Adds the groups and the two widths of a product whose factors so far are
/// `rows`, of which `batch` are in its matrices too. Returns the groups.
template <typename OpT>
static unsigned describeProduct(OpT op, bool sumsRows, ArrayRef<unsigned> batch,
                                ArrayRef<unsigned> rows, ShardingRule &rule) {
  Factor::Kind contracted = sumsRows ? Factor::Parallel : Factor::Reduced;
  unsigned groups = rule.addFactor({op.getNumGroups(), contracted}),
           k = rule.addFactor(
               {getShape(op.getLhs()).back(), contracted, 0, false}),
           n = rule.addFactor(
               {getShape(op).back(), Factor::Parallel, 0, false});
  describe(rule.operands[0], rows, k);
  describe(sumsRows ? rule.operands[1] : rule.results[0], rows, n);
  describe(sumsRows ? rule.results[0] : rule.operands[1], batch,
           {groups, op.getTransposed() ? n : k, op.getTransposed() ? k : n});
  rule.isProduct = rule.isLibraryCall = true;
  // A row is in one of the groups.
  rule.flops = 2.0 / std::max<int64_t>(op.getNumGroups(), 1);
  return groups;
}

static void clearPadding(LocalBuilder &local) {
  Type type = getElementTypeOrSelf(local.operands[0]);
  for (unsigned side : {0, 1})
    local.fillPadding(side, buildSplat(local.b, {}, local.b.getZeroAttr(type)));
}

static ShardingRule getGroupedRule(GroupedMatmulOp op) {
  ShardingRule rule = getWholeRule(op);
  SmallVector<unsigned> rows;
  for (int64_t size : getShape(op.getSizes()).drop_back())
    rows.push_back(rule.addFactor({.size = size, .isOrdered = false}));
  rows.push_back(rule.addFactor(
      {op.getNumRows(), op.sumsRows() ? Factor::Reduced : Factor::Parallel}));
  ArrayRef<unsigned> batch = ArrayRef(rows).drop_back();
  describeProduct(op, op.sumsRows(), batch, rows, rule);
  for (TensorRule &counts : llvm::drop_begin(rule.operands, 2))
    describe(counts, batch, {});
  if (std::optional<uint64_t> expected = op.getExpectedRows())
    rule.flops *= 1.0 * *expected / std::max<int64_t>(op.getNumRows(), 1);
  return rule;
}

static Values buildGrouped(GroupedMatmulOp op, LocalBuilder &local) {
  clearPadding(local);
  unsigned rows = getRank(op.getSizes()) - 1, groups = rows + 1;
  if (!local.isSplit(rows) && !local.isSplit(groups))
    return local.cloneOp();

  // Each device cuts the groups down to its rows, and keeps its own of them.
  ImplicitLocOpBuilder &b = local.b;
  CountBuilder c(b);
  int64_t numRows = op.getNumRows(), block = getShape(local.operands[0])[rows];
  Shape shape(getShape(local.operands[2]));
  AffineMap batch = b.getMultiDimIdentityMap(shape.size()).getSliceMap(0, rows);
  Value start = op.getStart() ? local.operands[3]
                              : buildSplat(b, ArrayRef(shape).drop_back(),
                                           b.getI32IntegerAttr(0));
  Value given = c.map({local.operands[2]}, [&](Counts x) {
    return x[0].clamp(x.number(0), x.number(numRows));
  });
  Value low = c.coordinate(local.mesh, local.strategy.axes[rows], block),
        sums = c.scan(given, rows);
  auto getBounds = [&](bool areEnds) {
    return c.map({sums, given, {start, batch}, low}, [&](Counts x) {
      Count bound = (areEnds ? x[0] : x[0] - x[1]) +
                    x[2].clamp(x.number(0), x.number(numRows));
      return (bound.min(x.number(numRows)) - x[3])
          .clamp(x.number(0), x.number(block));
    });
  };
  Value starts = getBounds(false);
  Value sizes =
      c.map({getBounds(true), starts}, [](Counts x) { return x[0] - x[1]; });
  const Axes &axes = local.strategy.axes[groups];
  shape.back() = axes.getBlockSize(shape.back());
  auto keepOwn = [&](Value all) -> Value {
    Shape padded = shape;
    padded.back() *= axes.getSize();
    SmallVector<Axes> dims(shape.size());
    dims.back() = axes;
    return SliceOp::create(
        b, RankedTensorType::get(shape, b.getI32Type()),
        buildInsertSlice(b, all, buildSplat(b, padded, b.getI32IntegerAttr(0))),
        local.mesh.getSymbol(), local.mesh.getAttr(dims));
  };
  Values operands{local.operands[0], local.operands[1], keepOwn(sizes)};
  if (!axes.empty() || op.getStart())
    operands.push_back(buildReshape(b,
                                    buildSlice(b, keepOwn(starts), rows, 0, 1),
                                    ArrayRef(shape).drop_back()));
  auto copy =
      cast<GroupedMatmulOp>(local.clone(operands, local.getResultType()));
  copy.setExpectedRows(
      std::llround(block * std::min(getSkew(op) / axes.getSize(), 1.0)));
  return {copy};
}

/// Adds a factor for each dimension of `ids`, the last operand, and returns
/// those that may be split.
static SmallVector<unsigned, 3>
describeRows(Value ids, bool hasSlots, Factor::Kind kind, ShardingRule &rule) {
  SmallVector<unsigned, 3> rows;
  for (int64_t size : getShape(ids))
    rows.push_back(rule.addFactor({size, kind, 0, /*isOrdered=*/hasSlots}));
  describe(rule.operands.back(), rows, {});
  // Slots outnumber the ids along this dimension.
  if (hasSlots)
    rule.factors[rows.pop_back_val()].kind = Factor::Whole;
  return rows;
}

static int64_t getNumRows(Value tensor, Value ids) {
  return llvm::product_of(getShape(tensor).take_front(getRank(ids)));
}

static ShardingRule getRoutedRule(RoutedMatmulOp op) {
  ShardingRule rule = getWholeRule(op);
  bool hasSlots = op.getDispatched();
  auto rows =
      describeRows(op.getIds(), hasSlots,
                   op.getSummed() ? Factor::Reduced : Factor::Parallel, rule);
  rule.routing = {.destination =
                      describeProduct(op, op.getSummed(), {}, rows, rule),
                  .rows = rows,
                  .skew = getSkew(op),
                  .hasExperts = true,
                  .slots = hasSlots ? getNumRows(op.getLhs(), op.getIds()) : 0};
  rule.operands[0].travels = !hasSlots;
  (op.getSummed() ? rule.operands[1] : rule.results[0]).travels = !hasSlots;
  return rule;
}

/// Merges the dimensions of `slots` that stand for those of `ids`.
static Value flattenSlots(ImplicitLocOpBuilder &b, Value slots, Value ids) {
  return buildReshape(b, slots,
                      stackShape(getNumRows(slots, ids),
                                 getShape(slots).drop_front(getRank(ids))));
}

static Values buildRouted(RoutedMatmulOp op, LocalBuilder &local) {
  ImplicitLocOpBuilder &b = local.b;
  clearPadding(local);
  local.fillPadding(2, buildSplat(b, {}, b.getI32IntegerAttr(-1)));
  Value ids = local.operands[2];
  int64_t count = getNumRows(local.operands[0], ids);
  if (!op.getDispatched() && !getRoutedAxes(local.rule, local.strategy).empty())
    count = countSlots(op, count);
  Slots slots(local, ids, count);
  auto read = [&](Value rows) {
    return op.getDispatched() ? flattenSlots(b, rows, ids)
                              : slots.dispatch(rows);
  };
  Value lhs = read(local.operands[0]), rhs = local.operands[1];
  Value product = slots.multiply(op, lhs, op.getSummed() ? read(rhs) : rhs);
  if (op.getSummed() || op.getDispatched())
    return {buildReshape(b, product, local.getResultType().getShape())};
  return {slots.combine(product)};
}

template <typename OpT>
static ShardingRule getSlotsRule(OpT op) {
  ShardingRule rule = getWholeRule(op);
  bool dispatches = std::is_same_v<OpT, DispatchOp>;
  auto rows =
      describeRows(op.getIds(), /*hasSlots=*/true, Factor::Parallel, rule);
  SmallVector<unsigned> row;
  for (int64_t size : getShape(op).drop_front(getRank(op.getIds())))
    row.push_back(rule.addFactor({size}));
  describe(rule.operands[0], rows, row);
  describe(rule.results[0], rows, row);
  (dispatches ? rule.operands[0] : rule.results[0]).travels = true;
  rule.routing = {
      .destination = rule.addFactor({int64_t(op.getGroups()), Factor::Whole}),
      .rows = rows,
      .skew = getSkew(op),
      .hasExperts = true,
      .slots =
          getNumRows(dispatches ? op.getResult() : op.getInput(), op.getIds())};
  return rule;
}

static Values buildDispatch(DispatchOp, LocalBuilder &local) {
  ArrayRef<int64_t> shape = local.getResultType().getShape();
  Value ids = local.operands[1];
  Slots slots(local, ids, llvm::product_of(shape.take_front(getRank(ids))));
  return {buildReshape(local.b, slots.dispatch(local.operands[0]), shape)};
}

static Values buildCombine(CombineOp, LocalBuilder &local) {
  Value ids = local.operands[1],
        rows = flattenSlots(local.b, local.operands[0], ids);
  return {Slots(local, ids, getShape(rows).front()).combine(rows)};
}

void spmd::attachExpertRules(MLIRContext &context) {
  using enum Storage;
  Model<GroupedMatmulOp, Computed, getGroupedRule, buildGrouped>::attach(
      context);
  Model<RoutedMatmulOp, Computed, getRoutedRule, buildRouted>::attach(context);
  Model<DispatchOp, Computed, getSlotsRule<DispatchOp>, buildDispatch>::attach(
      context);
  Model<CombineOp, Computed, getSlotsRule<CombineOp>, buildCombine>::attach(
      context);
}
