//===- TimeAxis.h - Propagate a split in time -------------------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMEAXIS_H
#define SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMEAXIS_H

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Program.h"

#include <deque>

namespace mlir::spmd {

/// Where time lies in a dimension or a factor. Of `count` iterations, iteration
/// t takes the indices i with `i / stride % count == t`.
struct TimeDigit {
  /// The number of the dimension or the factor.
  unsigned position;
  int64_t stride = 1;
  bool operator==(const TimeDigit &) const = default;
};

/// The digit in the factors of `rule` that gives `tensor` the digit `dim`. It
/// is absent if `op` cannot be split so.
std::optional<TimeDigit> getFactorDigit(Operation *op, const ShardingRule &rule,
                                        const TensorRule &tensor, TimeDigit dim,
                                        int64_t count);
/// The digit that `factor` gives `tensor`, if it has that factor.
std::optional<TimeDigit> getDimDigit(const ShardingRule &rule,
                                     const TensorRule &tensor,
                                     TimeDigit factor);

/// Some ops of one block, from which the body of a loop is to be chosen. Each
/// is a unit: a loop or branch among them goes in or stays out as a whole.
class TimeScope {
public:
  TimeScope(ArrayRef<Operation *> units, const GeneratedValues &generated);

  /// The number of the unit that is or holds `op`.
  std::optional<unsigned> findUnit(Operation *op) const;
  const ShardingRule &getRule(Operation *op);

  /// In program order.
  SmallVector<Operation *> units;
  /// Of each unit, its FLOPs and other instructions.
  SmallVector<double> work;
  const GeneratedValues &generated;
  DenseMap<Value, const Carried *> carriedTargets;
  DenseMap<OpOperand *, const Carried *> carriedSources;

private:
  /// Returns the work of `op`.
  double add(Operation *op, unsigned unit);

  DenseMap<Operation *, unsigned> unitNumbers;
  std::unordered_map<Operation *, ShardingRule> rules;
  std::deque<Carried> carried;
};

/// How a split of one dimension into `count` parts carries over to the ops of a
/// scope. It spreads as a sharding does, forward and backward.
class TimeAxis {
public:
  TimeAxis(TimeScope &scope, Value seed, unsigned dim, int64_t count);

  std::optional<TimeDigit> getFactor(Operation *op) const {
    return find(factors, op);
  }
  /// How its op makes `value`, and how the owner of `use` wants it.
  std::optional<TimeDigit> getMade(Value value) const {
    return find(made, value);
  }
  std::optional<TimeDigit> getWanted(OpOperand &use) const {
    return find(wanted, &use);
  }
  /// Whether each iteration gives one term of `value`.
  bool isPartial(Value value) const { return partial.contains(value); }
  /// How the terms of such a value combine.
  Combiner getCombiner(Value value) const { return partial.at(value); }
  /// Each value with a dimension of it that belongs to the axis.
  const DenseSet<std::pair<Value, unsigned>> &getReached() const {
    return reached;
  }
  /// Whether `unit` can run on one part at a time.
  bool isSplit(unsigned unit) const {
    return splitUnits.contains(unit) && !obstacles.contains(unit);
  }
  /// For a loop or branch that cannot, the op in it that needs all the parts.
  Operation *getObstacle(unsigned unit) const { return obstacles.lookup(unit); }
  /// The work of the units that it has reached.
  double getReachedWork() const;

  TimeScope &scope;
  const int64_t count;

private:
  template <typename Key>
  static std::optional<TimeDigit> find(const DenseMap<Key, TimeDigit> &digits,
                                       Key key) {
    auto found = digits.find(key);
    return found == digits.end() ? std::nullopt : std::optional(found->second);
  }

  void reach(Value value, TimeDigit digit);
  void splitOp(Operation *op, const TensorRule &tensor, TimeDigit digit);
  void splitCarried(const Carried &carried, TimeDigit digit);
  /// Lets partial values flow on through the contents of a loop or branch.
  void spreadPartials(Operation *unit);
  bool canRunInParts(Operation *op);
  /// For an op that takes the terms of a maximum or a minimum.
  bool keepsExtremes(Operation *op, ArrayRef<unsigned> terms,
                     Combiner combiner);

  DenseMap<Operation *, TimeDigit> factors;
  DenseMap<Value, TimeDigit> made;
  DenseMap<OpOperand *, TimeDigit> wanted;
  DenseMap<Value, Combiner> partial;
  llvm::SetVector<unsigned> splitUnits;
  DenseMap<unsigned, Operation *> obstacles;
  DenseSet<std::pair<Value, unsigned>> reached;
  std::deque<std::pair<Value, TimeDigit>> queue;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TRANSFORMS_TIMESPLIT_TIMEAXIS_H
