//===- Liveness.cpp - When the tensors of a graph take memory -------------===//

#include "Spmd/Planner/Liveness.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

static LiveRange::Kind getKind(const Graph::Node &producer, Value value,
                               const Fusion &fusion) {
  if (!value || isa<BlockArgument>(value))
    return LiveRange::Lent;
  if (fusion.isInlined(value) || (producer.op && sharesMemory(producer.op)))
    return LiveRange::Inlined;
  const ShardingRule &rule = *producer.rule;
  bool updatesArgument = rule.results[0].isTable &&
                         isa<BlockArgument>(producer.operands[0]->get()) &&
                         producer.operands[0]->get().hasOneUse();
  return updatesArgument ? LiveRange::Lent : LiveRange::Stored;
}

std::vector<LiveRange> spmd::estimateLiveRanges(const Graph &graph) {
  func::FuncOp function = graph.function;
  Fusion fusion(function.front());
  MemoryClock clock(function.front());
  std::vector<LiveRange> ranges;
  for (const Graph::Tensor &tensor : graph.tensors) {
    Value value = tensor.value;
    LiveRange &range = ranges.emplace_back(
        LiveRange{getKind(graph.nodes[tensor.producer], value, fusion)});
    if (!value)
      continue;
    // What a loop returns is in memory from its first op on.
    Operation *first = value.getDefiningOp() ? value.getDefiningOp()
                                             : &value.getParentBlock()->front();
    while (isControlFlow(first))
      first = &first->getRegion(0).front().front();
    range.birth = range.death = clock.getPosition(first);
    for (Graph::Use use : tensor.uses) {
      Operation *user = graph.nodes[use.node].operands[use.operand]->getOwner();
      range.uses.push_back(clock.getPosition(
          value.getParentBlock()->findAncestorOpInBlock(*user)));
      // A result that replaces an argument soon moves into that.
      auto tied = dyn_cast_or_null<BlockArgument>(
          isa<func::ReturnOp>(user)
              ? graph.tensors[graph.nodes[use.node].outputs[0]].value
              : Value());
      if (tied && getAliasedResult(function, tied.getArgNumber()))
        range.uses.back() = range.birth + 1;
      range.death = std::max(range.death, range.uses.back());
    }
  }
  for (const Graph::Node &node : llvm::reverse(graph.nodes)) {
    if (!node.op || node.outputs.size() != 1 ||
        node.outputs[0] == Graph::kNone ||
        ranges[node.outputs[0]].kind != LiveRange::Inlined)
      continue;
    for (unsigned input : node.inputs)
      if (input != Graph::kNone)
        ranges[input].death =
            std::max(ranges[input].death, ranges[node.outputs[0]].death);
  }
  return ranges;
}
