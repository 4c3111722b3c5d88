//===- TimeLoop.cpp - Choose the body of a loop in time -------------------===//

#include "TimeLoop.h"
#include "Spmd/Transforms/Layers.h"
#include "llvm/ADT/BitVector.h"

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

/// The units of a loop at `level`. One of a lower level waits for the loop,
/// unless the loop needs its whole result. So a count of unmasked tokens goes
/// first, and the forward pass joins the backward pass that is scaled by that
/// count.
static llvm::BitVector chooseBody(const TimeAxis &axis,
                                  ArrayRef<SmallVector<Dependence>> dependences,
                                  ArrayRef<unsigned> levels, unsigned level) {
  llvm::BitVector inside(levels.size()), mustPrecede(levels.size());
  for (unsigned unit : llvm::reverse(llvm::seq<unsigned>(levels.size()))) {
    inside[unit] =
        axis.isSplit(unit) && levels[unit] <= level && !mustPrecede[unit];
    for (const Dependence &dependence : dependences[unit])
      if (mustPrecede[unit] || (inside[unit] && !dependence.staysInLoop))
        mustPrecede.set(dependence.producer);
  }
  return inside;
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

  // Lower levels join a loop, so the busiest level need not give the most work.
  constexpr size_t kLevelsTried = 3;
  auto order = llvm::to_vector(llvm::seq<unsigned>(workByLevel.size()));
  llvm::stable_sort(order, [&](unsigned a, unsigned b) {
    return workByLevel[a] > workByLevel[b];
  });
  llvm::BitVector chosen(all.size());
  for (unsigned level : ArrayRef(order).take_front(kLevelsTried)) {
    llvm::BitVector inside = chooseBody(axis, dependences, levels, level);
    double own = 0;
    for (unsigned unit : inside.set_bits())
      own += scope.work[unit];
    if (own > work || chosen.none())
      std::tie(chosen, work) = std::pair(inside, own);
  }

  bool leavesMatmul = false;
  for (unsigned unit : all) {
    if (chosen[unit])
      body.insert(scope.units[unit]);
    else if (axis.isSplit(unit) || axis.getObstacle(unit))
      leavesMatmul |= hasMatmul(scope.units[unit]);
  }
  if (leavesMatmul)
    obstacle = findObstacle(axis, dependences);
}
