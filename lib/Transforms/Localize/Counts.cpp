//===- Counts.cpp - Whether sizes count the keys of a sort ----------------===//

#include "Counts.h"

using namespace mlir;
using namespace mlir::spmd;

static bool areEqual(const IndexValue &a, const IndexValue &b,
                     unsigned numDims) {
  return a.expr && b.expr &&
         simplifyAffineExpr(a.expr - b.expr, numDims, /*numSymbols=*/2) == 0;
}

namespace {
/// Lets a symbol stand for the element of `source` at one row-major `offset`.
struct Substitution {
  std::optional<IndexValue> operator()(Value tensor,
                                       ArrayRef<IndexValue> position) const {
    if (skipReshapes(tensor) != skipReshapes(source) ||
        !areEqual(getOffset(position, getShape(tensor), tensor.getContext()),
                  offset, kMaxRank))
      return std::nullopt;
    return symbol;
  }

  Value source;
  IndexValue offset, symbol;
};
} // namespace

static IndexValue getSymbol(MLIRContext *context, int64_t low, int64_t high) {
  return IndexValue::variable(getAffineSymbolExpr(0, context), low, high);
}

/// `indices`, where the same element of `source` is `symbol`.
static IndexValue evaluateFrom(Value indices, Value source,
                               const IndexValue &symbol) {
  ArrayRef<int64_t> shape = getShape(indices);
  if (llvm::product_of(shape) != getNumElements(source))
    return {};
  MLIRContext *context = indices.getContext();
  Substitution leaf{source,
                    getOffset(getAnyPosition(shape, context), shape, context),
                    symbol};
  return IndexEvaluator(leaf).evaluate(indices);
}

bool spmd::copiesElements(Value indices, Value source, int64_t low,
                          int64_t high) {
  IndexValue symbol = getSymbol(indices.getContext(), low, high);
  return evaluateFrom(indices, source, symbol).expr == symbol.expr;
}

/// As `bincount` is written: ones, added into zeros at the keys.
static bool addsOnes(ScatterOp op, Value keys, const IndexValue &range) {
  if (!takesRows(op) || getScatterCombiner(op) != Combiner::Sum ||
      !isZeroSplat(op.getTables()[0]))
    return false;
  IndexValue ones = IndexEvaluator().evaluate(op.getUpdates()[0]);
  Value indices = op.getIndices()[0];
  int64_t count = getShape(op.getResult(0))[0];
  auto getIndices = [&](int64_t low, int64_t high) {
    return evaluateFrom(indices, keys, getSymbol(op.getContext(), low, high));
  };
  return ones.isConstant() && ones.low == 1 &&
         copiesElements(indices, keys, 0, count - 1) &&
         (range.low >= 0 || getIndices(range.low, -1).expr ==
                                getAffineConstantExpr(0, op.getContext())) &&
         (range.high < count || getIndices(count, range.high).low >= count);
}

/// As a sum of `one_hot` is.
static bool sumsIndicators(linalg::GenericOp op, Value keys,
                           const IndexValue &range) {
  Value running = op.getBody()->getArguments().back(),
        next = op.getBody()->back().getOperand(0);
  AffineMap kept = op.getIndexingMapsArray().back();
  if (op->getNumResults() != 1 || range.low < 0 ||
      !kept.isProjectedPermutation() ||
      matchCombiner(next, running) != Combiner::Sum ||
      !isZeroSplat(op.getOutputs()[0]))
    return false;
  MLIRContext *context = op.getContext();
  Shape sizes = getLoopSizes(op);
  Position loops = getAnyPosition(sizes, context), rows = loops;
  unsigned group = kept.getDimPosition(0);
  rows.erase(rows.begin() + group);
  sizes.erase(sizes.begin() + group);
  Substitution leaf{keys, getOffset(rows, sizes, context),
                    getSymbol(context, range.low, range.high)};
  IndexEvaluator evaluator(leaf);
  AffineExpr indicator = getAffineSymbolExpr(1, context);
  evaluator.indicator = {leaf.symbol.expr, loops[group].expr, indicator};
  Operation *sum = next.getDefiningOp();
  return llvm::product_of(sizes) == getShape(keys)[0] &&
         evaluator
                 .evaluate(op, sum->getOperand(sum->getOperand(0) == running),
                           loops)
                 .expr == indicator;
}

bool spmd::countsKeys(Value sizes, Value keys) {
  IndexValue range = IndexEvaluator().evaluate(keys),
             count = getSymbol(keys.getContext(), 0, getShape(keys)[0]);
  AffineExpr group = getAnyPosition(getShape(sizes), keys.getContext())[0].expr;
  auto leaf = [&](Value tensor,
                  ArrayRef<IndexValue> position) -> std::optional<IndexValue> {
    if (getShape(tensor) != getShape(sizes) || position[0].expr != group)
      return std::nullopt;
    // A narrow type would round or wrap the counts.
    Type type = getElementTypeOrSelf(tensor);
    auto real = dyn_cast<FloatType>(type);
    if (!llvm::isUIntN(real ? real.getFPMantissaWidth()
                            : 8 * getByteWidth(type) - 1,
                       count.high))
      return std::nullopt;
    auto scatter = tensor.getDefiningOp<ScatterOp>();
    auto sum = tensor.getDefiningOp<linalg::GenericOp>();
    return (scatter && addsOnes(scatter, keys, range)) ||
                   (sum && sum.getNumReductionLoops() != 0 &&
                    sumsIndicators(sum, keys, range))
               ? std::optional(count)
               : std::nullopt;
  };
  return IndexEvaluator(leaf).evaluate(sizes).expr == count.expr;
}
