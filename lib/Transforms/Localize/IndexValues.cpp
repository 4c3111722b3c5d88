//===- IndexValues.cpp - What is known of an index ------------------------===//

#include "IndexValues.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// Past this magnitude nothing is known, so no bound overflows.
static constexpr int64_t kMaxKnown = int64_t(1) << 61;

static bool isBounded(const IndexValue &value) {
  return value.low >= -kMaxKnown && value.high <= kMaxKnown;
}

static IndexValue make(AffineExpr expr, __int128 low, __int128 high,
                       uint64_t reads) {
  if (low < -kMaxKnown || high > kMaxKnown)
    return {.reads = reads};
  if (low == high && expr)
    return IndexValue::constant(low, expr.getContext());
  return {expr, int64_t(low), int64_t(high), reads};
}

IndexValue IndexValue::variable(AffineExpr expr, int64_t low, int64_t high) {
  auto dim = dyn_cast<AffineDimExpr>(expr);
  return make(expr, low, high, dim ? uint64_t(1) << dim.getPosition() : kData);
}

IndexValue IndexValue::operator+(const IndexValue &other) const {
  if (!isBounded(*this) || !isBounded(other))
    return {.reads = reads | other.reads};
  return make(expr && other.expr ? expr + other.expr : nullptr,
              __int128(low) + other.low, __int128(high) + other.high,
              reads | other.reads);
}

IndexValue IndexValue::operator*(int64_t factor) const {
  auto [least, most] =
      std::minmax({__int128(low) * factor, __int128(high) * factor});
  return make(expr && least >= -kMaxKnown && most <= kMaxKnown ? expr * factor
                                                               : nullptr,
              least, most, reads);
}

IndexValue IndexValue::floorDiv(int64_t divisor) const {
  return make(expr ? expr.floorDiv(divisor) : nullptr,
              llvm::divideFloorSigned(low, divisor),
              llvm::divideFloorSigned(high, divisor), reads);
}

IndexValue IndexValue::operator%(int64_t divisor) const {
  if (IndexValue quotient = floorDiv(divisor); quotient.isConstant())
    return *this + quotient * -divisor;
  return make(expr ? expr % divisor : nullptr, 0, divisor - 1, reads);
}

Position spmd::getAnyPosition(ArrayRef<int64_t> shape, MLIRContext *context) {
  Position position;
  for (auto [dim, size] : llvm::enumerate(shape))
    position.push_back(
        IndexValue::variable(getAffineDimExpr(dim, context), 0, size - 1));
  return position;
}

IndexValue spmd::getOffset(ArrayRef<IndexValue> position,
                           ArrayRef<int64_t> shape, MLIRContext *context) {
  IndexValue offset = IndexValue::constant(0, context);
  for (auto [index, size] : llvm::zip_equal(position, shape))
    offset = offset * size + index;
  return offset;
}

static IndexValue join(const IndexValue &a, const IndexValue &b) {
  return {a.expr == b.expr ? a.expr : nullptr, std::min(a.low, b.low),
          std::max(a.high, b.high), a.reads | b.reads};
}

/// `value`, or if `type` cannot hold that exactly, whatever it can hold.
static IndexValue fit(const IndexValue &value, Type type) {
  IndexValue any{.reads = value.reads};
  if (auto real = dyn_cast<FloatType>(type)) {
    int64_t limit = int64_t(1) << real.getFPMantissaWidth();
    return value.low >= -limit && value.high <= limit ? value : any;
  }
  if (type.isInteger(1))
    std::tie(any.low, any.high) = std::pair(0, 1);
  else if (type.isInteger())
    std::tie(any.low, any.high) =
        std::pair(llvm::minIntN(type.getIntOrFloatBitWidth()),
                  llvm::maxIntN(type.getIntOrFloatBitWidth()));
  if (value.low < any.low || value.high > any.high)
    return any;
  return value.isConstant() ? IndexValue::constant(value.low, type.getContext())
                            : value;
}

static IndexValue readConstant(Attribute attr) {
  llvm::APSInt number(64, /*isUnsigned=*/false);
  bool isExact = true;
  if (auto real = dyn_cast<FloatAttr>(attr))
    real.getValue().convertToInteger(number, APFloat::rmTowardZero, &isExact);
  else if (APInt bits = cast<IntegerAttr>(attr).getValue();
           bits.getBitWidth() == 1)
    number = bits.zext(64);
  else
    number = bits.sext(64);
  return isExact
             ? IndexValue::constant(number.getSExtValue(), attr.getContext())
             : IndexValue();
}

/// Whether `a` is under `b`, if that is known.
static std::optional<bool> isLess(const IndexValue &a, const IndexValue &b) {
  if (a.high < b.low)
    return true;
  if (a.low >= b.high || (a.expr && a.expr == b.expr))
    return false;
  return std::nullopt;
}

/// `relation` is "eq", "ne", "lt", "le", "gt" or "ge".
static std::optional<bool> compare(StringRef relation, const IndexValue &a,
                                   const IndexValue &b) {
  std::optional<bool> less = isLess(a, b), greater = isLess(b, a), holds;
  if (relation == "lt" || relation == "ge")
    holds = less;
  else if (relation == "gt" || relation == "le")
    holds = greater;
  else if (less == true || greater == true)
    holds = true;
  else if (less && greater)
    holds = false;
  return holds && llvm::is_contained({"ge", "le", "eq"}, relation) ? !*holds
                                                                   : holds;
}

static IndexValue getLesser(const IndexValue &a, const IndexValue &b) {
  if (a.high <= b.low || b.high <= a.low)
    return a.high <= b.low ? a : b;
  return {
      {}, std::min(a.low, b.low), std::min(a.high, b.high), a.reads | b.reads};
}

static IndexValue getGreater(const IndexValue &a, const IndexValue &b) {
  if (a.high <= b.low || b.high <= a.low)
    return a.high <= b.low ? b : a;
  return {
      {}, std::max(a.low, b.low), std::max(a.high, b.high), a.reads | b.reads};
}

IndexValue IndexEvaluator::evaluateScalar(Operation *op,
                                          ArrayRef<IndexValue> x) const {
  using namespace arith;
  IndexValue unknown;
  for (const IndexValue &operand : x)
    unknown.reads |= operand.reads;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return readConstant(constant.getValue());
  if (x.empty())
    return {.reads = IndexValue::kData};
  if (isa<SelectOp>(op)) {
    IndexValue either = join(x[1], x[2]);
    either.reads |= either.expr ? 0 : x[0].reads;
    return x[0].isConstant() ? x[x[0].low ? 1 : 2] : either;
  }
  Type type = op->getOperand(0).getType();
  // Such a float may be a fraction or NaN.
  if (isa<FloatType>(type) && !llvm::all_of(x, isBounded))
    return unknown;
  // Only there do signed and unsigned numbers agree.
  bool isNatural =
      llvm::all_of(x, [](const IndexValue &one) { return one.low >= 0; });
  bool isBool = type.isInteger(1),
       divides = isNatural && x.back().isConstant() && x.back().low > 0;
  auto test = [&](StringRef relation) {
    if (indicator && relation == "eq" &&
        llvm::all_of(ArrayRef(*indicator).drop_back(), [&](AffineExpr side) {
          return x[0].expr == side || x[1].expr == side;
        }))
      return IndexValue::variable(indicator->back(), 0, 1);
    std::optional<bool> holds = compare(relation, x[0], x[1]);
    return holds ? IndexValue::constant(*holds, op->getContext()) : unknown;
  };
  return llvm::TypeSwitch<Operation *, IndexValue>(op)
      .Case([&](AddIOp) { return x[0] + x[1]; })
      .Case([&](SubIOp) { return x[0] + x[1] * -1; })
      .Case([&](MulIOp) {
        return x[1].isConstant()   ? x[0] * x[1].low
               : x[0].isConstant() ? x[1] * x[0].low
                                   : unknown;
      })
      .Case<DivSIOp, DivUIOp, FloorDivSIOp>(
          [&](auto) { return divides ? x[0].floorDiv(x[1].low) : unknown; })
      .Case<RemSIOp, RemUIOp>(
          [&](auto) { return divides ? x[0] % x[1].low : unknown; })
      .Case<MinSIOp, MinimumFOp, MinNumFOp>(
          [&](auto) { return isBool ? unknown : getLesser(x[0], x[1]); })
      .Case<MaxSIOp, MaximumFOp, MaxNumFOp>(
          [&](auto) { return isBool ? unknown : getGreater(x[0], x[1]); })
      .Case(
          [&](MinUIOp) { return isNatural ? getLesser(x[0], x[1]) : unknown; })
      .Case([&](AndIOp) { return isBool ? getLesser(x[0], x[1]) : unknown; })
      .Case([&](OrIOp) { return isBool ? getGreater(x[0], x[1]) : unknown; })
      .Case([&](XOrIOp) { return isBool ? test("ne") : unknown; })
      .Case<ExtSIOp, IndexCastOp, SIToFPOp, FPToSIOp, ExtFOp, TruncFOp,
            TruncIOp>([&](auto) { return isBool ? unknown : x[0]; })
      .Case<ExtUIOp, UIToFPOp, FPToUIOp>(
          [&](auto) { return isNatural ? x[0] : unknown; })
      .Case([&](CmpIOp comparison) {
        StringRef name = stringifyEnum(comparison.getPredicate());
        bool isDefined =
            name.front() == 'u' ? isNatural : name.front() != 's' || !isBool;
        return isDefined ? test(name.take_back(2)) : unknown;
      })
      .Case([&](CmpFOp comparison) {
        StringRef name = stringifyEnum(comparison.getPredicate());
        if (llvm::is_contained({"true", "ord", "false", "uno"}, name))
          return IndexValue::constant(name == "true" || name == "ord",
                                      op->getContext());
        return test(name.take_back(2));
      })
      .Default(unknown);
}

static IndexValue substitute(AffineExpr expr, ArrayRef<IndexValue> loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  std::optional<LinearIndex> linear = LinearIndex::get(expr, loops.size());
  if (!linear)
    return {.reads = IndexValue::kData};
  IndexValue sum = IndexValue::constant(linear->offset, expr.getContext());
  for (auto [loop, coefficient] : llvm::zip(loops, linear->coefficients))
    if (coefficient != 0)
      sum = sum + loop * coefficient;
  return sum;
}

IndexValue IndexEvaluator::evaluate(GenericOp op, Value wanted,
                                    ArrayRef<IndexValue> loops) {
  llvm::SmallDenseMap<Value, IndexValue, 8> known;
  auto get = [&](auto &self, Value scalar) -> IndexValue {
    if (auto found = known.find(scalar); found != known.end())
      return found->second;
    IndexValue value{.reads = IndexValue::kData};
    if (auto index = scalar.getDefiningOp<linalg::IndexOp>()) {
      value = loops[index.getDim()];
    } else if (Operation *inner = scalar.getDefiningOp()) {
      if (inner->getBlock() == op.getBody() || isa<arith::ConstantOp>(inner))
        value = evaluateScalar(
            inner,
            llvm::map_to_vector<3>(inner->getOperands(), [&](Value operand) {
              return self(self, operand);
            }));
      if (isa<arith::ConstantOp>(inner) && isa<FloatType>(scalar.getType()))
        return value;
    } else if (scalar.getParentBlock() == op.getBody()) {
      OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(scalar));
      if (isTensor(operand->get()))
        value = evaluate(
            operand->get(),
            llvm::map_to_vector<4>(
                op.getMatchingIndexingMap(operand).getResults(),
                [&](AffineExpr expr) { return substitute(expr, loops); }));
    }
    return known[scalar] = fit(value, scalar.getType());
  };
  return get(get, wanted);
}

IndexValue IndexEvaluator::getRange(ValueRange tensors) {
  std::optional<IndexValue> all;
  for (Value tensor : tensors) {
    IndexValue own = evaluate(
        tensor, llvm::map_to_vector<4>(getShape(tensor), [](int64_t size) {
          return IndexValue{{}, 0, size - 1, IndexValue::kData};
        }));
    all = join(all.value_or(own), own);
  }
  return {{}, all->low, all->high, IndexValue::kData};
}

/// Whether `op` only ever picks one of the two elements that it has for
/// `result`.
static bool picks(Operation *op, unsigned result) {
  Block &body = op->getRegion(0).front();
  std::array<Value, 2> own{body.getArgument(result),
                           body.getArgument(op->getNumResults() + result)};
  Value yielded = body.back().getOperand(result);
  auto select = yielded.getDefiningOp<arith::SelectOp>();
  return llvm::all_of(
      select ? ValueRange(select->getOperands().drop_front())
             : ValueRange(yielded),
      [&](Value value) { return llvm::is_contained(own, value); });
}

IndexValue IndexEvaluator::evaluateOp(OpResult result,
                                      ArrayRef<IndexValue> position) {
  MLIRContext *context = result.getContext();
  unsigned number = result.getResultNumber();
  IndexValue data{.reads = IndexValue::kData};
  return llvm::TypeSwitch<Operation *, IndexValue>(result.getOwner())
      .Case([&](GenericOp op) {
        Position loops(op.getNumLoops(), IndexValue::constant(0, context));
        Shape sizes = getLoopSizes(op);
        for (auto [expr, index] :
             llvm::zip(op.getIndexingMapMatchingResult(result).getResults(),
                       position))
          if (auto loop = dyn_cast<AffineDimExpr>(expr))
            std::tie(loops[loop.getPosition()], sizes[loop.getPosition()]) =
                std::pair(index, 1);
        // A reduction of one element is an elementwise op.
        return llvm::product_of(sizes) == 1
                   ? evaluate(op, op.getBody()->back().getOperand(number),
                              loops)
                   : data;
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>([&](auto op) {
        ArrayRef<int64_t> source = getShape(op.getSrc());
        Position inner(source.size(), IndexValue::constant(0, context));
        bool expands = source.size() < position.size();
        for (auto [coarse, fine] :
             llvm::enumerate(op.getReassociationIndices())) {
          if (expands) {
            inner[coarse] = getOffset(
                position.slice(fine.front(), fine.size()),
                getShape(result).slice(fine.front(), fine.size()), context);
            continue;
          }
          IndexValue rest = position[coarse];
          for (int64_t dim : llvm::reverse(fine)) {
            inner[dim] = rest % source[dim];
            rest = rest.floorDiv(source[dim]);
          }
        }
        return evaluate(op.getSrc(), inner);
      })
      .Case([&](tensor::ExtractSliceOp op) {
        Position inner;
        for (auto [index, start, step] :
             llvm::zip(position, op.getStaticOffsets(), op.getStaticStrides()))
          inner.push_back(index * step + IndexValue::constant(start, context));
        return evaluate(op.getSource(), inner);
      })
      .Case([&](tensor::ConcatOp op) {
        Position inner(position);
        IndexValue &index = inner[op.getDim()];
        for (Value input : op.getInputs()) {
          int64_t size = getShape(input)[op.getDim()];
          if (index.high < size)
            return evaluate(input, inner);
          if (index.low < size)
            break;
          index = index + IndexValue::constant(-size, context);
        }
        IndexValue any{.reads = index.reads};
        for (Value input : op.getInputs()) {
          index = {{},
                   0,
                   getShape(input)[op.getDim()] - 1,
                   position[op.getDim()].reads};
          any.reads |= evaluate(input, inner).reads;
        }
        return any;
      })
      .Case([&](arith::ConstantOp op) {
        auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
        IndexValue offset = getOffset(position, getShape(result), context);
        if (elements && (elements.isSplat() || offset.isConstant()))
          return readConstant(
              elements
                  .getValues<Attribute>()[elements.isSplat() ? 0 : offset.low]);
        return elements ? IndexValue{.reads = offset.reads} : data;
      })
      .Case<BarrierOp, ConstraintOp>(
          [&](auto op) { return evaluate(op.getInput(), position); })
      .Case([&](SortOp op) { return getRange(op.getInputs()[number]); })
      .Case([&](ReduceOp op) {
        return picks(op, number)
                   ? getRange({op.getInputs()[number], op.getInits()[number]})
                   : data;
      })
      .Case([&](ScatterOp op) {
        return picks(op, number)
                   ? getRange({op.getTables()[number], op.getUpdates()[number]})
                   : data;
      })
      .Case([&](GatherOp op) {
        return join(getRange(op.getTable()), IndexValue::constant(0, context));
      })
      .Default(data);
}

IndexValue IndexEvaluator::evaluate(Value tensor,
                                    ArrayRef<IndexValue> position) {
  if (std::optional<IndexValue> given =
          leaf ? leaf(tensor, position) : std::nullopt)
    return *given;
  auto result = dyn_cast<OpResult>(tensor);
  return fit(result && --fuel >= 0 && !llvm::is_contained(getShape(tensor), 0)
                 ? evaluateOp(result, position)
                 : IndexValue{.reads = IndexValue::kData},
             getElementTypeOrSelf(tensor));
}
