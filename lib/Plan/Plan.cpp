//===- Plan.cpp - Write a plan into the program ---------------------------===//

#include "Spmd/Plan/Graph.h"
#include "Spmd/Plan/StoredStrategy.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

Sharding Plan::getProduced(const Graph &graph, unsigned tensor) const {
  unsigned node = graph.tensors[tensor].producer;
  return getResultSharding(*graph.nodes[node].rule, strategies[node],
                           graph.tensors[tensor].result);
}

Sharding Plan::getRequired(const Graph &graph, Graph::Use use) const {
  return getOperandSharding(*graph.nodes[use.node].rule, strategies[use.node],
                            use.operand);
}

namespace {
/// Makes the reshards of one tensor.
class Distributor {
public:
  Distributor(const Graph &graph, const Plan &plan, Resharder &resharder,
              const DenseMap<Operation *, unsigned> &positions, unsigned number)
      : graph(graph), plan(plan), resharder(resharder), positions(positions),
        tensor(graph.tensors[number]),
        original{tensor.value, plan.getProduced(graph, number)} {}

  /// The one copy that helps most, and the uses that are better off without it.
  SmallVector<Copy, 0> chooseCopies();
  void serve(ArrayRef<Copy> copies);

private:
  struct Version {
    Value value;
    Sharding sharding;
  };
  double getSeconds(const Sharding &from, const Sharding &to) {
    return resharder.getSeconds(tensor.type, from, to);
  }
  OpOperand &getOperand(Graph::Use use) {
    return *graph.nodes[use.node].operands[use.operand];
  }
  /// The op that holds `use`, in the block of the tensor.
  Operation *getOuterUser(Graph::Use use) {
    return original.value.getParentBlock()->findAncestorOpInBlock(
        *getOperand(use).getOwner());
  }
  /// `source` as `sharding`, in time for `use`, and outside its loops.
  Version reshard(Version source, const Sharding &sharding, Graph::Use use);

  const Graph &graph;
  const Plan &plan;
  Resharder &resharder;
  const DenseMap<Operation *, unsigned> &positions;
  const Graph::Tensor &tensor;
  Version original;
};
} // namespace

SmallVector<Copy, 0> Distributor::chooseCopies() {
  SmallVector<Sharding> targets;
  for (Graph::Use use : tensor.uses)
    if (Sharding target = plan.getRequired(graph, use);
        target != original.sharding && !llvm::is_contained(targets, target))
      targets.push_back(target);
  if (targets.empty())
    return {};
  if (targets.size() == 1)
    return {{.uses = tensor.uses}};
  auto getTotal = [&](const Sharding &shared) {
    double total = getSeconds(original.sharding, shared);
    for (const Sharding &target : targets)
      total += std::min(getSeconds(original.sharding, target),
                        getSeconds(shared, target));
    return total;
  };
  SmallVector<Sharding> candidates{original.sharding,
                                   original.sharding.finished()};
  llvm::append_range(candidates, targets);
  Sharding best =
      *llvm::min_element(candidates, [&](const Sharding &a, const Sharding &b) {
        return getTotal(a) < getTotal(b);
      });
  SmallVector<Copy, 0> copies{{}, {best}};
  for (Graph::Use use : tensor.uses) {
    Sharding target = plan.getRequired(graph, use);
    copies[getSeconds(best, target) < getSeconds(original.sharding, target)]
        .uses.push_back(use);
  }
  return copies;
}

Distributor::Version
Distributor::reshard(Version source, const Sharding &sharding, Graph::Use use) {
  if (source.sharding == sharding)
    return source;
  ImplicitLocOpBuilder b(getOperand(use).getOwner()->getLoc(),
                         getOuterUser(use));
  // What shrinks or finishes a tensor is done at once, and the rest when
  // needed.
  int64_t before = source.sharding.getSplitAxes().getSize();
  int64_t after = sharding.getSplitAxes().getSize();
  if (source.value.getDefiningOp() &&
      (after > before || (after == before && !source.sharding.partial.empty())))
    b.setInsertionPointAfterValue(source.value);
  // A sum is finished for the sake of the op that left it partial.
  if (!source.sharding.partial.empty() && original.value.getDefiningOp())
    b.setLoc(original.value.getLoc());
  return {ReshardOp::create(b, source.value, graph.mesh.getAttr(sharding)),
          sharding};
}

void Distributor::serve(ArrayRef<Copy> copies) {
  SmallVector<std::pair<Graph::Use, int>> uses;
  for (auto [i, copy] : llvm::enumerate(copies))
    for (Graph::Use use : copy.uses)
      uses.push_back({use, i});
  llvm::stable_sort(uses, [&](const auto &a, const auto &b) {
    return positions.lookup(getOuterUser(a.first)) <
           positions.lookup(getOuterUser(b.first));
  });

  // For each copy: itself, once it is needed, then what has been made from it.
  std::vector<SmallVector<Version, 1>> made(copies.size());
  auto getCopy = [&](auto &self, int i, Graph::Use use) -> Version {
    if (i < 0)
      return original;
    if (made[i].empty()) {
      Version source = self(self, copies[i].source, use);
      made[i].push_back(
          reshard(source, copies[i].sharding.value_or(source.sharding), use));
    }
    return made[i].front();
  };
  for (auto [use, i] : uses) {
    Version copy = getCopy(getCopy, i, use);
    Sharding target = plan.getRequired(graph, use);
    auto *found = llvm::find_if(
        made[i], [&](const Version &one) { return one.sharding == target; });
    getOperand(use).set(
        found != made[i].end()
            ? found->value
            : made[i].emplace_back(reshard(copy, target, use)).value);
  }
}

/// Sets the sharding among the attributes of an argument or result, and keeps
/// what the user wrote if that differs.
static void annotate(DictionaryAttr &attrs, ShardingAttr sharding) {
  NamedAttrList list(attrs);
  Attribute written = list.set(kShardingAttr, sharding);
  if (written != sharding)
    list.set(kAnnotationAttr,
             written ? written : UnitAttr::get(attrs.getContext()));
  attrs = list.getDictionary(attrs.getContext());
}

static void restoreAnnotation(DictionaryAttr &attrs) {
  NamedAttrList list(attrs);
  if (Attribute written = list.erase(kAnnotationAttr)) {
    list.erase(kShardingAttr);
    if (isa<ShardingAttr>(written))
      list.set(kShardingAttr, written);
  }
  attrs = list.getDictionary(attrs.getContext());
}

void spmd::applyPlan(const Graph &graph, const Plan &plan,
                     Resharder &resharder) {
  func::FuncOp function = graph.function;
  Builder b(function.getContext());
  std::unordered_map<Sharding, ShardingAttr, Hasher> attrs;
  auto getAttr = [&](const Sharding &sharding) {
    ShardingAttr &attr = attrs[sharding];
    return attr = attr ? attr : graph.mesh.getAttr(sharding);
  };
  DenseMap<Operation *, unsigned> positions;
  walkProgram(function.front(), [&](Operation *op) {
    positions.try_emplace(op, positions.size());
  });

  struct Mark {
    SmallVector<Attribute, 1> shardings;
    StrategyAttr strategy;
  };
  llvm::MapVector<Operation *, Mark> marks;
  for (auto [number, tensor] : llvm::enumerate(graph.tensors)) {
    if (!tensor.value)
      continue;
    if (auto result = dyn_cast<OpResult>(tensor.value)) {
      SmallVector<Attribute, 1> &all = marks[result.getOwner()].shardings;
      all.resize(result.getOwner()->getNumResults(), b.getUnitAttr());
      all[result.getResultNumber()] = getAttr(plan.getProduced(graph, number));
    }
    Distributor distributor(graph, plan, resharder, positions, number);
    if (plan.copies.empty() || plan.copies[number].empty())
      distributor.serve(distributor.chooseCopies());
    else
      distributor.serve(plan.copies[number]);
  }
  for (auto [node, strategy] : llvm::zip(graph.nodes, plan.strategies))
    if (node.op && !node.pin)
      marks[node.op].strategy =
          getStrategyAttr(*node.rule, strategy, graph.mesh);
  // Each dictionary stays in the context, so an op gets both in one.
  StringAttr shardingName = b.getStringAttr(kShardingAttr),
             strategyName = b.getStringAttr(kStrategyAttr);
  for (auto &[op, mark] : marks) {
    NamedAttrList list(op->getRawDictionaryAttrs());
    if (!mark.shardings.empty())
      list.set(shardingName, b.getArrayAttr(mark.shardings));
    if (mark.strategy)
      list.set(strategyName, mark.strategy);
    op->setDiscardableAttrs(list.getDictionary(b.getContext()));
  }

  // Nothing else would say how a loop carries what starts as a splat.
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    if (!node.isCarried || node.inputs[0] != Graph::kNone)
      continue;
    OpOperand &first = *node.operands[0];
    ImplicitLocOpBuilder at(first.getOwner()->getLoc(), first.getOwner());
    first.set(ReshardOp::create(
        at, first.get(),
        getAttr(plan.getRequired(graph, {unsigned(number), 0}))));
  }

  SmallVector<DictionaryAttr> arguments, returned;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(returned);
  for (auto [all, nodes] : {std::pair(&arguments, &graph.arguments),
                            std::pair(&returned, &graph.results)})
    for (auto [dictionary, node] : llvm::zip(*all, *nodes))
      annotate(dictionary,
               getAttr(plan.getProduced(graph, graph.nodes[node].outputs[0])));
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(returned);
  function->setAttr(kPlannedAttr, b.getUnitAttr());
}

void spmd::removePlan(func::FuncOp function) {
  if (!function->removeAttr(kPlannedAttr))
    return;
  function->removeAttr(kCostAttr);
  function->removeAttr(kLayoutsAttr);
  function->removeAttr(kMemoryBudgetAttr);
  walkProgram(function.front(), [](Operation *op) {
    op->removeDiscardableAttr(kShardingAttr);
    op->removeDiscardableAttr(kStrategyAttr);
    if (isa<ReshardOp>(op)) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  llvm::for_each(llvm::concat<DictionaryAttr>(arguments, results),
                 restoreAnnotation);
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
}
