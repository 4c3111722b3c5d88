//===- TimeLoop.cpp - Choose the body of a loop in time -------------------===//

#include "TimeLoop.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
struct Dependence {
  unsigned producer;
  /// Whether the consumer can take the value from the same iteration.
  bool staysInLoop;
  bool isOnSum;
};
} // namespace

static bool isAccumulator(const TimeAxis &axis, OpOperand &use) {
  return axis.getFactor(use.getOwner()) &&
         axis.scope.getRule(use.getOwner())
             .operands[use.getOperandNumber()]
             .isAccumulator &&
         !axis.getWanted(use);
}

static SmallVector<Dependence> getDependences(const TimeAxis &axis,
                                              unsigned unit) {
  SmallVector<Dependence> all;
  axis.scope.units[unit]->walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      Operation *maker = value.getDefiningOp();
      std::optional<unsigned> producer = axis.scope.findUnit(maker);
      if (!producer || *producer == unit)
        continue;
      all.push_back({*producer,
                     axis.isSplit(*producer) && axis.isSplit(unit) &&
                         !axis.isPartial(value) &&
                         axis.getMade(value) == axis.getWanted(use) &&
                         !isAccumulator(axis, use),
                     axis.isPartial(value)});
    }
  });
  return all;
}

static bool hasMatmul(Operation *unit) {
  return unit
      ->walk<WalkOrder::PreOrder>([](Operation *op) {
        if (isControlFlow(op))
          return WalkResult::advance();
        return getArithmetic(op).flops != 0 ? WalkResult::interrupt()
                                            : WalkResult::skip();
      })
      .wasInterrupted();
}

/// The first unit that needs all the parts of something, and is needed in turn
/// by a matmul that is split.
static Operation *findObstacle(const TimeAxis &axis,
                               ArrayRef<SmallVector<Dependence>> dependences) {
  ArrayRef<Operation *> units = axis.scope.units;
  Operation *first = nullptr;
  std::vector<bool> feedsMatmul(units.size());
  for (unsigned unit : llvm::reverse(llvm::seq<unsigned>(units.size()))) {
    if (Operation *inner = axis.getObstacle(unit))
      first = inner;
    if (!feedsMatmul[unit] && !(axis.isSplit(unit) && hasMatmul(units[unit])))
      continue;
    for (auto [producer, staysInLoop, isOnSum] : dependences[unit]) {
      feedsMatmul[producer] = true;
      if (axis.isSplit(producer) && !staysInLoop && !axis.getObstacle(unit))
        first = units[isOnSum ? producer : unit];
    }
  }
  return first;
}

TimeLoop::TimeLoop(const TimeAxis &axis) : axis(axis) {
  const TimeScope &scope = axis.scope;
  auto all = llvm::seq<unsigned>(scope.units.size());
  // The level of a unit is how many loops would have to end before it.
  SmallVector<SmallVector<Dependence>, 0> dependences;
  SmallVector<unsigned> levels;
  SmallVector<double> workByLevel;
  for (unsigned unit : all) {
    unsigned level = 0;
    for (auto [producer, staysInLoop, isOnSum] :
         dependences.emplace_back(getDependences(axis, unit)))
      level = std::max(level, levels[producer] +
                                  (axis.isSplit(producer) && !staysInLoop));
    levels.push_back(level);
    if (level >= workByLevel.size())
      workByLevel.resize(level + 1);
    workByLevel[level] += axis.isSplit(unit) ? scope.work[unit] : 0;
  }

  // A unit of a lower level waits for the loop, unless the loop needs its whole
  // result. So a count of unmasked tokens goes first, and the forward pass
  // joins the backward pass that is scaled by that count.
  unsigned busiest = llvm::max_element(workByLevel) - workByLevel.begin();
  std::vector<bool> mustPrecede(all.size());
  SmallVector<Operation *> reversed;
  bool leavesMatmul = false;
  for (unsigned unit : llvm::reverse(all)) {
    bool isInside =
        axis.isSplit(unit) && levels[unit] <= busiest && !mustPrecede[unit];
    for (const Dependence &dependence : dependences[unit])
      if (mustPrecede[unit] || (isInside && !dependence.staysInLoop))
        mustPrecede[dependence.producer] = true;
    if (isInside) {
      reversed.push_back(scope.units[unit]);
      work += scope.work[unit];
    } else if (axis.isSplit(unit) || axis.getObstacle(unit)) {
      leavesMatmul |= hasMatmul(scope.units[unit]);
    }
  }
  body.insert_range(llvm::reverse(reversed));
  if (leavesMatmul)
    obstacle = findObstacle(axis, dependences);
}
