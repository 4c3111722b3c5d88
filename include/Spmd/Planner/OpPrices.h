//===- OpPrices.h - The price of an op under a strategy ---------*- C++ -*-===//

#ifndef SPMD_PLANNER_OPPRICES_H
#define SPMD_PLANNER_OPPRICES_H

#include "Spmd/Cost/Work.h"
#include "Spmd/Planner/Liveness.h"

namespace mlir::spmd {

/// Whether a product uses each element of `operand` once, and those are rows
/// that were looked up. A device then has work only for the rows that it found.
bool isSparseOperand(const Graph &graph, const Graph::Node &product,
                     unsigned operand);

/// Where fusion is expected to leave the tensors of `node`.
SmallVector<Residence> getResidences(const Graph &graph,
                                     const Graph::Node &node,
                                     ArrayRef<LiveRange> ranges);

/// What a step spends on the op of `node`: its work, and the communication
/// inside it, but no reshard of its tensors.
double getOpSeconds(const Graph::Node &node, const Strategy &strategy,
                    ArrayRef<Residence> residences, const Resharder &resharder);

} // namespace mlir::spmd

#endif // SPMD_PLANNER_OPPRICES_H
