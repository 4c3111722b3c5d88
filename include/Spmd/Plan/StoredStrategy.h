//===- StoredStrategy.h - The strategy that an op holds ---------*- C++ -*-===//

#ifndef SPMD_PLAN_STOREDSTRATEGY_H
#define SPMD_PLAN_STOREDSTRATEGY_H

#include "Spmd/Rules/ShardingRule.h"

namespace mlir::spmd {

/// What an op with `rule` holds as `kStrategyAttr`.
StrategyAttr getStrategyAttr(const ShardingRule &rule, const Strategy &strategy,
                             const Mesh &mesh);

/// Absent if `op` has none, or has been rewritten so that its own no longer
/// fits `rule`.
std::optional<Strategy> readStrategy(Operation *op, const ShardingRule &rule,
                                     const Mesh &mesh);

/// For an op that holds none: the strategy that best suits the shardings of its
/// tensors, each of which is null if unknown. A factor that shows in none of
/// them stays whole.
Strategy inferStrategy(const ShardingRule &rule,
                       ArrayRef<const Sharding *> operands,
                       ArrayRef<const Sharding *> results);

} // namespace mlir::spmd

#endif // SPMD_PLAN_STOREDSTRATEGY_H
