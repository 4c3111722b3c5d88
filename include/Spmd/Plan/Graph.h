//===- Graph.h - A function as planning sees it -----------------*- C++ -*-===//
//
// Planning sees nodes with rules, joined by tensors. An argument, a result, a
// constraint and a value that a loop carries are nodes too, with the rule of an
// identity, so no algorithm has a case for them.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_PLAN_GRAPH_H
#define SPMD_PLAN_GRAPH_H

#include "Spmd/Cost/Resharder.h"
#include "Spmd/Rules/Shardable.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <unordered_set>

namespace mlir::spmd {

/// What the user asked of a value.
struct Pin {
  Sharding sharding;
  /// For each dimension, whether it may be split further.
  SmallVector<bool, 4> isOpen;
  Axes replicated;
  /// For each dimension, the round of propagation from which it counts.
  SmallVector<unsigned, 4> priorities;

  /// Whether a value of `other` is as asked.
  bool allows(const Sharding &other) const;
};

class Graph {
public:
  /// Stands for an operand or result that needs no sharding: a scalar, or a
  /// generated tensor.
  static constexpr unsigned kNone = ~0u;

  struct Use {
    unsigned node, operand;
  };
  struct Tensor {
    /// Null for what a function returns.
    Value value;
    RankedTensorType type;
    unsigned producer, result;
    SmallVector<Use, 2> uses;
    /// How often it is made in a step.
    double count = 1;
  };
  struct Node {
    /// Null for an argument, a result or a carried value.
    Operation *op = nullptr;
    /// Equal rules have one address.
    const ShardingRule *rule;
    SmallVector<OpOperand *, 3> operands;
    SmallVector<unsigned, 3> inputs;
    SmallVector<unsigned, 1> outputs;
    std::optional<Pin> pin;
    /// Whether a loop or branch carries it.
    bool isCarried = false;
    /// Whether each pipeline stage has its own, or it leads to or from such
    /// nodes.
    bool isInStage = false;
    /// How often it runs in a step; a guess, where a trip count is unknown.
    double count = 1;
  };

  /// Forgets any plan that `function` has. Fails if its annotations disagree.
  static FailureOr<std::unique_ptr<Graph>> build(func::FuncOp function,
                                                 const Mesh &mesh);

  /// Keeps the axis of the stages off the factors of a node that is in a stage,
  /// but for the one that counts the stages.
  void confine(const Node &node, Strategy &strategy) const;

  func::FuncOp function;
  const Mesh &mesh;
  /// The axis of its pipeline stages, if it has any.
  Axes stages;
  /// In program order.
  std::vector<Node> nodes;
  std::vector<Tensor> tensors;
  /// The node of each argument and of each result.
  SmallVector<unsigned> arguments, results;

private:
  Graph(func::FuncOp function, const Mesh &mesh);
  unsigned addNode(Operation *op, ShardingRule rule,
                   ArrayRef<OpOperand *> operands, ArrayRef<Value> values,
                   double count);
  unsigned addIdentity(Type type, ArrayRef<OpOperand *> operands,
                       ArrayRef<Value> values, double count);
  void addBlock(Block &block, double count);
  void setPin(unsigned node, ShardingAttr attr);
  void markStages();

  GeneratedValues generated;
  std::unordered_set<ShardingRule, Hasher> rules;
  DenseMap<Value, unsigned> numbers;
};

/// A copy of a tensor from which several uses are served.
struct Copy {
  /// If absent, it is its source unchanged.
  std::optional<Sharding> sharding;
  SmallVector<Graph::Use, 2> uses;
  /// The earlier copy that it is made from, or -1 for the tensor itself.
  int source = -1;
};

/// How every op is split.
struct Plan {
  std::vector<Strategy> strategies;
  /// For each tensor. Where there are none, the cheapest single one is made.
  std::vector<SmallVector<Copy, 0>> copies;

  Sharding getProduced(const Graph &graph, unsigned tensor) const;
  Sharding getRequired(const Graph &graph, Graph::Use use) const;
};

/// Writes `plan` into the function: strategies on ops, shardings on values, and
/// reshards before uses.
void applyPlan(const Graph &graph, const Plan &plan, Resharder &resharder);

/// Undoes `applyPlan`, and leaves what the user wrote.
void removePlan(func::FuncOp function);

/// The strategy of a node with an identity rule that gives it `sharding`.
Strategy getIdentityStrategy(const ShardingRule &rule,
                             const Sharding &sharding);

} // namespace mlir::spmd

#endif // SPMD_PLAN_GRAPH_H
