//===- Lives.cpp - When the tensors of a graph take memory ----------------===//

#include "Lives.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Lowering/Fusion.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

static Life::Storage getStorage(const Graph::Node &producer, Value value,
                                const Fusion &fusion) {
  if (!value || isa<BlockArgument>(value))
    return Life::Lent;
  if (fusion.isInlined(value) ||
      isa_and_nonnull<tensor::CollapseShapeOp, ConstraintOp, BarrierOp,
                      ShardingGroupOp>(producer.op))
    return Life::Inlined;
  const ShardingRule &rule = *producer.rule;
  bool updatesArgument = rule.results[0].isTable &&
                         isa<BlockArgument>(producer.operands[0]->get()) &&
                         producer.operands[0]->get().hasOneUse();
  return updatesArgument ? Life::Lent : Life::Stored;
}

std::vector<Life> spmd::estimateLives(const Graph &graph) {
  func::FuncOp function = graph.function;
  Fusion fusion(function.front());
  std::vector<Life> lives;
  for (const Graph::Tensor &tensor : graph.tensors) {
    Value value = tensor.value;
    Life &life = lives.emplace_back(
        Life{getStorage(graph.nodes[tensor.producer], value, fusion)});
    if (!value)
      continue;
    // What a loop returns is in memory from its first op on.
    Operation *first = value.getDefiningOp() ? value.getDefiningOp()
                                             : &value.getParentBlock()->front();
    while (isControlFlow(first))
      first = &first->getRegion(0).front().front();
    life.birth = life.death = fusion.getPosition(first);
    for (Graph::Use use : tensor.uses) {
      Operation *user = graph.nodes[use.node].operands[use.operand]->getOwner();
      life.uses.push_back(fusion.getPosition(
          value.getParentBlock()->findAncestorOpInBlock(*user)));
      // A result that replaces an argument soon moves into that.
      auto tied = dyn_cast_or_null<BlockArgument>(
          isa<func::ReturnOp>(user)
              ? graph.tensors[graph.nodes[use.node].outputs[0]].value
              : Value());
      if (tied && getAliasedResult(function, tied.getArgNumber()))
        life.uses.back() = life.birth + 1;
      life.death = std::max(life.death, life.uses.back());
    }
  }
  for (const Graph::Node &node : llvm::reverse(graph.nodes)) {
    if (!node.op || node.outputs.size() != 1 ||
        node.outputs[0] == Graph::kNone ||
        lives[node.outputs[0]].storage != Life::Inlined)
      continue;
    for (unsigned input : node.inputs)
      if (input != Graph::kNone)
        lives[input].death =
            std::max(lives[input].death, lives[node.outputs[0]].death);
  }
  return lives;
}
