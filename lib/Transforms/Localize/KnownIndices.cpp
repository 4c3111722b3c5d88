//===- KnownIndices.cpp - Lookups at indices known before the run ---------===//
//
// Such an index says which elements change owner, but a rule sees only data. So
// the table is first read along that dimension by slices, reshapes and
// broadcasts, whose rules know. The index is then just the loop.
//
//===----------------------------------------------------------------------===//

#include "IndexValues.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Support/Divisors.h"
#include "Spmd/Utils/Program.h"
#include "Steps.h"
#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

/// Up to this many, every index is worked out. More need a formula.
static constexpr int64_t kMaxListed = 4096;
/// Each run becomes a slice, which is worth it only for a few long ones.
static constexpr size_t kMaxRuns = 8, kLeastMeanRun = 4;

namespace {
/// Index i is `offsets[i % n] + i / n * shift`, where n counts the offsets.
struct Periods {
  Shape offsets;
  int64_t shift, numPeriods;
};

/// An index that varies along one of its dimensions alone.
class KnownIndex {
public:
  static std::optional<KnownIndex> get(Value tensor);
  /// All the indices, unless they are too many.
  std::optional<Shape> list() const;
  std::optional<Periods> findPattern(int64_t tableSize) const;

  Value tensor;
  unsigned dim;
  int64_t length;

private:
  using Formula = function_ref<IndexValue(const IndexValue &)>;
  IndexValue getVariable(int64_t first, int64_t last) const {
    return IndexValue::variable(getAffineDimExpr(0, tensor.getContext()), first,
                                last);
  }
  IndexValue evaluate(int64_t first, int64_t last) const;
  /// Bisects until ranges show each part to follow `formula`.
  bool follows(Formula formula, int64_t first, int64_t last, int &fuel) const;
};
} // namespace

std::optional<KnownIndex> KnownIndex::get(Value tensor) {
  uint64_t reads = IndexEvaluator().evaluate(tensor).reads;
  if (reads == IndexValue::kData || !llvm::has_single_bit(reads))
    return std::nullopt;
  unsigned dim = llvm::countr_zero(reads);
  return KnownIndex{tensor, dim, getShape(tensor)[dim]};
}

IndexValue KnownIndex::evaluate(int64_t first, int64_t last) const {
  Position position(getRank(tensor), getVariable(0, 0));
  position[dim] = getVariable(first, last);
  return IndexEvaluator().evaluate(tensor, position);
}

std::optional<Shape> KnownIndex::list() const {
  if (length > kMaxListed)
    return std::nullopt;
  Shape values, position(getRank(tensor));
  for (int64_t i : llvm::seq(length)) {
    position[dim] = i;
    IndexValue known = evaluate(i, i);
    // Ranges say nothing of fractions.
    std::optional<int64_t> value =
        known.isConstant() ? known.low : foldIndex(tensor, position);
    if (!value || std::abs(*value) > kMaxSize)
      return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

bool KnownIndex::follows(Formula formula, int64_t first, int64_t last,
                         int &fuel) const {
  if (evaluate(first, last).expr == formula(getVariable(first, last)).expr)
    return true;
  int64_t middle = std::midpoint(first, last);
  return first != last && --fuel > 0 && follows(formula, first, middle, fuel) &&
         follows(formula, middle + 1, last, fuel);
}

std::optional<Periods> KnownIndex::findPattern(int64_t tableSize) const {
  auto holds = [&](Formula formula) {
    int fuel = 200;
    return follows(formula, 0, length - 1, fuel);
  };
  // The usual ones take no listing: `arange`, `repeat` and `tile`.
  if (tableSize > 0 && length % tableSize == 0) {
    int64_t times = length / tableSize;
    if (holds([&](const IndexValue &i) { return i.floorDiv(times); }))
      return Periods{Shape(times), 1, tableSize};
    if (holds([&](const IndexValue &i) { return i % tableSize; }))
      return Periods{llvm::to_vector(llvm::seq(tableSize)), 0, times};
  }
  if (holds([](const IndexValue &i) { return i; }))
    return Periods{{0}, 1, length};
  std::optional<Shape> values = list();
  for (int64_t period : values ? getDivisors(length) : SmallVector<int64_t>()) {
    ArrayRef<int64_t> all = *values;
    int64_t shift = period < length ? all[period] - all[0] : 0;
    if (shift > 0 &&
        llvm::all_of_zip(all.drop_back(period), all.drop_front(period),
                         [&](int64_t a, int64_t b) { return b - a == shift; }))
      return Periods{Shape(all.take_front(period)), shift, length / period};
  }
  return std::nullopt;
}

/// `tensor`'s shape, with `sizes` in place of dimension `dim`.
static Shape replaceDim(Value tensor, unsigned dim, ArrayRef<int64_t> sizes) {
  Shape shape(getShape(tensor));
  shape.insert(shape.erase(shape.begin() + dim), sizes.begin(), sizes.end());
  return shape;
}

/// The indices and the maps of a lookup of `offsets` along dimension `dim` of
/// `rank`.
static std::pair<Value, ArrayAttr> buildOffsets(ImplicitLocOpBuilder &b,
                                                ArrayRef<int64_t> offsets,
                                                unsigned dim, unsigned rank) {
  SmallVector<AffineExpr> position(b.getMultiDimIdentityMap(rank).getResults());
  position[dim] = b.getAffineSymbolExpr(0);
  return {arith::ConstantOp::create(b, b.getI64TensorAttr(offsets)),
          b.getAffineMapArrayAttr(
              {AffineMap::get(rank, 1, position, b.getContext()),
               getProjection(b.getContext(), rank, dim)})};
}

/// `table` read at `pattern` along `dim`, or null if periods overlap.
static Value readPattern(ImplicitLocOpBuilder &b, Value table, unsigned dim,
                         Periods pattern) {
  auto &[offsets, shift, count] = pattern;
  int64_t period = offsets.size(), rank = getRank(table) + 1;
  Shape fine = replaceDim(table, dim, {count, period}),
        flat = replaceDim(table, dim, count * period);
  AffineMap loops = b.getMultiDimIdentityMap(rank);
  if (shift == 0)
    return buildReshape(
        b, buildRearrangement(b, fine, {table, loops.dropResult(dim)}), flat);
  int64_t base = std::min(*llvm::min_element(offsets),
                          getShape(table)[dim] - count * shift);
  if (base < 0 || *llvm::max_element(offsets) >= base + shift)
    return {};
  table = buildSlice(b, table, dim, base, count * shift);
  if (shift == 1)
    return period == 1
               ? table
               : buildReshape(b,
                              buildRearrangement(
                                  b, fine, {table, loops.dropResult(dim + 1)}),
                              flat);
  for (int64_t &offset : offsets)
    offset -= base;
  auto [indices, maps] = buildOffsets(b, offsets, dim + 1, rank);
  table = buildReshape(b, table, replaceDim(table, dim, {count, shift}));
  return buildReshape(
      b,
      GatherOp::create(b, cast<RankedTensorType>(table.getType()).clone(fine),
                       table, indices, maps),
      flat);
}

/// `table` read at `indices` along `dim`, or null unless they are a few runs at
/// even distances.
static Value readRuns(ImplicitLocOpBuilder &b, Value table, unsigned dim,
                      ArrayRef<int64_t> indices) {
  if (*llvm::min_element(indices) < 0 ||
      *llvm::max_element(indices) >= getShape(table)[dim])
    return {};
  SmallVector<ArrayRef<int64_t>> runs;
  for (ArrayRef<int64_t> rest = indices; !rest.empty();
       rest = rest.drop_front(runs.back().size())) {
    size_t length = 1;
    while (length < rest.size() && rest[1] != rest[0] &&
           rest[length] - rest[length - 1] == rest[1] - rest[0])
      ++length;
    runs.push_back(rest.take_front(length));
  }
  if (runs.size() >
      std::clamp<size_t>(indices.size() / kLeastMeanRun, 1, kMaxRuns))
    return {};
  auto parts = llvm::map_to_vector(runs, [&](ArrayRef<int64_t> run) {
    Shape shape = replaceDim(table, dim, run.size()), starts(shape.size()),
          steps(shape.size(), 1);
    starts[dim] = std::min(run.front(), run.back());
    steps[dim] = run.size() == 1 ? 1 : std::abs(run[1] - run[0]);
    AffineMap map = b.getMultiDimIdentityMap(shape.size());
    if (AffineExpr loop = map.getResult(dim); run.front() > run.back())
      map = map.replace(loop, shape[dim] - 1 - loop, shape.size(), 0);
    return buildRearrangement(
        b, shape, {buildExtractSlice(b, table, shape, starts, steps), map});
  });
  return parts.size() == 1 ? parts[0] : tensor::ConcatOp::create(b, dim, parts);
}

/// The sums of `updates` that fall on each of `size` indices along `dim`, or
/// null unless the periods of `pattern` tile those.
static Value sumPattern(ImplicitLocOpBuilder &b, ScatterOp op, unsigned dim,
                        int64_t size, const Periods &pattern) {
  const auto &[offsets, shift, count] = pattern;
  if (shift != 0 && (count * shift != size || *llvm::min_element(offsets) < 0 ||
                     *llvm::max_element(offsets) >= shift))
    return {};
  Value updates = op.getUpdates().front();
  Shape flat = replaceDim(updates, dim, size),
        coarse = replaceDim(updates, dim, {count, shift});
  updates = buildReshape(
      b, updates, replaceDim(updates, dim, {count, std::ssize(offsets)}));
  int64_t rank = getRank(updates);
  TypedAttr zero = b.getZeroAttr(getElementTypeOrSelf(updates));
  if (shift <= 1)
    return buildGeneric(
               b, rank, {updates},
               {{buildSplat(b, flat, zero),
                 b.getMultiDimIdentityMap(rank).dropResult(dim + shift)}},
               [](ImplicitLocOpBuilder &at,
                  ValueRange x) -> SmallVector<Value> {
                 return {buildCombination(at, Combiner::Sum, x[1], x[0])};
               })
        .getResult(0);
  auto [indices, maps] = buildOffsets(b, offsets, dim + 1, rank);
  Value zeros = buildSplat(b, coarse, zero);
  auto sums =
      ScatterOp::create(b, zeros.getType(), zeros, indices, updates, maps);
  b.cloneRegionBefore(op.getRegion(), sums.getRegion(), sums.getRegion().end());
  return buildReshape(b, sums.getResult(0), flat);
}

/// Makes index `number` of `op` a loop, if it is known.
static bool resolveIndex(LookupOpInterface op, unsigned number) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<AffineMap> maps = getLookupMaps(op);
  std::optional<KnownIndex> index =
      KnownIndex::get(op.getIndicesMutable()[number].get());
  if (!index || usesLoop(maps[0], maps[number + 1].getDimPosition(index->dim)))
    return false;
  unsigned loop = maps[number + 1].getDimPosition(index->dim),
           dim =
               llvm::find(maps[0].getResults(), b.getAffineSymbolExpr(number)) -
               maps[0].getResults().begin();
  Value table = op->getOperand(0);
  int64_t size = getShape(table)[dim];
  std::optional<Periods> pattern = index->findPattern(size);
  bool isAlone = maps.size() == 2;
  if (pattern && pattern->offsets == Shape{0} && pattern->shift == 1 &&
      index->length == size) {
    // It is the loop itself.
  } else if (auto scatter = dyn_cast<ScatterOp>(*op)) {
    Value sums =
        pattern && isAlone && getScatterCombiner(scatter) == Combiner::Sum
            ? sumPattern(b, scatter, loop, size, *pattern)
            : Value();
    if (!sums)
      return false;
    scatter.getUpdatesMutable().assign(sums);
  } else {
    // Other indices may read little of a table, which should then not be
    // copied.
    Value read;
    if (pattern &&
        (isAlone || (pattern->offsets.size() == 1 && pattern->shift == 1)) &&
        (pattern->offsets.size() > 1 || pattern->shift == 1))
      read = readPattern(b, table, dim, *pattern);
    if (std::optional<Shape> all =
            !read && isAlone ? index->list() : std::nullopt)
      read = readRuns(b, table, dim, *all);
    if (!read)
      return false;
    op->setOperand(0, read);
  }
  SmallVector<AffineExpr> symbols;
  for (unsigned i : llvm::seq(maps[0].getNumSymbols()))
    symbols.push_back(i == number ? b.getAffineDimExpr(loop)
                                  : b.getAffineSymbolExpr(i - (i > number)));
  maps[0] = maps[0].replaceDimsAndSymbols({}, symbols, maps[0].getNumDims(),
                                          symbols.size() - 1);
  maps.erase(maps.begin() + number + 1);
  op->setAttr("maps", b.getAffineMapArrayAttr(maps));
  op.getIndicesMutable().erase(number);
  return true;
}

/// Makes a lookup that has no index left a generic op.
static void replaceByGeneric(LookupOpInterface op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  AffineMap map = getLookupMaps(op).front();
  auto scatter = dyn_cast<ScatterOp>(*op);
  if (scatter && (op->getNumResults() != 1 || !map.isPermutation()))
    return;
  Value table = op->getOperand(0);
  op->getResult(0).replaceAllUsesWith(
      !scatter ? buildRearrangement(b, getShape(op->getResult(0)), {table, map})
               : buildElementwise(
                     b, getShape(table), getElementTypeOrSelf(table),
                     {table,
                      {scatter.getUpdates().front(), inversePermutation(map)}},
                     [&](ImplicitLocOpBuilder &at, ValueRange x) {
                       return inlineBody(at, scatter.getRegion().front(), x)[0];
                     }));
  op.erase();
}

bool spmd::resolveIndices(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    auto lookup = dyn_cast<LookupOpInterface>(op);
    if (!lookup || op->hasAttr(kLoadAttr) || op->hasAttr(kKeepsOrderAttr))
      return;
    // Where two indices run along one loop, the outer is the likelier to be
    // split.
    size_t count = lookup.getIndicesMutable().size();
    for (unsigned number = 0; number < lookup.getIndicesMutable().size();)
      number += !resolveIndex(lookup, number);
    bool isResolved = lookup.getIndicesMutable().size() < count;
    if (isResolved && lookup.getIndicesMutable().empty())
      replaceByGeneric(lookup);
    changed |= isResolved;
  });
  return changed;
}
