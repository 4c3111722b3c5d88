//===- Graph.cpp - A function as planning sees it -------------------------===//

#include "Spmd/Plan/Graph.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// What a loop of unknown length is priced as.
static constexpr double kGuessedTripCount = 10;

bool Pin::allows(const Sharding &other) const {
  for (auto [own, axes, open] : llvm::zip(sharding.dims, other.dims, isOpen))
    if (open ? !axes.dropPrefix(own) : axes != own)
      return false;
  return other.partial == sharding.partial &&
         !other.getSplitAxes().overlaps(replicated);
}

Strategy spmd::getIdentityStrategy(const ShardingRule &rule,
                                   const Sharding &sharding) {
  Strategy strategy(rule);
  strategy.axes.assign(sharding.dims.begin(), sharding.dims.end());
  strategy.pending = sharding.partial;
  strategy.pendingCombiner = sharding.combiner;
  return strategy;
}

Graph::Graph(func::FuncOp function, const Mesh &mesh)
    : function(function), mesh(mesh), stages(getStageAxes(function, mesh)),
      generated(function.front()) {}

unsigned Graph::addNode(Operation *op, ShardingRule rule,
                        ArrayRef<OpOperand *> operands, ArrayRef<Value> values,
                        double count) {
  Node node{op, &*rules.insert(std::move(rule)).first};
  node.operands.assign(operands);
  node.count = count;
  for (auto [i, value] : llvm::enumerate(values)) {
    RankedTensorType type = node.rule->results[i].type;
    node.outputs.push_back(type ? tensors.size() : kNone);
    if (type && value)
      numbers[value] = tensors.size();
    if (type)
      tensors.push_back(
          {value, type, unsigned(nodes.size()), unsigned(i), {}, count});
  }
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

unsigned Graph::addIdentity(Type type, ArrayRef<OpOperand *> operands,
                            ArrayRef<Value> values, double count) {
  return addNode(
      nullptr,
      ShardingRule::identity(SmallVector<Type>(operands.size(), type),
                             SmallVector<Type>(values.size(), type)),
      operands, values, count);
}

void Graph::setPin(unsigned node, ShardingAttr attr) {
  if (!attr)
    return;
  int64_t rank = nodes[node].rule->factors.size();
  nodes[node].pin = {
      mesh.resolve(attr, rank),
      llvm::map_to_vector<4>(attr.getDims(rank),
                             [](AxesAttr dim) { return dim.getOpen(); }),
      mesh.resolve(attr.getReplicated()),
      llvm::map_to_vector<4>(attr.getDims(rank),
                             [](AxesAttr dim) { return dim.getPriority(); })};
}

/// A generated tensor has no node, since each user makes the part that it
/// needs. So its arithmetic is added to `rule`, the user's.
static void chargeGeneratedOperands(Operation *user, ShardingRule &rule,
                                    const GeneratedValues &generated) {
  double points = std::max(rule.getNumPoints(), 1.0);
  llvm::SmallSetVector<Operation *, 4> ops;
  ops.insert(user);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value operand : ops[i]->getOperands())
      if (generated.contains(operand) && ops.insert(operand.getDefiningOp()))
        rule.instructions += getArithmetic(ops.back()).instructions / points;
}

void Graph::addBlock(Block &block, double count) {
  for (Operation &op : block.without_terminator()) {
    if (isControlFlow(&op)) {
      double inner = count;
      if (isa<LoopLikeOpInterface>(op))
        inner *= getMeanTripCount(&op).value_or(kGuessedTripCount);
      for (const Carried &carried : getCarried(&op)) {
        if (!isTensor(carried.targets[0]))
          continue;
        Node &node =
            nodes[addIdentity(carried.targets[0].getType(), carried.sources,
                              carried.targets, count)];
        node.isCarried = true;
        node.isInStage = isTickLoop(&op);
        for (unsigned output : node.outputs)
          if (isa<BlockArgument>(tensors[output].value))
            tensors[output].count = inner;
      }
      size_t first = nodes.size();
      for (Block *nested : getNestedBlocks(&op))
        addBlock(*nested, inner);
      if (isTickLoop(&op))
        for (Node &node : llvm::drop_begin(nodes, first))
          node.isInStage = true;
      continue;
    }
    if ((llvm::none_of(op.getOperands(), isTensor) &&
         llvm::none_of(op.getResults(), isTensor)) ||
        (op.getNumResults() == 1 && generated.contains(op.getResult(0))))
      continue;
    ShardingRule rule = getShardingRule(&op);
    chargeGeneratedOperands(&op, rule, generated);
    unsigned node =
        addNode(&op, std::move(rule),
                llvm::to_vector(llvm::make_pointer_range(op.getOpOperands())),
                SmallVector<Value>(op.getResults()), count);
    if (auto constraint = dyn_cast<ConstraintOp>(op))
      setPin(node, constraint.getSharding());
  }
}

void Graph::markStages() {
  for (Node &node : nodes) {
    node.isInStage |= isa_and_nonnull<ToStageOp, FromStagesOp>(node.op);
    if (node.pin && node.isInStage)
      for (Axes &axes : node.pin->sharding.dims)
        axes = axes.without(stages);
  }
}

void Graph::confine(const Node &node, Strategy &strategy) const {
  if (!node.isInStage)
    return;
  for (Axes &axes : strategy.axes)
    axes = axes.without(stages);
  strategy.pending = strategy.pending.without(stages);
  if (!isValid(*node.rule, strategy))
    strategy = Strategy(*node.rule);
  if (isa_and_nonnull<ToStageOp, FromStagesOp>(node.op))
    strategy.axes.front() = stages;
}

FailureOr<std::unique_ptr<Graph>> Graph::build(func::FuncOp function,
                                               const Mesh &mesh) {
  removePlan(function);
  std::unique_ptr<Graph> graph(new Graph(function, mesh));
  Operation *terminator = function.front().getTerminator();
  size_t numOps =
      function.front().getOperations().size() + function.getNumArguments();
  graph->nodes.reserve(numOps);
  graph->tensors.reserve(numOps);
  graph->numbers.reserve(numOps);
  graph->results.assign(function.getNumResults(), kNone);

  // An argument and the result that is tied to it are one node.
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    std::optional<unsigned> result = getTiedResult(function, i);
    SmallVector<OpOperand *, 1> operands;
    if (result)
      operands.push_back(&terminator->getOpOperand(*result));
    unsigned node =
        graph->addIdentity(argument.getType(), operands, {argument}, 1);
    graph->arguments.push_back(node);
    graph->setPin(node,
                  function.getArgAttrOfType<ShardingAttr>(i, kShardingAttr));
    if (!result)
      continue;
    graph->results[*result] = node;
    std::optional<Pin> own = graph->nodes[node].pin;
    graph->setPin(node, function.getResultAttrOfType<ShardingAttr>(
                            *result, kShardingAttr));
    std::optional<Pin> &pin = graph->nodes[node].pin;
    if (own && pin->allows(own->sharding))
      pin = own;
    else if (own && !own->allows(pin->sharding))
      return emitError(function.getLoc())
             << "result " << *result << " is sharded "
             << mesh.str(pin->sharding) << "; expected "
             << mesh.str(own->sharding) << ", as argument " << i
             << ", which it aliases, is";
  }
  graph->addBlock(function.front(), 1);
  graph->markStages();
  for (auto [i, node] : llvm::enumerate(graph->results)) {
    if (node != kNone)
      continue;
    node = graph->addIdentity(function.getResultTypes()[i],
                              &terminator->getOpOperand(i), {Value()}, 1);
    graph->setPin(node,
                  function.getResultAttrOfType<ShardingAttr>(i, kShardingAttr));
  }

  for (auto [number, node] : llvm::enumerate(graph->nodes)) {
    for (auto [i, operand] : llvm::enumerate(node.operands)) {
      node.inputs.push_back(graph->numbers.lookup_or(operand->get(), kNone));
      if (node.inputs.back() != kNone)
        graph->tensors[node.inputs.back()].uses.push_back(
            {unsigned(number), unsigned(i)});
    }
  }
  return graph;
}
