//===- Shardable.h - Attach sharding rules to ops ---------------*- C++ -*-===//

#ifndef SPMD_RULES_SHARDABLE_H
#define SPMD_RULES_SHARDABLE_H

#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// Tensors of a per-device program that several of its ops have use for, by
/// the value that they come from and by what they are.
using SharedTensors =
    DenseMap<std::tuple<Value, Block *, Attribute>, SmallVector<Value>>;

/// What an op is given to build one device's part of itself.
class LocalBuilder {
public:
  using ExchangeFn = function_ref<Value(const Exchange &, ValueRange, Value)>;

  LocalBuilder(Operation *op, const ShardingRule &rule,
               const Strategy &strategy, const Mesh &mesh,
               ImplicitLocOpBuilder &b, IRMapping &scalars, ExchangeFn exchange)
      : op(op), rule(rule), strategy(strategy), mesh(mesh), b(b),
        scalars(scalars), exchange(exchange) {}

  Operation *op;
  const ShardingRule &rule;
  const Strategy &strategy;
  const Mesh &mesh;
  ImplicitLocOpBuilder &b;
  /// This device's operands, with halos. Padding may hold anything.
  SmallVector<Value> operands;
  /// For each operand, whether its windows have been cut out for it.
  SmallVector<bool> isCutOut;
  /// Null if nothing is kept.
  SharedTensors *shared = nullptr;

  RankedTensorType getResultType(unsigned result = 0) const;
  bool isSplit(unsigned factor) const { return !strategy.axes[factor].empty(); }
  /// Whether the last blocks of `factor` have padding.
  bool isUneven(unsigned factor) const;
  /// The index in the whole op at which this device's block of `factor` starts.
  Value buildStart(ImplicitLocOpBuilder &at, unsigned factor) const;
  /// In the body of a generic op, whether iteration `loop` of this device's
  /// block of `factor` is no padding.
  Value buildIsReal(ImplicitLocOpBuilder &at, unsigned factor,
                    unsigned loop) const;
  /// Sets the padding of an operand to `fill`, of rank 0, along the factors
  /// that are not parallel.
  void fillPadding(unsigned operand, Value fill);
  /// `value` gathered along the dimensions where `like` has summarized factors.
  Value gatherSummaries(Value value, const TensorRule &like) const;
  /// Moves the placed operands into `dest`, unless all stay where they are.
  std::optional<Value> place(function_ref<Value()> dest) const;

  /// What the device with the opposite coordinate over `axes` has for `value`.
  Value mirror(Value value, const Axes &axes) const;

  /// A copy of the op, with other operands and result types.
  Operation *clone(ValueRange newOperands, TypeRange resultTypes) const;
  /// A copy of the op on the local operands.
  SmallVector<Value> cloneOp() const;
  /// The same, with zeros in the padding of a product. If that would not give
  /// the right values, it reports an error.
  SmallVector<Value> buildDefault();

  /// Set after reporting an error. Results of the right types are still due.
  bool hasFailed = false;

private:
  IRMapping &scalars;
  ExchangeFn exchange;
};

} // namespace mlir::spmd

#include "Spmd/Rules/ShardableOpInterface.h.inc"

namespace mlir::spmd {

/// Attaches the rules of linalg, tensor, arith and our own ops.
void registerShardingRules(DialectRegistry &registry);

/// The rule of `op`. One that has none is needed whole.
ShardingRule getShardingRule(Operation *op);

/// Checks that the rule of `op` fits its operands and results.
LogicalResult verifyShardingRule(Operation *op);

/// The work of all of an op, in the terms of its rule.
struct Arithmetic {
  double flops = 0, instructions = 0;
};
Arithmetic getArithmetic(Operation *op);

/// The values of a function that come from splats and iotas alone. Any device
/// can make any part of one, so it needs no sharding of its own.
class GeneratedValues {
public:
  explicit GeneratedValues(Block &body);
  bool contains(Value value) const { return depths.contains(value); }

private:
  DenseMap<Value, unsigned> depths;
};

} // namespace mlir::spmd

#endif // SPMD_RULES_SHARDABLE_H
