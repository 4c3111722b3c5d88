//===- Followers.cpp - What takes the order of a dimension ----------------===//

#include "Followers.h"
#include "Spmd/Rules/Storage.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

std::optional<unsigned> spmd::findIndex(const Graph::Node &node,
                                        unsigned factor) {
  if (!isa_and_present<LookupOpInterface>(node.op))
    return std::nullopt;
  for (auto [dim, expr] :
       llvm::zip(node.rule->operands[0].dims,
                 getLookupMaps(node.op).front().getResults()))
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr);
        symbol && llvm::is_contained(dim.factors, factor))
      return symbol.getPosition();
  return std::nullopt;
}

/// Whether `node` can give the same values with `factor` in another order.
static bool canFollow(const Graph::Node &node, unsigned factor) {
  const ShardingRule &rule = *node.rule;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results))
    for (const DimRule &dim : tensor.dims)
      if (llvm::is_contained(dim.factors, factor) &&
          (dim.kind != DimRule::Plain || dim.factors.size() != 1))
        return false;
  // Such a sum would count the copies of a hot row.
  if (isa_and_nonnull<GroupedMatmulOp, RoutedMatmulOp>(node.op) &&
      rule.factors[factor].kind == Factor::Reduced)
    return false;
  return !node.op || !rule.factors[factor].isOrdered;
}

/// Whether each element that `node` makes comes from one of each operand, and
/// none is left out.
static bool isPointwise(const Graph::Node &node) {
  return node.op && getStorage(node.op) != Storage::Computed &&
         llvm::none_of(node.rule->operands, [](const TensorRule &operand) {
           return operand.isTable ||
                  llvm::any_of(operand.dims, [](const DimRule &dim) {
                    return dim.kind != DimRule::Plain;
                  });
         });
}

/// For each tensor that is only another one reshaped, wrapped or clamped, that
/// other one.
static std::vector<unsigned> findSources(const Graph &graph) {
  std::vector<unsigned> sources(graph.tensors.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (const Graph::Node &node : graph.nodes) {
    if (!isPointwise(node))
      continue;
    llvm::SmallDenseSet<unsigned> read;
    for (unsigned input : node.inputs)
      if (input != Graph::kNone)
        read.insert(sources[input]);
    if (read.size() == 1)
      sources[node.outputs[0]] = *read.begin();
  }
  return sources;
}

void Followers::reach(unsigned node, const DimRule &dim) {
  if (dim.factors.size() != 1 ||
      llvm::is_contained(factors[node], dim.factors[0]) ||
      !canFollow(graph.nodes[node], dim.factors[0]))
    return;
  factors[node].push_back(dim.factors[0]);
  work.push_back(node);
}

void Followers::spreadFrom(unsigned number) {
  const Graph::Node &node = graph.nodes[number];
  for (auto [input, operand] : llvm::zip(node.inputs, node.rule->operands)) {
    if (input == Graph::kNone)
      continue;
    const Graph::Tensor &tensor = graph.tensors[input];
    const TensorRule &made =
        graph.nodes[tensor.producer].rule->results[tensor.result];
    for (int64_t position : getDims(number, operand))
      reach(tensor.producer, made.dims[position]);
  }
  for (unsigned output : node.outputs)
    for (int64_t position : getDims(output))
      for (auto [user, operand] : graph.tensors[output].uses)
        reach(user, graph.nodes[user].rule->operands[operand].dims[position]);
}

Followers::Followers(const Graph &graph, unsigned argument, unsigned dim)
    : graph(graph), factors(graph.nodes.size()) {
  unsigned first = graph.arguments[argument];
  const DimRule &rows = graph.nodes[first].rule->results[0].dims[dim];
  std::vector<unsigned> sources = findSources(graph);
  // By the source of their indices, the lookups in dimensions of that length.
  llvm::MapVector<unsigned, SmallVector<std::pair<unsigned, const DimRule *>>>
      peers;
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    if (!isa_and_present<LookupOpInterface>(node.op) ||
        node.op->hasAttr(kLoadAttr) || node.op->hasAttr(kKeepsOrderAttr))
      continue;
    for (const DimRule &other : node.rule->operands[0].dims) {
      std::optional<unsigned> index = findIndex(node, other.factors[0]);
      if (!index || other.size != rows.size)
        continue;
      unsigned input =
          node.inputs[getLookupIndices(node.op)[*index].getOperandNumber()];
      if (input != Graph::kNone)
        peers[sources[input]].push_back({number, &other});
    }
  }

  reach(first, rows);
  while (!work.empty()) {
    while (!work.empty())
      spreadFrom(work.pop_back_val());
    for (const auto &[source, lookups] : peers)
      if (llvm::any_of(lookups, [&](auto lookup) {
            return llvm::is_contained(factors[lookup.first],
                                      lookup.second->factors[0]);
          }))
        for (auto [node, other] : lookups)
          reach(node, *other);
  }
}

Shape Followers::getDims(unsigned node, const TensorRule &tensor) const {
  Shape dims;
  for (auto [position, dim] : llvm::enumerate(tensor.dims))
    if (!dim.factors.empty() &&
        llvm::is_contained(factors[node], dim.factors[0]))
      dims.push_back(position);
  return dims;
}

Shape Followers::getDims(unsigned number) const {
  if (number == Graph::kNone)
    return {};
  const Graph::Tensor &tensor = graph.tensors[number];
  return getDims(tensor.producer,
                 graph.nodes[tensor.producer].rule->results[tensor.result]);
}

SmallVector<IndexUse> Followers::getLookups() const {
  SmallVector<IndexUse> lookups;
  for (auto [node, own] : llvm::zip(graph.nodes, factors))
    for (unsigned factor : own)
      if (std::optional<unsigned> index = findIndex(node, factor))
        lookups.push_back({node.op, *index});
  return lookups;
}
