//===- LinalgRules.cpp - Rules from indexing maps -------------------------===//

#include "Models.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The one way in which all the results of `op` are reduced, if there is one.
static std::optional<Combiner> getReduction(GenericOp op) {
  std::optional<Combiner> common;
  for (auto [yielded, accumulator] : llvm::zip(
           op.getBody()->back().getOperands(), op.getRegionOutputArgs())) {
    std::optional<Combiner> combiner = matchCombiner(yielded, accumulator);
    if (!combiner || (common && common != combiner))
      return std::nullopt;
    common = combiner;
  }
  return common;
}

/// Relates `dim` to the loops that `expr` reads it with. Of several, the one
/// that covers most of it leads, and the others are a window that stays whole.
static void describeDim(AffineExpr expr, DimRule &dim, ShardingRule &rule) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
    dim.factors = {loop.getPosition()};
    return;
  }
  auto loops = llvm::filter_to_vector(
      llvm::seq<unsigned>(rule.factors.size()),
      [&](unsigned loop) { return usesLoop(expr, loop); });
  std::optional<LinearIndex> index =
      LinearIndex::get(expr, rule.factors.size());
  if (index && !loops.empty()) {
    auto getSpan = [&](unsigned loop) {
      return index->coefficients[loop] * (rule.factors[loop].size - 1);
    };
    unsigned lead = *llvm::max_element(loops, [&](unsigned a, unsigned b) {
      return std::abs(getSpan(a)) < std::abs(getSpan(b));
    });
    DimRule window{dim.size,
                   {lead},
                   DimRule::Window,
                   index->offset,
                   index->coefficients[lead]};
    for (unsigned loop : loops) {
      if (loop == lead)
        continue;
      window.offset += std::min<int64_t>(getSpan(loop), 0);
      window.extent += std::abs(getSpan(loop));
    }
    if (window.step > 0 || (window.step < 0 && window.extent == 1)) {
      dim = window;
      llvm::erase(loops, lead);
    }
  }
  for (unsigned loop : loops)
    rule.factors[loop].kind = Factor::Whole;
}

static ShardingRule getRule(GenericOp op) {
  ShardingRule rule = getWholeRule(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::optional<Combiner> combiner = getReduction(op);
  bool reduces = false;
  for (auto [loop, size] : llvm::enumerate(getLoopSizes(op))) {
    bool isKept = usesLoop(maps.back(), loop);
    reduces |= !isKept;
    rule.addFactor({size, isKept     ? Factor::Parallel
                          : combiner ? Factor::Reduced
                                     : Factor::Whole});
  }
  for (auto [tensor, map] : llvm::zip(rule.operands, maps)) {
    llvm::SmallDenseSet<unsigned> seen;
    for (auto [dim, expr] : llvm::zip(tensor.dims, map.getResults())) {
      describeDim(expr, dim, rule);
      // No sharding says which device has which part of a diagonal.
      if (!dim.factors.empty() && !seen.insert(dim.factors[0]).second)
        rule.factors[dim.factors[0]].kind = Factor::Whole;
    }
  }
  for (auto [result, init] :
       llvm::zip(rule.results,
                 llvm::drop_begin(rule.operands, op.getInputs().size()))) {
    result.dims = init.dims;
    init.isAccumulator = reduces;
  }
  if (reduces)
    rule.combiner = combiner.value_or(Combiner::Sum);
  if (!reduces || combiner == Combiner::Sum)
    rule.linearSets = getLinearSets(*op.getBody());
  for (Factor &factor : rule.factors)
    factor.isOrdered = factor.kind == Factor::Whole;
  rule.isProduct = isContraction(op);
  rule.instructions = rule.isProduct ? 0 : countInstructions(op.getRegion());
  return rule;
}

static Storage getGenericStorage(GenericOp op) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() != 0 ||
      isContraction(op))
    return Storage::Computed;
  return isRearrangement(op) ? Storage::View : Storage::Elementwise;
}

/// The map by which an operand is read once its windows are cut out.
static AffineMap getCutOutMap(AffineMap map, const TensorRule &tensor) {
  SmallVector<AffineExpr> indices(map.getResults());
  for (auto [index, dim] : llvm::zip(indices, tensor.dims))
    if (dim.kind == DimRule::Window)
      index = dim.extent == 1
                  ? getAffineDimExpr(dim.factors[0], map.getContext())
                  : index - dim.offset;
  return AffineMap::get(map.getNumDims(), 0, indices, map.getContext());
}

static void skipOptionalRoundings(Block &body) {
  for (auto widening : llvm::to_vector(body.getOps<arith::ExtFOp>())) {
    Operation *rounding = widening.getIn().getDefiningOp();
    if (!isOptionalRounding(rounding))
      continue;
    ImplicitLocOpBuilder b(widening.getLoc(), widening);
    widening.replaceAllUsesWith(convertScalarToDtype(
        b, b.getLoc(), rounding->getOperand(0), widening.getType(), false));
    widening.erase();
    if (rounding->use_empty())
      rounding->erase();
  }
}

static SmallVector<Value> buildLocal(GenericOp op, LocalBuilder &local) {
  const ShardingRule &rule = local.rule;
  auto padded = llvm::filter_to_vector(
      llvm::seq<unsigned>(rule.factors.size()), [&](unsigned factor) {
        return rule.factors[factor].kind == Factor::Reduced &&
               local.isUneven(factor);
      });
  // A product stays one for BLAS if its padding is zero on both sides.
  if (!padded.empty() && rule.isProduct && isMatrixProduct(op) &&
      llvm::all_of(padded, [&](unsigned loop) {
        return usesLoop(op.getIndexingMapsArray()[0], loop) &&
               usesLoop(op.getIndexingMapsArray()[1], loop);
      })) {
    Type type = getElementTypeOrSelf(op.getOperand(0));
    for (unsigned side : {0, 1})
      local.fillPadding(side,
                        buildSplat(local.b, {}, local.b.getZeroAttr(type)));
    padded.clear();
  }

  SmallVector<Value> results = local.cloneOp();
  auto copy = results.front().getDefiningOp<GenericOp>();
  if (llvm::is_contained(local.isCutOut, true)) {
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    for (auto [map, tensor, isCutOut] :
         llvm::zip(maps, rule.operands, local.isCutOut))
      if (isCutOut)
        map = getCutOutMap(map, tensor);
    copy.setIndexingMapsAttr(local.b.getAffineMapArrayAttr(maps));
  }

  ImplicitLocOpBuilder b(local.b.getLoc(), local.b.getContext());
  for (auto index :
       llvm::to_vector(copy.getBody()->getOps<linalg::IndexOp>())) {
    if (!local.isSplit(index.getDim()))
      continue;
    b.setInsertionPointAfter(index);
    auto whole =
        arith::AddIOp::create(b, local.buildStart(b, index.getDim()), index);
    index.getResult().replaceAllUsesExcept(whole, whole);
  }
  // It is the sum that was to be rounded, and not each of its terms.
  if (!local.strategy.pending.empty())
    skipOptionalRoundings(*copy.getBody());

  for (unsigned loop : padded) {
    for (Value accumulator : copy.getRegionOutputArgs()) {
      OpOperand &use = *accumulator.use_begin();
      OpOperand &term =
          use.getOwner()->getOpOperand(1 - use.getOperandNumber());
      b.setInsertionPoint(use.getOwner());
      Value neutral = arith::ConstantOp::create(
          b, getNeutralValue(rule.combiner, accumulator.getType()));
      term.set(arith::SelectOp::create(b, local.buildIsReal(b, loop, loop),
                                       term.get(), neutral));
    }
  }
  return results;
}

void spmd::attachLinalgRules(MLIRContext &context) {
  Model<GenericOp, getGenericStorage, getRule, buildLocal>::attach(context);
}
