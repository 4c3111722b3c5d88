//===- SummaryRules.cpp - Rules of reduce, scan and sort ------------------===//
//
// Along a split dimension each device first condenses its own block: to one
// element, or for a top-k to k. Only those summaries are gathered, in the order
// of the blocks, and the same op then runs on them.
//
//===----------------------------------------------------------------------===//

#include "Models.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = SmallVector<Value>;

static SmallVector<Type> withShape(ValueRange tensors,
                                   ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(tensors, [&](Value tensor) -> Type {
    return cast<RankedTensorType>(tensor.getType()).clone(shape);
  });
}

static Values join(ValueRange first, ValueRange second) {
  Values all(first);
  llvm::append_range(all, second);
  return all;
}

static bool hasSplitSummary(const LocalBuilder &local) {
  return !getFactorAxes(local.rule, local.strategy, Factor::Summarized).empty();
}

/// Gathers each of `summaries`, which are shaped like the inputs.
static Values gatherAll(const LocalBuilder &local, ValueRange summaries) {
  return llvm::map_to_vector(summaries, [&](Value summary) {
    return local.gatherSummaries(summary, local.rule.operands[0]);
  });
}

/// Makes the padding of a reduce or scan neutral. Returns its inputs and inits.
static std::pair<ValueRange, ValueRange> fillWithInits(LocalBuilder &local) {
  size_t count = local.operands.size() / 2;
  for (size_t i : llvm::seq(count))
    local.fillPadding(i, local.operands[count + i]);
  ValueRange all = local.operands;
  return {all.take_front(count), all.drop_front(count)};
}

static bool isIota(Value value, int64_t dim) {
  auto generic = value.getDefiningOp<linalg::GenericOp>();
  if (!generic || generic->getNumResults() != 1 ||
      !generic.getIndexingMapsArray().back().isIdentity())
    return false;
  auto cast = generic.getBody()
                  ->back()
                  .getOperand(0)
                  .getDefiningOp<arith::IndexCastOp>();
  auto index = cast ? cast.getIn().getDefiningOp<linalg::IndexOp>() : nullptr;
  return index && int64_t(index.getDim()) == dim &&
         llvm::isIntN(cast.getType().getIntOrFloatBitWidth(),
                      getShape(value)[dim]);
}

/// Whether `op` picks one value and its index, by comparing: an argmax.
static bool picksByComparing(ReduceOp op) {
  using namespace arith;
  Block &body = op.getRegion().front();
  auto picks = [&](OpOperand &yielded) {
    auto select = yielded.get().getDefiningOp<SelectOp>();
    unsigned i = yielded.getOperandNumber();
    std::array<Value, 2> own{body.getArgument(i), body.getArgument(i + 2)};
    return select && select.getTrueValue() != select.getFalseValue() &&
           llvm::is_contained(own, select.getTrueValue()) &&
           llvm::is_contained(own, select.getFalseValue());
  };
  return op.getInputs().size() == 2 && op.getDims().size() == 1 &&
         isIota(op.getInputs()[1], op.getDims()[0]) &&
         llvm::all_of(body.back().getOpOperands(), picks) &&
         llvm::all_of(body.without_terminator(),
                      llvm::IsaPred<AndIOp, CmpFOp, CmpIOp, OrIOp, SelectOp>);
}

static ShardingRule getReduceRule(ReduceOp op) {
  ShardingRule rule = ShardingRule::identity(op->getOperandTypes(), {});
  rule.linearSets.clear();
  rule.instructions = countInstructions(op.getRegion());
  rule.setParallelUnordered();
  for (int64_t dim : op.getDims())
    rule.factors[dim] = {rule.factors[dim].size, Factor::Summarized, 1,
                         /*isOrdered=*/!picksByComparing(op)};
  for (Type type : op.getResultTypes()) {
    rule.results.push_back({cast<RankedTensorType>(type)});
    for (const DimRule &dim : rule.operands[0].dims)
      if (rule.factors[dim.factors[0]].kind == Factor::Parallel)
        rule.results.back().dims.push_back(dim);
  }
  return rule;
}

static bool isCommutative(ReduceOp op) {
  Block &body = op.getRegion().front();
  Operation &first = body.front();
  return body.getOperations().size() == 2 &&
         first.hasTrait<OpTrait::IsCommutative>() &&
         llvm::equal(first.getResults(), body.back().getOperands()) &&
         first.getNumOperands() == 2 &&
         std::is_permutation(body.args_begin(), body.args_end(),
                             first.operand_begin(), first.operand_end());
}

static Values buildReduce(ReduceOp op, LocalBuilder &local) {
  auto [inputs, inits] = fillWithInits(local);
  if (!hasSplitSummary(local))
    return local.cloneOp();
  // A block of an inner dimension is not one run of the row-major order, so
  // where order matters, the dimensions before the last split one must wait.
  Shape dims(op.getDims());
  llvm::sort(dims);
  if (!isCommutative(op))
    while (llvm::any_of(llvm::drop_begin(dims),
                        [&](int64_t dim) { return local.isSplit(dim); }))
      dims.erase(dims.begin());
  Shape shape(getShape(inputs[0])), reduced = shape;
  for (int64_t dim : llvm::reverse(dims)) {
    shape[dim] = 1;
    reduced.erase(reduced.begin() + dim);
  }
  auto own =
      cast<ReduceOp>(local.clone(local.operands, withShape(inputs, reduced)));
  own.setDims(dims);
  Values summaries = llvm::map_to_vector(own.getResults(), [&](Value value) {
    return buildReshape(local.b, value, shape);
  });
  return local
      .clone(join(gatherAll(local, summaries), inits),
             withShape(inputs, local.getResultType().getShape()))
      ->getResults();
}

static ShardingRule getScanRule(ScanOp op) {
  ShardingRule rule = getIdentityRule(op);
  Factor &factor = rule.factors[op.getDim()];
  factor = {factor.size, Factor::Summarized, 1};
  rule.instructions = countInstructions(op.getRegion());
  Block &body = op.getRegion().front();
  if (!llvm::all_of(body.getArguments(), [&](Value argument) {
        return matchCombiner(body.back().getOperand(0), argument) ==
               Combiner::Sum;
      }))
    rule.linearSets.clear();
  return rule;
}

static Values buildScan(ScanOp op, LocalBuilder &local) {
  auto [inputs, inits] = fillWithInits(local);
  Values own = local.cloneOp();
  if (!hasSplitSummary(local))
    return own;
  ImplicitLocOpBuilder &b = local.b;
  int64_t dim = op.getDim();
  Shape shape(getShape(own[0])), single = shape, starts(shape.size());
  single[dim] = 1;
  starts[dim] = op.getReverse() ? 0 : shape[dim] - 1;
  Values totals =
      gatherAll(local, llvm::map_to_vector(own, [&](Value value) {
                  return buildExtractSlice(b, value, single, starts);
                }));

  // What precedes this block is the scan of the totals of the blocks before it.
  const Axes &axes = local.strategy.axes[dim];
  for (auto [total, init] : llvm::zip(totals, inits))
    total = buildElementwise(
        b, getShape(total), getElementTypeOrSelf(total), {total, init},
        [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
          Value self = CoordinateOp::create(at, at.getIndexType(),
                                            local.mesh.getSymbol(),
                                            local.mesh.getAttr(axes));
          Value precedes =
              arith::CmpIOp::create(at,
                                    op.getReverse() ? arith::CmpIPredicate::sgt
                                                    : arith::CmpIPredicate::slt,
                                    linalg::IndexOp::create(at, dim), self);
          return arith::SelectOp::create(at, precedes, x[0], x[1]);
        });
  Operation *running =
      local.clone(join(totals, inits), ValueRange(totals).getTypes());

  SmallVector<AffineExpr> last(
      b.getMultiDimIdentityMap(shape.size()).getResults());
  last[dim] = b.getAffineConstantExpr(op.getReverse() ? 0 : axes.getSize() - 1);
  SmallVector<Access> reads, writes;
  for (Value value : running->getResults()) {
    reads.push_back(
        {value, AffineMap::get(shape.size(), 0, last, b.getContext())});
    writes.push_back(buildEmpty(b, shape, getElementTypeOrSelf(value)));
  }
  llvm::append_range(reads, own);
  return buildGeneric(b, shape.size(), reads, writes,
                      [&](ImplicitLocOpBuilder &at, ValueRange x) {
                        return inlineBody(at, running->getRegion(0).front(),
                                          x.drop_back(writes.size()));
                      })
      .getResults();
}

static ShardingRule getSortRule(SortOp op) {
  ShardingRule rule = getIdentityRule(op);
  rule.linearSets.clear();
  Factor &factor = rule.factors[op.getDim()];
  // Each pass of a merge sort compares every element once.
  rule.instructions = countInstructions(op.getRegion()) *
                      llvm::bit_width(uint64_t(factor.size));
  int64_t kept = getShape(op.getResult(0))[op.getDim()];
  factor = {factor.size,
            kept < factor.size ? Factor::Summarized : Factor::Whole, kept,
            /*isOrdered=*/false};
  for (TensorRule &result : rule.results)
    result.dims[op.getDim()].factors.clear();
  return rule;
}

/// Gives `sort` one more input, true for real elements, and puts padding last.
static void sortPaddingLast(Operation *sort) {
  Block &body = sort->getRegion(0).front();
  ImplicitLocOpBuilder b(sort->getLoc(), body.getTerminator());
  Value firstIsReal = body.insertArgument(body.getNumArguments() / 2,
                                          b.getI1Type(), b.getLoc());
  Value secondIsReal = body.addArgument(b.getI1Type(), b.getLoc());
  OpOperand &before = body.getTerminator()->getOpOperand(0);
  before.set(arith::SelectOp::create(
      b, arith::AndIOp::create(b, firstIsReal, secondIsReal), before.get(),
      firstIsReal));
}

static Values buildSort(SortOp op, LocalBuilder &local) {
  if (!hasSplitSummary(local))
    return local.cloneOp();
  ImplicitLocOpBuilder &b = local.b;
  unsigned dim = op.getDim();
  Values values = local.operands;
  if (local.isUneven(dim))
    values.push_back(
        buildElementwise(b, getShape(values[0]), b.getI1Type(), {},
                         [&](ImplicitLocOpBuilder &at, ValueRange) {
                           return local.buildIsReal(at, dim, dim);
                         }));
  auto sort = [&](ValueRange inputs) -> Values {
    Shape shape(getShape(inputs[0]));
    shape[dim] = std::min(shape[dim], local.rule.factors[dim].summary);
    auto copy = SortOp::create(b, withShape(inputs, shape), inputs, dim);
    Operation *model = local.clone(local.operands, op.getResultTypes());
    copy.getRegion().takeBody(model->getRegion(0));
    model->erase();
    if (local.isUneven(dim))
      sortPaddingLast(copy);
    return copy.getResults();
  };
  values = sort(gatherAll(local, sort(values)));
  values.truncate(op.getNumResults());
  return values;
}

void spmd::attachSummaryRules(MLIRContext &context) {
  Model<ReduceOp, Storage::Computed, getReduceRule, buildReduce>::attach(
      context);
  Model<ScanOp, Storage::Computed, getScanRule, buildScan>::attach(context);
  Model<SortOp, Storage::Computed, getSortRule, buildSort>::attach(context);
}
