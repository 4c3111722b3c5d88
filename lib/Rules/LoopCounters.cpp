//===- LoopCounters.cpp - Indices that step with a loop -------------------===//
//
// An index that is linear in the iteration is known from its two ends, so the
// time that this takes does not depend on the length of the loop.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using Match = std::optional<Progression>;

/// Within this, no arithmetic of 32 bits or more wraps.
static constexpr int64_t kMaxMagnitude = 1 << 30;
static constexpr int kMaxValues = 256;

namespace {
class CounterMatcher {
public:
  CounterMatcher(scf::ForOp loop, int64_t trips) : loop(loop), trips(trips) {}
  Match match(Value value);

  /// What is taken as given.
  DenseMap<Value, Match> known;

private:
  Match matchArgument(BlockArgument argument);
  Match matchCarried(BlockArgument counter);
  Match matchOp(Operation *op);
  /// A constant 0 or 1, if the comparison comes out the same in all iterations.
  Match compare(arith::CmpIPredicate predicate, Progression x,
                Progression y) const;
  int64_t getLast(Progression x) const {
    return x.start + (trips - 1) * x.step;
  }

  scf::ForOp loop;
  int64_t trips;
  int fuel = kMaxValues;
};
} // namespace

Match CounterMatcher::match(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Type type = getElementTypeOrSelf(value);
  bool isWide = type.isIndex() || type.isInteger(32) || type.isInteger(64);
  if (--fuel < 0 || (isTensor(value) && getNumElements(value) != 1) ||
      (!isWide && !type.isInteger(1)))
    return std::nullopt;
  auto argument = dyn_cast<BlockArgument>(value);
  Match found =
      argument ? matchArgument(argument) : matchOp(value.getDefiningOp());
  if (found &&
      std::abs(double(found->start)) + std::abs(double(found->step)) * trips >
          (isWide ? kMaxMagnitude : 1))
    found.reset();
  return known[value] = found;
}

Match CounterMatcher::matchArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  if (auto generic = dyn_cast<linalg::GenericOp>(owner))
    return match(generic->getOperand(argument.getArgNumber()));
  if (owner == loop && isTensor(argument))
    return matchCarried(argument);
  return std::nullopt;
}

/// Takes the step from the first iteration, and then shows that all have it.
Match CounterMatcher::matchCarried(BlockArgument counter) {
  Match first = match(loop.getTiedLoopInit(counter)->get());
  if (!first)
    return std::nullopt;
  auto getNext = [&](Progression assumed) {
    CounterMatcher trial(loop, trips);
    // Counters that depend on one another are not followed.
    for (Value carried : loop.getRegionIterArgs())
      if (carried != counter && isTensor(carried) &&
          getNumElements(carried) == 1)
        trial.known[carried] = std::nullopt;
    trial.known[counter] = assumed;
    return trial.match(loop.getTiedLoopYieldedValue(counter)->get());
  };
  Match second = getNext(*first);
  if (!second ||
      std::abs(double(second->start - first->start)) * trips > kMaxMagnitude)
    return std::nullopt;
  Progression assumed{first->start, second->start - first->start};
  Match next = getNext(assumed);
  return next && next->start == second->start && next->step == assumed.step
             ? Match(assumed)
             : std::nullopt;
}

Match CounterMatcher::compare(arith::CmpIPredicate predicate, Progression x,
                              Progression y) const {
  using enum arith::CmpIPredicate;
  bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, predicate);
  if (isUnsigned && std::min({x.start, getLast(x), y.start, getLast(y)}) < 0)
    return std::nullopt;
  auto holds = [&](int64_t lhs, int64_t rhs) {
    return arith::applyCmpPredicate(predicate, APInt(64, lhs), APInt(64, rhs));
  };
  bool atFirst = holds(x.start, y.start);
  // Two lines that differ at both ends may meet between them.
  bool crosses = (x.start < y.start) != (getLast(x) < getLast(y));
  if (atFirst != holds(getLast(x), getLast(y)) ||
      (crosses && (predicate == eq || predicate == ne)))
    return std::nullopt;
  return Progression{atFirst, 0};
}

Match CounterMatcher::matchOp(Operation *op) {
  using namespace arith;
  if (op->getNumResults() != 1)
    return std::nullopt;
  Value result = op->getResult(0);
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto number = dyn_cast_or_null<IntegerAttr>(
        isTensor(result) ? getSplatValue(result) : constant.getValue());
    if (!number)
      return std::nullopt;
    const APInt &bits = number.getValue();
    return Progression{
        bits.getBitWidth() == 1 ? bits.isOne() : bits.getSExtValue(), 0};
  }
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return generic.getNumReductionLoops() == 0
               ? match(generic.getBody()->back().getOperand(0))
               : std::nullopt;
  if (isReshape(op))
    return match(op->getOperand(0));
  if (isa<SelectOp>(op)) {
    Match condition = match(op->getOperand(0));
    return condition ? match(op->getOperand(condition->start ? 1 : 2))
                     : condition;
  }
  // A boolean counts as 1 here, and would as -1 in signed arithmetic.
  if (op->getNumOperands() == 0 ||
      getElementTypeOrSelf(op->getOperand(0)).isInteger(1))
    return std::nullopt;
  if (isa<ExtSIOp, IndexCastOp, TruncIOp>(op))
    return getElementTypeOrSelf(result).isInteger(1) ? std::nullopt
                                                     : match(op->getOperand(0));
  if (!isa<AddIOp, CmpIOp, MaxSIOp, MinSIOp, MulIOp, SubIOp>(op))
    return std::nullopt;

  Match x = match(op->getOperand(0)), y = match(op->getOperand(1));
  if (!x || !y)
    return std::nullopt;
  if (isa<AddIOp>(op))
    return Progression{x->start + y->start, x->step + y->step};
  if (isa<SubIOp>(op))
    return Progression{x->start - y->start, x->step - y->step};
  if (isa<MulIOp>(op))
    return x->step != 0 && y->step != 0
               ? Match()
               : Progression{x->start * y->start,
                             x->start * y->step + x->step * y->start};
  if (auto comparison = dyn_cast<CmpIOp>(op))
    return compare(comparison.getPredicate(), *x, *y);
  auto isAtMost = [&](Progression a, Progression b) {
    return a.start <= b.start && getLast(a) <= getLast(b);
  };
  if (isAtMost(*y, *x))
    std::swap(x, y);
  return !isAtMost(*x, *y) ? Match() : isa<MinSIOp>(op) ? x : y;
}

Match spmd::matchInEachIteration(scf::ForOp loop, Value index) {
  std::optional<int64_t> trips = getTripCount(loop);
  if (!trips || *trips == 0)
    return std::nullopt;
  CounterMatcher matcher(loop, *trips);
  if (!isTensor(index)) {
    Match start = matcher.match(loop.getLowerBound()),
          step = matcher.match(loop.getStep());
    if (!start || !step || double(step->start) * *trips > kMaxMagnitude)
      return std::nullopt;
    matcher.known[loop.getInductionVar()] =
        Progression{start->start, step->start};
  }
  return matcher.match(index);
}
