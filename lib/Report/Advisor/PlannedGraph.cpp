//===- PlannedGraph.cpp - A graph with the plan that it had ---------------===//

#include "PlannedGraph.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// What the plan of `function` says of each value and each operand.
static void readPlan(func::FuncOp function,
                     DenseMap<Value, ShardingAttr> &values,
                     DenseMap<OpOperand *, ShardingAttr> &operands) {
  for (auto [i, argument] : llvm::enumerate(function.getArguments()))
    values[argument] =
        function.getArgAttrOfType<ShardingAttr>(i, kShardingAttr);
  SmallVector<Operation *> ops;
  walkProgram(function.front(), [&](Operation *op) {
    ops.push_back(op);
    if (auto reshard = dyn_cast<ReshardOp>(op))
      values[reshard] = reshard.getSharding();
    else if (auto all = op->getAttrOfType<ArrayAttr>(kShardingAttr))
      for (auto [result, attr] : llvm::zip(op->getResults(), all))
        values[result] = dyn_cast<ShardingAttr>(attr);
  });
  // A loop's arguments have no attributes. Outer loops feed inner ones.
  for (Operation *op :
       llvm::make_filter_range(llvm::reverse(ops), isControlFlow)) {
    for (const Carried &carried : getCarried(op)) {
      ShardingAttr sharding = values.lookup(carried.targets.back());
      if (!sharding)
        sharding = values.lookup(carried.sources.front()->get());
      for (Value target : carried.targets)
        values[target] = sharding;
    }
  }
  for (Operation *op : ops)
    for (OpOperand &operand : op->getOpOperands())
      operands[&operand] = values.lookup(operand.get());
}

FailureOr<PlannedGraph> PlannedGraph::build(func::FuncOp planned,
                                            const Mesh &mesh) {
  PlannedGraph result;
  result.function = planned.clone();
  DenseMap<Value, ShardingAttr> values;
  DenseMap<OpOperand *, ShardingAttr> operands;
  readPlan(*result.function, values, operands);
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(*result.function, mesh);
  if (failed(graph))
    return failure();
  result.graph = std::move(*graph);

  auto resolve = [&](ShardingAttr attr, RankedTensorType type) {
    int64_t rank = type ? type.getRank() : 0;
    return attr ? mesh.resolve(attr, rank) : Sharding::replicated(rank);
  };
  for (const Graph::Node &node : result->nodes) {
    SmallVector<Sharding, 0> &all = result.required.emplace_back();
    for (auto [operand, rule] : llvm::zip(node.operands, node.rule->operands))
      all.push_back(resolve(operands.lookup(operand), rule.type));
  }
  for (const Graph::Tensor &tensor : result->tensors)
    result.produced.push_back(
        tensor.value ? resolve(values.lookup(tensor.value), tensor.type)
                     : result.getRequired({tensor.producer, 0}));
  return result;
}

Strategy PlannedGraph::getStrategy(unsigned number) const {
  const Graph::Node &node = graph->nodes[number];
  Strategy strategy(*node.rule);
  for (auto [tensor, rule] : llvm::zip(node.outputs, node.rule->results))
    if (tensor != Graph::kNone)
      adoptSharding(*node.rule, rule, produced[tensor], strategy);
  for (auto [sharding, rule] : llvm::zip(required[number], node.rule->operands))
    adoptSharding(*node.rule, rule, sharding, strategy);
  return strategy;
}

double PlannedGraph::getSeconds(unsigned number, const Strategy &strategy,
                                Resharder &resharder) const {
  const Graph::Node &node = graph->nodes[number];
  const ShardingRule &rule = *node.rule;
  double seconds = getInternalSeconds(rule, strategy, resharder), bytes = 0;
  for (auto [i, input] : llvm::enumerate(node.inputs)) {
    if (input == Graph::kNone)
      continue;
    RankedTensorType type = graph->tensors[input].type;
    Sharding sharding = getOperandSharding(rule, strategy, i);
    seconds += resharder.getSeconds(type, produced[input], sharding);
    if (!rule.operands[i].isTable)
      bytes += getNumBytes(sharding.getLocalType(type));
  }
  for (auto [i, output] : llvm::enumerate(node.outputs)) {
    if (output == Graph::kNone)
      continue;
    const Graph::Tensor &tensor = graph->tensors[output];
    Sharding made = getResultSharding(rule, strategy, i);
    bytes += getNumBytes(made.getLocalType(tensor.type));
    SmallVector<Sharding> served;
    for (Graph::Use use : tensor.uses)
      if (!llvm::is_contained(served, getRequired(use)))
        seconds += resharder.getSeconds(tensor.type, made,
                                        served.emplace_back(getRequired(use)));
  }
  if (!node.op)
    return node.count * seconds;
  double flops = rule.isProduct ? 2 : 0;
  for (auto [factor, axes] : llvm::zip(rule.factors, strategy.axes))
    flops *= axes.getBlockSize(factor.size);
  Type type = rule.isProduct ? rule.operands[0].type.getElementType()
                             : Float32Type::get(node.op->getContext());
  return node.count * (seconds + resharder.getCluster().getComputeSeconds(
                                     flops, type, bytes));
}
