//===- Work.h - What an op asks of one device -------------------*- C++ -*-===//

#ifndef SPMD_COST_WORK_H
#define SPMD_COST_WORK_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Rules/ShardingRule.h"

namespace mlir::spmd {

/// How an op reaches one of its tensors.
enum class Residence : char {
  Memory,
  /// It is generated into memory for this op alone, so it is written too.
  Materialized,
  /// The tensor is computed in the kernel that uses it.
  Fused,
  /// It is a table in memory, of which only the rows that are used cost.
  Table
};

/// The work of one device's part of an op. `residences` covers its operands and
/// then its results.
Work getLocalWork(const ShardingRule &rule, const Strategy &strategy,
                  ArrayRef<Residence> residences, MLIRContext *context);

} // namespace mlir::spmd

#endif // SPMD_COST_WORK_H
