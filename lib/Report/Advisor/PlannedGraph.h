//===- PlannedGraph.h - A graph with the plan that it had -------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_ADVISOR_PLANNEDGRAPH_H
#define SPMD_LIB_REPORT_ADVISOR_PLANNEDGRAPH_H

#include "Spmd/Planner/OpPrices.h"

namespace mlir::spmd {

/// The graph of a copy of a planned function, and the shardings read off that.
class PlannedGraph {
public:
  static FailureOr<PlannedGraph> build(func::FuncOp planned, const Mesh &mesh);

  const Graph *operator->() const { return graph.get(); }
  const Sharding &getProduced(unsigned tensor) const {
    return produced[tensor];
  }
  const Sharding &getRequired(Graph::Use use) const {
    return required[use.node][use.operand];
  }

  Strategy getStrategy(unsigned node) const;
  /// The time that a step would spend on `node` and on the reshards around it,
  /// if it were split by `strategy` and all else stayed as it is.
  double getSeconds(unsigned node, const Strategy &strategy,
                    Resharder &resharder) const;

private:
  OwningOpRef<func::FuncOp> function;
  std::unique_ptr<Graph> graph;
  DenseMap<Operation *, Strategy> stored;
  std::vector<LiveRange> ranges;
  std::vector<Sharding> produced;
  std::vector<SmallVector<Sharding, 0>> required;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_ADVISOR_PLANNEDGRAPH_H
