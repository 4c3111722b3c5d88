//===- OpPrices.cpp - The price of an op under a strategy -----------------===//

#include "Spmd/Planner/OpPrices.h"
#include "Spmd/Propagation/Propagation.h"

using namespace mlir;
using namespace mlir::spmd;

bool spmd::isSparseOperand(const Graph &graph, const Graph::Node &product,
                           unsigned operand) {
  const Graph::Node &source =
      graph.nodes[graph.tensors[product.inputs[operand]].producer];
  return !source.rule->operands.empty() && source.rule->operands[0].isTable &&
         product.rule->operands[operand].dims.size() ==
             product.rule->factors.size();
}

SmallVector<Residence> spmd::getResidences(const Graph &graph,
                                           const Graph::Node &node,
                                           ArrayRef<LiveRange> ranges) {
  const ShardingRule &rule = *node.rule;
  SmallVector<Residence> residences;
  for (auto [i, tensor, described] : llvm::enumerate(
           llvm::concat<const unsigned>(node.inputs, node.outputs),
           llvm::concat<const TensorRule>(rule.operands, rule.results))) {
    bool isOperand = i < node.inputs.size();
    // A table that starts as a splat has to be written in full.
    if (described.isTable && (isOperand || node.inputs[0] != Graph::kNone)) {
      residences.push_back(Residence::Table);
      continue;
    }
    // A library call reads only memory, so a generated operand is stored.
    if (tensor == Graph::kNone) {
      bool isStored =
          isOperand && rule.isLibraryCall && !described.isAccumulator;
      bool isRepeat =
          isStored && llvm::is_contained(node.op->getOperands().take_front(i),
                                         node.op->getOperand(i));
      residences.push_back(isRepeat   ? Residence::Memory
                           : isStored ? Residence::Materialized
                                      : Residence::Fused);
      continue;
    }
    bool isInMemory = ranges[tensor].kind != LiveRange::Inlined ||
                      (rule.isLibraryCall &&
                       (!isOperand || !isSparseOperand(graph, node, i)));
    residences.push_back(isInMemory ? Residence::Memory : Residence::Fused);
  }
  return residences;
}

double spmd::getOpSeconds(const Graph::Node &node, const Strategy &strategy,
                          ArrayRef<Residence> residences,
                          const Resharder &resharder) {
  // A warp or a few vectors do this many at once, so splitting them saves
  // nothing.
  constexpr double kPointsAtOnce = 32;
  const ShardingRule &rule = *node.rule;
  bool isTiny = isa<linalg::GenericOp>(node.op) && rule.flops == 0 &&
                rule.getNumPoints() <= kPointsAtOnce;
  Work work = getLocalWork(rule, isTiny ? Strategy(rule) : strategy, residences,
                           node.op->getContext());
  return node.count * (resharder.getCluster().getComputeSeconds(work) +
                       getInternalSeconds(*node.rule, strategy, resharder));
}
