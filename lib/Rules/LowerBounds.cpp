//===- LowerBounds.cpp - Divisors that cannot be zero ---------------------===//

#include "Models.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// The values that a number may have, other than NaN.
struct Bounds {
  double low = -INFINITY, high = INFINITY;
};

class BoundsFinder {
public:
  /// Of a scalar, or of all the elements of a tensor.
  Bounds get(Value value);

private:
  Bounds getOfArgument(BlockArgument argument);
  Bounds getOfOp(Operation *op);
  Bounds getOfGeneric(linalg::GenericOp op);

  int fuel = 64;
};
} // namespace

static Bounds join(Bounds a, Bounds b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

/// What the scalar or the elements of `value` are a copy of.
static Value skipCopies(Value value) {
  for (;;) {
    auto argument = dyn_cast<BlockArgument>(value);
    auto generic =
        dyn_cast<linalg::GenericOp>(value.getParentBlock()->getParentOp());
    if (argument && generic &&
        argument.getArgNumber() < generic.getInputs().size())
      value = generic.getInputs()[argument.getArgNumber()];
    else if (Operation *op = value.getDefiningOp();
             isReshape(op) ||
             isa_and_nonnull<BarrierOp, ConstraintOp, ReshardOp,
                             tensor::ExtractOp, tensor::ExtractSliceOp>(op))
      value = op->getOperand(0);
    else
      return value;
  }
}

Bounds BoundsFinder::getOfArgument(BlockArgument argument) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  std::optional<int64_t> trips = loop ? getTripCount(loop) : std::nullopt;
  if (!trips)
    return {};
  if (argument == loop.getInductionVar())
    return join(get(loop.getLowerBound()), get(loop.getUpperBound()));
  // A counter adds to itself what does not depend on it.
  Value next = skipCopies(loop.getTiedLoopYieldedValue(argument)->get());
  if (auto generic = next.getDefiningOp<linalg::GenericOp>();
      generic && generic->getNumResults() == 1 &&
      generic.getNumReductionLoops() == 0)
    next = generic.getBody()->back().getOperand(0);
  Operation *sum = next.getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::AddFOp>(sum) ||
      skipCopies(sum->getOperand(0)) != argument)
    return {};
  Bounds first = get(loop.getTiedLoopInit(argument)->get()),
         step = get(sum->getOperand(1));
  return {first.low + std::min(*trips * step.low, 0.0),
          first.high + std::max(*trips * step.high, 0.0)};
}

Bounds BoundsFinder::getOfGeneric(linalg::GenericOp op) {
  Value yielded = op.getBody()->back().getOperand(0),
        running = op.getBody()->getArguments().back();
  if (op->getNumResults() != 1)
    return {};
  if (op.getNumReductionLoops() == 0)
    return get(yielded);
  std::optional<Combiner> combiner = matchCombiner(yielded, running);
  if (!combiner || combiner == Combiner::Product)
    return {};
  Operation *step = yielded.getDefiningOp();
  Bounds init = get(op.getOutputs()[0]),
         term = get(step->getOperand(step->getOperand(0) == running));
  if (combiner != Combiner::Sum)
    return join(init, term);
  double count = llvm::product_of(getLoopSizes(op), 1.0);
  return {init.low + std::min(term.low, count * term.low),
          init.high + std::max(term.high, count * term.high)};
}

static bool areSameElement(Value a, Value b) {
  auto x = dyn_cast<BlockArgument>(a), y = dyn_cast<BlockArgument>(b);
  auto generic = dyn_cast<linalg::GenericOp>(a.getParentBlock()->getParentOp());
  if (!x || !y || !generic || x.getOwner() != y.getOwner())
    return a == b;
  OpOperand *first = generic.getMatchingOpOperand(x),
            *second = generic.getMatchingOpOperand(y);
  auto skipReshards = [](Value value) {
    while (auto reshard = value.getDefiningOp<ReshardOp>())
      value = reshard.getInput();
    return value;
  };
  return generic.isDpsInput(first) && generic.isDpsInput(second) &&
         skipReshards(first->get()) == skipReshards(second->get()) &&
         generic.getMatchingIndexingMap(first) ==
             generic.getMatchingIndexingMap(second);
}

Bounds BoundsFinder::getOfOp(Operation *op) {
  using namespace arith;
  auto x = [&](unsigned i) { return get(op->getOperand(i)); };
  return llvm::TypeSwitch<Operation *, Bounds>(op)
      .Case([&](ConstantOp constant) -> Bounds {
        TypedAttr attr =
            isTensor(constant) ? getSplatValue(constant) : constant.getValue();
        if (!attr)
          return {};
        auto real = dyn_cast<FloatAttr>(attr);
        double number =
            real ? real.getValueAsDouble()
                 : cast<IntegerAttr>(attr).getValue().signedRoundToDouble();
        return {number, number};
      })
      .Case([&](linalg::GenericOp generic) { return getOfGeneric(generic); })
      .Case<AddFOp, AddIOp>([&](auto) -> Bounds {
        Bounds a = x(0), b = x(1);
        return {a.low + b.low, a.high + b.high};
      })
      .Case<MulFOp, MulIOp>([&](auto) -> Bounds {
        if (isa<MulFOp>(op) &&
            areSameElement(op->getOperand(0), op->getOperand(1)))
          return {0};
        Bounds a = x(0), b = x(1);
        return a.low >= 0 && b.low >= 0 ? Bounds{a.low * b.low, a.high * b.high}
                                        : Bounds();
      })
      .Case([&](DivFOp) -> Bounds {
        Bounds a = x(0), b = x(1);
        return a.low >= 0 && b.low > 0 ? Bounds{a.low / b.high} : Bounds();
      })
      .Case<MaximumFOp, MaxSIOp>([&](auto) -> Bounds {
        Bounds a = x(0), b = x(1);
        return {std::max(a.low, b.low), std::max(a.high, b.high)};
      })
      .Case<MinimumFOp, MinSIOp>([&](auto) -> Bounds {
        Bounds a = x(0), b = x(1);
        return {std::min(a.low, b.low), std::min(a.high, b.high)};
      })
      .Case([&](SelectOp) { return join(x(1), x(2)); })
      .Case<ExtFOp, TruncFOp, ExtSIOp, SIToFPOp, IndexCastOp>(
          [&](auto) { return x(0); })
      .Case<ExtUIOp, UIToFPOp>([&](auto) -> Bounds {
        Bounds a = x(0);
        return op->getOperand(0).getType().isInteger(1) ? Bounds{0, 1}
               : a.low >= 0                             ? a
                                                        : Bounds{0};
      })
      .Case([&](linalg::IndexOp index) -> Bounds {
        return {0, double(getLoopSizes(cast<linalg::GenericOp>(
                       op->getParentOp()))[index.getDim()])};
      })
      .Case<math::AbsFOp, math::ExpOp>([](auto) { return Bounds{0}; })
      .Case([&](math::SqrtOp) {
        return Bounds{std::sqrt(std::max(x(0).low, 0.0))};
      })
      .Default(Bounds());
}

Bounds BoundsFinder::get(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (--fuel < 0 || !type.isIntOrIndexOrFloat())
    return {};
  value = skipCopies(value);
  auto argument = dyn_cast<BlockArgument>(value);
  Bounds range =
      argument ? getOfArgument(argument) : getOfOp(value.getDefiningOp());
  if (std::isnan(range.low) || std::isnan(range.high))
    range = {};
  if (auto real = dyn_cast<FloatType>(type)) {
    // It may be flushed to zero.
    if (range.low > 0 &&
        range.low < APFloat::getSmallestNormalized(real.getFloatSemantics())
                        .convertToDouble())
      range.low = 0;
    return range;
  }
  // An integer may wrap.
  double limit =
      std::ldexp(1, type.isIndex() ? 63 : type.getIntOrFloatBitWidth() - 1);
  return range.low >= -limit && range.high < limit ? range
                                                   : Bounds{-limit, limit - 1};
}

bool spmd::isNonZero(Value scalar) {
  Bounds range = BoundsFinder().get(scalar);
  return range.low > 0 || (range.low == range.high && range.low != 0);
}
