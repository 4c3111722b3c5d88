//===- Roles.cpp - Tell weights from data ---------------------------------===//

#include "Roles.h"
#include "Spmd/Utils/Program.h"

#include "llvm/ADT/IntEqClasses.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

using MaybeDim = std::optional<unsigned>;

/// The factor that an axis on `dim` would split first.
static std::optional<unsigned> getMajorFactor(const ShardingRule &rule,
                                              const DimRule &dim) {
  for (unsigned factor : dim.factors)
    if (dim.size > 1 && rule.factors[factor].size > 1)
      return factor;
  return std::nullopt;
}

/// The outermost dimension of `tensor` whose major factor passes `test`.
static MaybeDim findDim(const ShardingRule &rule, const TensorRule &tensor,
                        function_ref<bool(unsigned)> test) {
  for (auto [i, dim] : llvm::enumerate(tensor.dims))
    if (std::optional<unsigned> factor = getMajorFactor(rule, dim);
        factor && test(*factor))
      return i;
  return std::nullopt;
}

/// Whether `node` reads many rows of a table, and not one slice, as a loop over
/// stacked layers does.
static bool isLookup(const Graph::Node &node) {
  const ShardingRule &rule = *node.rule;
  return rule.operands.size() > 1 && rule.operands[0].isTable &&
         !rule.results[0].isTable && rule.operands[1].type &&
         rule.operands[1].type.getNumElements() > 1;
}

namespace {
class RoleFinder {
public:
  explicit RoleFinder(const Graph &graph);
  std::vector<Role> run() &&;

private:
  /// Dimensions of an argument.
  struct Source {
    unsigned argument;
    std::array<MaybeDim, 2> dims;
  };
  /// The argument that `tensor` is made from, where its `dims` are in that.
  std::optional<Source> trace(unsigned tensor,
                              std::array<MaybeDim, 2> dims) const;
  /// Takes operand `side` of `node` for a weight, if it can be one.
  bool tryWeight(const Graph::Node &node, unsigned side);
  bool isUpdatedInPlace(unsigned tensor) const;
  void markComputed();
  void pairResults();

  unsigned getClass(unsigned tensor, unsigned dim) const {
    return classes.findLeader(firstDims[tensor] + dim);
  }
  MaybeDim findBatch(unsigned tensor) const;
  unsigned getArgumentTensor(unsigned argument) const {
    return graph.nodes[graph.arguments[argument]].outputs[0];
  }

  const Graph &graph;
  /// Dimensions that ops tie together, numbered from each tensor's first.
  llvm::IntEqClasses classes;
  std::vector<unsigned> firstDims;
  /// For each tensor, whether a product or a lookup went into it.
  std::vector<bool> isComputed;
  std::optional<unsigned> batchClass;
  std::vector<Role> roles;
};
} // namespace

RoleFinder::RoleFinder(const Graph &graph)
    : graph(graph), isComputed(graph.tensors.size()),
      roles(graph.arguments.size()) {
  unsigned count = 0;
  for (const Graph::Tensor &tensor : graph.tensors)
    firstDims.push_back(std::exchange(count, count + tensor.type.getRank()));
  classes.grow(count);

  for (const Graph::Node &node : graph.nodes) {
    const ShardingRule &rule = *node.rule;
    SmallVector<MaybeDim> seen(rule.factors.size());
    for (auto [tensor, described] :
         llvm::zip(llvm::concat<const unsigned>(node.inputs, node.outputs),
                   llvm::concat<const TensorRule>(rule.operands, rule.results)))
      for (auto [i, dim] : llvm::enumerate(described.dims))
        if (std::optional<unsigned> factor = getMajorFactor(rule, dim);
            factor && tensor != Graph::kNone)
          seen[*factor] =
              classes.join(seen[*factor].value_or(firstDims[tensor] + i),
                           firstDims[tensor] + i);
  }
  markComputed();
}

void RoleFinder::markComputed() {
  auto nodes = llvm::filter_to_vector(
      llvm::seq<unsigned>(graph.nodes.size()), [&](unsigned node) {
        return graph.nodes[node].rule->isProduct || isLookup(graph.nodes[node]);
      });
  while (!nodes.empty()) {
    for (unsigned output : graph.nodes[nodes.pop_back_val()].outputs) {
      if (output == Graph::kNone || isComputed[output])
        continue;
      isComputed[output] = true;
      // An argument's node also stands for its next value.
      for (Graph::Use use : graph.tensors[output].uses)
        if (use.node >= graph.arguments.size())
          nodes.push_back(use.node);
    }
  }
}

MaybeDim RoleFinder::findBatch(unsigned tensor) const {
  for (unsigned dim : llvm::seq<unsigned>(graph.tensors[tensor].type.getRank()))
    if (getClass(tensor, dim) == batchClass)
      return dim;
  return std::nullopt;
}

std::optional<RoleFinder::Source>
RoleFinder::trace(unsigned tensor, std::array<MaybeDim, 2> dims) const {
  if (tensor == Graph::kNone || isComputed[tensor])
    return std::nullopt;
  // The nodes of the arguments come first.
  while (graph.tensors[tensor].producer >= graph.arguments.size()) {
    const Graph::Node &node = graph.nodes[graph.tensors[tensor].producer];
    const ShardingRule &rule = *node.rule;
    const TensorRule &result = rule.results[graph.tensors[tensor].result];
    // The way back leads through the first operand that has all of `dims`.
    std::array<MaybeDim, 2> found;
    auto hasAll = [&](unsigned operand) {
      for (auto [dim, same] : llvm::zip(dims, found))
        if (dim &&
            !(same = findDim(rule, rule.operands[operand], [&](unsigned f) {
                return f == getMajorFactor(rule, result.dims[*dim]);
              })))
          return false;
      // Tensors are in order, so this rules out the way round a loop too.
      return node.inputs[operand] < tensor;
    };
    auto operands = llvm::seq<unsigned>(node.inputs.size());
    auto operand = llvm::find_if(operands, hasAll);
    if (operand == operands.end())
      return std::nullopt;
    std::tie(tensor, dims) = std::pair(node.inputs[*operand], found);
  }
  return Source{graph.tensors[tensor].producer, dims};
}

bool RoleFinder::isUpdatedInPlace(unsigned tensor) const {
  std::optional<Source> source = trace(tensor, {});
  return source && getAliasedResult(graph.function, source->argument);
}

bool RoleFinder::tryWeight(const Graph::Node &node, unsigned side) {
  const ShardingRule &rule = *node.rule;
  const TensorRule &own = rule.operands[side], &other = rule.operands[!side];
  auto isSummed = [&](unsigned factor) {
    return rule.factors[factor].kind == Factor::Reduced;
  };
  auto findFreeDim = [&](const TensorRule &tensor, const TensorRule &partner) {
    return findDim(rule, tensor, [&](unsigned factor) {
      return rule.factors[factor].kind == Factor::Parallel &&
             !findDim(rule, partner, [&](unsigned f) { return f == factor; });
    });
  };
  MaybeDim row = findDim(rule, own, isSummed);
  std::optional<Source> weight =
      trace(node.inputs[side], {row, findFreeDim(own, other)});
  if (!row || !weight || findBatch(node.inputs[side]))
    return false;
  if (Role &role = roles[weight->argument]; !role.isWeight())
    std::tie(role.row, role.column) =
        std::pair(weight->dims[0], weight->dims[1]);

  unsigned input = node.inputs[!side];
  if (MaybeDim batch = findFreeDim(other, own);
      batch && !batchClass && input != Graph::kNone)
    batchClass = getClass(input, *batch);
  if (std::optional<Source> data =
          trace(input, {findDim(rule, other, isSummed)});
      data && !roles[data->argument].features)
    roles[data->argument].features = data->dims[0];
  return true;
}

void RoleFinder::pairResults() {
  auto getKey = [&](unsigned tensor) {
    RankedTensorType type = graph.tensors[tensor].type;
    std::pair key(type.getAsOpaquePointer(), SmallVector<unsigned>());
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      if (size > 1)
        key.second.push_back(getClass(tensor, dim));
    return key;
  };
  // Equals are paired in order, so each list has its first argument last.
  std::map<decltype(getKey(0)), SmallVector<unsigned>> unpaired;
  for (unsigned i : llvm::reverse(llvm::seq<unsigned>(roles.size())))
    if (!getTiedResult(graph.function, i))
      unpaired[getKey(getArgumentTensor(i))].push_back(i);
  for (auto [i, node] : llvm::enumerate(graph.results)) {
    auto key = getKey(graph.nodes[node].outputs[0]);
    if (node >= roles.size() && !key.second.empty() && !unpaired[key].empty())
      roles[unpaired[key].pop_back_val()].result = i;
  }
}

std::vector<Role> RoleFinder::run() && {
  for (const Graph::Node &node : graph.nodes) {
    if (isLookup(node))
      tryWeight(node, 0);
    if (!node.rule->isProduct)
      continue;
    unsigned first =
        !isUpdatedInPlace(node.inputs[0]) || isUpdatedInPlace(node.inputs[1]);
    if (!tryWeight(node, first))
      tryWeight(node, !first);
  }
  for (auto [i, role] : llvm::enumerate(roles))
    if (!role.isWeight())
      role.batch = findBatch(getArgumentTensor(i));
  pairResults();
  return std::move(roles);
}

std::vector<Role> spmd::findRoles(const Graph &graph) {
  return RoleFinder(graph).run();
}
