//===- Slack.h - Which reshards overlap can hide ----------------*- C++ -*-===//

#ifndef SPMD_LIB_PLANNER_SLACK_H
#define SPMD_LIB_PLANNER_SLACK_H

#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

/// For each tensor, whether its reshards can run beside the matmuls of its
/// block. That is so if no matmul there has to come before it, as for a weight,
/// or after it, as for a weight's gradient.
llvm::BitVector findSlack(const Graph &graph);

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_SLACK_H
