//===- PlannedGraph.cpp - A graph with the plan that it had ---------------===//

#include "PlannedGraph.h"
#include "Spmd/Plan/StoredStrategy.h"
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
  walkProgram(result.function->front(), [&](Operation *op) {
    if (op->hasAttr(kStrategyAttr))
      if (auto strategy = readStrategy(op, getShardingRule(op), mesh))
        result.stored.try_emplace(op, *strategy);
  });
  FailureOr<std::unique_ptr<Graph>> graph =
      Graph::build(*result.function, mesh);
  if (failed(graph))
    return failure();
  result.graph = std::move(*graph);
  result.ranges = estimateLiveRanges(*result.graph);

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

double PlannedGraph::getSeconds(unsigned number, const Strategy &strategy,
                                Resharder &resharder) const {
  const Graph::Node &node = graph->nodes[number];
  const ShardingRule &rule = *node.rule;
  double seconds = 0;
  for (auto [i, input] : llvm::enumerate(node.inputs))
    if (input != Graph::kNone)
      seconds +=
          resharder.getSeconds(graph->tensors[input].type, produced[input],
                               getOperandSharding(rule, strategy, i));
  for (auto [i, output] : llvm::enumerate(node.outputs)) {
    if (output == Graph::kNone)
      continue;
    const Graph::Tensor &tensor = graph->tensors[output];
    Sharding made = getResultSharding(rule, strategy, i);
    SmallVector<Sharding> served;
    for (Graph::Use use : tensor.uses)
      if (!llvm::is_contained(served, getRequired(use)))
        seconds += resharder.getSeconds(tensor.type, made,
                                        served.emplace_back(getRequired(use)));
  }
  seconds *= node.count;
  if (node.op)
    seconds += getOpSeconds(node, strategy, getResidences(*graph, node, ranges),
                            resharder);
  return seconds;
}

Strategy PlannedGraph::getStrategy(unsigned number) const {
  const Graph::Node &node = graph->nodes[number];
  if (auto found = stored.find(node.op); found != stored.end())
    return found->second;
  return inferStrategy(
      *node.rule, llvm::to_vector(llvm::make_pointer_range(required[number])),
      llvm::map_to_vector(node.outputs, [&](unsigned tensor) {
        return tensor == Graph::kNone ? nullptr : &produced[tensor];
      }));
}
