//===- Plan.cpp - Write a plan into the program ---------------------------===//

#include "Spmd/Dialect/Program.h"
#include "Spmd/Propagation/Graph.h"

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

  /// The one copy that serves all uses most cheaply.
  Copy chooseCopy();
  void serve(ArrayRef<Copy> copies);

private:
  struct Version {
    Value value;
    Sharding sharding;
  };
  double getSeconds(const Sharding &from, const Sharding &to) {
    return resharder.getSeconds(tensor.type, from, to);
  }
  /// The op that holds `use`, in the block of the tensor.
  Operation *getOuterUser(OpOperand &use) {
    return original.value.getParentBlock()->findAncestorOpInBlock(
        *use.getOwner());
  }
  /// `source` as `sharding`, in time for `use`, and outside its loops.
  Version reshard(const Version &source, const Sharding &sharding,
                  OpOperand &use);

  const Graph &graph;
  const Plan &plan;
  Resharder &resharder;
  const DenseMap<Operation *, unsigned> &positions;
  const Graph::Tensor &tensor;
  Version original;
};
} // namespace

Copy Distributor::chooseCopy() {
  SmallVector<Sharding> targets;
  for (Graph::Use use : tensor.uses)
    if (Sharding target = plan.getRequired(graph, use);
        target != original.sharding && !llvm::is_contained(targets, target))
      targets.push_back(target);
  Copy best{original.sharding, tensor.uses};
  if (targets.size() <= 1)
    return best;
  auto getTotal = [&](const Sharding &shared) {
    double total = getSeconds(original.sharding, shared);
    for (const Sharding &target : targets)
      total += std::min(getSeconds(original.sharding, target),
                        getSeconds(shared, target));
    return total;
  };
  SmallVector<Sharding> candidates = targets;
  candidates.push_back(original.sharding.finished());
  for (const Sharding &candidate : candidates)
    if (getTotal(candidate) < getTotal(best.sharding))
      best.sharding = candidate;
  return best;
}

Distributor::Version Distributor::reshard(const Version &source,
                                          const Sharding &sharding,
                                          OpOperand &use) {
  if (source.sharding == sharding)
    return source;
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), getOuterUser(use));
  return {ReshardOp::create(b, source.value, graph.mesh.getAttr(sharding)),
          sharding};
}

void Distributor::serve(ArrayRef<Copy> copies) {
  Version previous = original;
  for (const Copy &copy : copies) {
    const Version &source = copy.followsPrevious ? previous : original;
    // Nodes are in program order, but for those that close a loop or a
    // function.
    SmallVector<Graph::Use, 2> uses = copy.uses;
    auto getOperand = [&](Graph::Use use) {
      return graph.nodes[use.node].operands[use.operand];
    };
    auto getPosition = [&](Graph::Use use) {
      return positions.lookup(getOuterUser(*getOperand(use)));
    };
    llvm::stable_sort(uses, [&](Graph::Use a, Graph::Use b) {
      return getPosition(a) < getPosition(b);
    });

    std::optional<Version> shared;
    SmallVector<Version> made{source};
    for (Graph::Use use : uses) {
      OpOperand &operand = *getOperand(use);
      Sharding target = plan.getRequired(graph, use);
      auto *found = llvm::find_if(made, [&](const Version &version) {
        return version.sharding == target;
      });
      if (found == made.end() && target != copy.sharding &&
          getSeconds(source.sharding, target) <=
              getSeconds(copy.sharding, target)) {
        found = &made.emplace_back(reshard(source, target, operand));
      } else if (found == made.end()) {
        if (!shared)
          made.push_back(*(shared = reshard(source, copy.sharding, operand)));
        found = &made.emplace_back(reshard(*shared, target, operand));
      }
      operand.set(found->value);
    }
    if (shared)
      previous = *shared;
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

  llvm::MapVector<Operation *, SmallVector<Attribute, 1>> results;
  for (auto [number, tensor] : llvm::enumerate(graph.tensors)) {
    if (!tensor.value)
      continue;
    if (auto result = dyn_cast<OpResult>(tensor.value)) {
      SmallVector<Attribute, 1> &all = results[result.getOwner()];
      all.resize(result.getOwner()->getNumResults(), b.getUnitAttr());
      all[result.getResultNumber()] = getAttr(plan.getProduced(graph, number));
    }
    Distributor distributor(graph, plan, resharder, positions, number);
    if (plan.copies.empty() || plan.copies[number].empty())
      distributor.serve(distributor.chooseCopy());
    else
      distributor.serve(plan.copies[number]);
  }
  StringAttr name = b.getStringAttr(kShardingAttr);
  for (auto &[op, shardings] : results)
    op->setDiscardableAttr(name, b.getArrayAttr(shardings));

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
  walkProgram(function.front(), [](Operation *op) {
    op->removeDiscardableAttr(kShardingAttr);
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
