//===- Followers.cpp - What takes the order of a dimension ----------------===//

#include "Followers.h"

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

static bool isIota(Value value, int64_t dim) {
  auto generic = value.getDefiningOp<linalg::GenericOp>();
  if (!generic || generic->getNumResults() != 1 ||
      !generic.getIndexingMapsArray().back().isIdentity())
    return false;
  auto cast = generic.getBody()
                  ->back()
                  .getOperand(0)
                  .getDefiningOp<arith::IndexCastOp>();
  auto index = cast ? cast.getIn().getDefiningOp<linalg::IndexOp>() : nullptr;
  return index && int64_t(index.getDim()) == dim &&
         llvm::isIntN(cast.getType().getIntOrFloatBitWidth(),
                      getShape(value)[dim]);
}

/// Whether `op` picks one value and its index, by comparing: an argmax.
static bool picksByComparing(ReduceOp op) {
  using namespace arith;
  Block &body = op.getRegion().front();
  auto picks = [&](OpOperand &yielded) {
    auto select = yielded.get().getDefiningOp<SelectOp>();
    unsigned i = yielded.getOperandNumber();
    std::array<Value, 2> own{body.getArgument(i), body.getArgument(i + 2)};
    return select && select.getTrueValue() != select.getFalseValue() &&
           llvm::is_contained(own, select.getTrueValue()) &&
           llvm::is_contained(own, select.getFalseValue());
  };
  return op.getInputs().size() == 2 && op.getDims().size() == 1 &&
         isIota(op.getInputs()[1], op.getDims()[0]) &&
         llvm::all_of(body.back().getOpOperands(), picks) &&
         llvm::all_of(body.without_terminator(),
                      llvm::IsaPred<AndIOp, CmpFOp, CmpIOp, OrIOp, SelectOp>);
}

/// Whether `node` can give the same values with `factor` in another order. A
/// rule does not say so, since an op with a parallel factor may still know
/// where it is, so only ops whose meaning is known here can.
static bool canFollow(const Graph::Node &node, unsigned factor) {
  const ShardingRule &rule = *node.rule;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results))
    for (const DimRule &dim : tensor.dims)
      if (llvm::is_contained(dim.factors, factor) &&
          (dim.kind != DimRule::Plain || dim.factors.size() != 1))
        return false;
  Operation *op = node.op;
  Factor::Kind kind = rule.factors[factor].kind;
  if (!op || isa<SortOp>(op))
    return true;
  if (findIndex(node, factor))
    return rule.operands[0].isTable;
  if (isa<linalg::GenericOp>(op))
    return kind != Factor::Whole;
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && kind != Factor::Parallel)
    return picksByComparing(reduce);
  return kind == Factor::Parallel &&
         isa<BarrierOp, ConstraintOp, GatherOp, ReduceOp, ScanOp, ScatterOp,
             ShardingGroupOp, tensor::CollapseShapeOp, tensor::ConcatOp,
             tensor::ExpandShapeOp, tensor::ExtractSliceOp,
             tensor::InsertSliceOp>(op);
}

/// For each tensor that is only another one reshaped, wrapped or clamped, that
/// other one.
static std::vector<unsigned> findSources(const Graph &graph) {
  std::vector<unsigned> sources(graph.tensors.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (const Graph::Node &node : graph.nodes) {
    auto generic = dyn_cast_if_present<linalg::GenericOp>(node.op);
    if (generic
            ? generic.getNumReductionLoops() != 0
            : !isa_and_present<BarrierOp, ConstraintOp, tensor::CollapseShapeOp,
                               tensor::ExpandShapeOp>(node.op))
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
