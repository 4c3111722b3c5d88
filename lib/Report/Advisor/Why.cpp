//===- Why.cpp - Trace a sharding to what decided it ----------------------===//

#include "Spmd/Report/Why.h"
#include "PlannedGraph.h"
#include "Spmd/Report/Folding.h"
#include "Spmd/Support/Units.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// Of a longer way to the root, only this many steps at each end are told.
static constexpr size_t kEndSteps = 3;

/// What is explained: being split over a mesh axis, or if empty, being whole.
using Trait = Axes;

/// Where `sharding` has `trait`: on a dimension, or past the last if it is
/// partial or whole.
static std::optional<size_t> locate(const Trait &trait,
                                    const Sharding &sharding) {
  for (auto [i, axes] : llvm::enumerate(sharding.dims))
    if (axes.overlaps(trait))
      return i;
  if (trait.empty() ? sharding.getUsedAxes().empty()
                    : sharding.partial.overlaps(trait))
    return sharding.dims.size();
  return std::nullopt;
}

/// The size of the op's iteration space, times how often it runs.
static double getWeight(const Graph::Node &node) {
  double weight = node.op ? node.count : 0;
  for (const Factor &factor : node.rule->factors)
    weight *= factor.size;
  return weight;
}

namespace {
/// The nodes that have one trait, each linked to the neighbour that it is from.
struct Forest {
  struct Link {
    /// For a root, the node itself.
    unsigned parent = Graph::kNone;
    /// What passes between the two.
    unsigned tensor = Graph::kNone;
  };
  Trait trait;
  std::vector<Link> links;
  /// For the roots, once they are asked for.
  std::map<unsigned, std::pair<Trace::Cause::Root, std::string>> decisions;
};

class Tracer {
public:
  Tracer(const PlannedGraph &graph, const Cluster &cluster, bool wasMinimized);
  /// The tensors that `query` names.
  SmallVector<unsigned> find(StringRef query) const;
  /// Calls it `name`, unless that is empty.
  Trace trace(unsigned tensor, StringRef name);

private:
  Forest grow(const Trait &trait) const;
  bool hasTrait(unsigned node, const Trait &trait) const;
  Trace::Cause explain(unsigned node, Forest &forest);
  std::pair<Trace::Cause::Root, std::string> decide(unsigned root,
                                                    const Trait &trait);
  std::string weighCosts(unsigned root, const Trait &trait);
  std::string describeNode(unsigned node) const;
  std::string describeTensor(unsigned tensor) const;

  const PlannedGraph &graph;
  const Mesh &mesh;
  Resharder resharder;
  bool wasMinimized;
  std::vector<Forest> forests;
};
} // namespace

Tracer::Tracer(const PlannedGraph &graph, const Cluster &cluster,
               bool wasMinimized)
    : graph(graph), mesh(graph->mesh), resharder(mesh, cluster),
      wasMinimized(wasMinimized) {
  for (Axis axis : mesh.getAxes())
    forests.push_back(grow(axis));
  forests.push_back(grow(Trait()));
}

bool Tracer::hasTrait(unsigned node, const Trait &trait) const {
  return llvm::any_of(graph->nodes[node].outputs, [&](unsigned tensor) {
    return tensor != Graph::kNone && locate(trait, graph.getProduced(tensor));
  });
}

Forest Tracer::grow(const Trait &trait) const {
  Forest forest{trait, std::vector<Forest::Link>(graph->nodes.size())};
  std::vector<unsigned> queue;
  auto link = [&](unsigned node, unsigned parent, unsigned tensor) {
    if (forest.links[node].parent != Graph::kNone || !hasTrait(node, trait))
      return;
    forest.links[node] = {parent, tensor};
    queue.push_back(node);
  };
  auto passes = [&](unsigned tensor, Graph::Use use) {
    std::optional<size_t> place = locate(trait, graph.getProduced(tensor));
    return place && place == locate(trait, graph.getRequired(use));
  };
  // Breadth first, so that each value is traced to the nearest root.
  auto spread = [&] {
    for (size_t i = 0; i < queue.size(); ++i) {
      unsigned node = queue[i];
      for (auto [operand, input] : llvm::enumerate(graph->nodes[node].inputs))
        if (input != Graph::kNone && passes(input, {node, unsigned(operand)}))
          link(graph->tensors[input].producer, node, input);
      for (unsigned output : graph->nodes[node].outputs)
        if (output != Graph::kNone)
          for (Graph::Use use : graph->tensors[output].uses)
            if (passes(output, use))
              link(use.node, node, output);
    }
    queue.clear();
  };

  for (auto [number, node] : llvm::enumerate(graph->nodes))
    if (node.pin && locate(trait, node.pin->sharding))
      link(number, number, Graph::kNone);
  spread();
  auto order = llvm::to_vector(llvm::seq<unsigned>(graph->nodes.size()));
  llvm::stable_sort(order, [&](unsigned a, unsigned b) {
    return getWeight(graph->nodes[a]) > getWeight(graph->nodes[b]);
  });
  for (unsigned node : order) {
    link(node, node, Graph::kNone);
    spread();
  }
  return forest;
}

std::string Tracer::describeTensor(unsigned number) const {
  const Graph::Tensor &tensor = graph->tensors[number];
  if (tensor.value)
    return describe(tensor.value);
  return "result " +
         std::to_string(
             graph->nodes[tensor.producer].operands[0]->getOperandNumber());
}

std::string Tracer::describeNode(unsigned number) const {
  const Graph::Node &node = graph->nodes[number];
  return node.op ? describe(getOrigin(node.op->getLoc()))
                 : describeTensor(node.outputs[0]);
}

std::string Tracer::weighCosts(unsigned root, const Trait &trait) {
  const ShardingRule &rule = *graph->nodes[root].rule;
  Strategy chosen = graph.getStrategy(root), without = chosen;
  for (Axes &axes : without.axes)
    axes = axes.without(trait);
  std::vector<Strategy> others{without};
  for (Axis axis : mesh.getAxes())
    if (!without.getUsedAxes().overlaps(axis) &&
        (trait.empty() || trait.overlaps(axis)))
      for (size_t factor : llvm::seq(rule.factors.size()))
        if (rule.factors[factor].size > 1)
          others.emplace_back(without).axes[factor].append(axis);
  double next = INFINITY;
  for (const Strategy &other : others)
    if (other != chosen && isValid(rule, other))
      next = std::min(next, graph.getSeconds(root, other, resharder));
  if (std::isinf(next))
    return "";

  double seconds = graph.getSeconds(root, chosen, resharder);
  return llvm::formatv(
      "{0} {1} {2} {3} by cost: with the reshards around it, that is "
      "modelled at {4}, and the best other choice there at {5}{6}",
      wasMinimized ? "the planner" : "propagation",
      trait.empty() ? "kept" : "split", describeNode(root),
      trait.empty() ? "whole" : "over " + mesh.spell(trait),
      formatSeconds(seconds), formatSeconds(next),
      next < seconds ? ", so the gain is in memory or at other ops" : "");
}

std::pair<Trace::Cause::Root, std::string> Tracer::decide(unsigned root,
                                                          const Trait &trait) {
  const Graph::Node &node = graph->nodes[root];
  if (node.pin && locate(trait, node.pin->sharding))
    return {Trace::Cause::Annotation,
            describeNode(root) + (node.op ? " asks for " : " is annotated ") +
                mesh.spell(node.pin->sharding)};
  if (trait.empty() && !wasMinimized)
    return {Trace::Cause::Default,
            "no annotation's split reaches " + describeNode(root)};
  if (std::string costs = weighCosts(root, trait); !costs.empty())
    return {Trace::Cause::Cost, costs};
  return {Trace::Cause::Default,
          describeNode(root) + " can be split in no other way"};
}

Trace::Cause Tracer::explain(unsigned node, Forest &forest) {
  Trace::Cause cause{forest.trait.empty() ? "" : mesh.spell(forest.trait)};
  SmallVector<unsigned> path;
  for (; forest.links[node].parent != node; node = forest.links[node].parent)
    path.push_back(node);
  for (auto [i, step] : llvm::enumerate(path)) {
    auto [parent, tensor] = forest.links[step];
    if (i >= kEndSteps && i + kEndSteps < path.size()) {
      if (i == kEndSteps)
        cause.steps.push_back(llvm::formatv("and so on, through {0} more",
                                            path.size() - 2 * kEndSteps));
      continue;
    }
    std::string sharding = mesh.spell(graph.getProduced(tensor));
    if (graph->tensors[tensor].producer == parent)
      cause.steps.push_back(describeNode(step) + " follows its operand, " +
                            describeTensor(tensor) + ", which is " + sharding);
    else
      cause.steps.push_back(describeTensor(tensor) + " is " + sharding +
                            " to suit " + describeNode(parent));
  }
  auto [decision, isNew] = forest.decisions.try_emplace(node);
  if (isNew)
    decision->second = decide(node, forest.trait);
  std::tie(cause.root, cause.decision) = decision->second;
  return cause;
}

Trace Tracer::trace(unsigned number, StringRef name) {
  const Graph::Tensor &tensor = graph->tensors[number];
  const Sharding &sharding = graph.getProduced(number);
  Trace trace{{describeTensor(number), tensor.type, sharding,
               mesh.spell(sharding), mesh.getNumDevices()}};
  if (!name.empty())
    trace.value.name = ("`" + name + "`").str();
  if (graph->nodes[tensor.producer].op &&
      !(name.empty() && getName(tensor.value).empty()))
    trace.value.name += ", from " + describeNode(tensor.producer);
  if (!sharding.partial.empty())
    trace.partial = llvm::formatv("partial {0} over {1}",
                                  stringifyCombiner(sharding.combiner),
                                  mesh.spell(sharding.partial));
  for (Forest &forest : forests)
    if (locate(forest.trait, sharding))
      trace.causes.push_back(explain(tensor.producer, forest));
  return trace;
}

/// Whether the op at `loc`, or a call that it is inlined from, is on `line` of
/// a file whose path ends in `file`.
static bool isOnLine(Location loc, StringRef file, unsigned line) {
  return loc
      ->walk([&](Location part) {
        auto place = dyn_cast<FileLineColRange>(part);
        StringRef path = place ? place.getFilename().getValue() : "";
        return place && place.getStartLine() == line &&
                       path.consume_back(file) &&
                       (path.empty() || path.ends_with("/"))
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool isCalled(Location loc, StringRef name) {
  return loc
      ->walk([&](Location part) {
        auto named = dyn_cast<NameLoc>(part);
        StringRef text = named ? named.getName().getValue() : "";
        return text.consume_front("%") && text == name ? WalkResult::interrupt()
                                                       : WalkResult::advance();
      })
      .wasInterrupted();
}

SmallVector<unsigned> Tracer::find(StringRef query) const {
  query.consume_front("%");
  for (auto [prefix, nodes] :
       {std::pair("arg", &graph->arguments), {"result", &graph->results}}) {
    StringRef digits = query;
    if (unsigned i; digits.consume_front(prefix) &&
                    !digits.getAsInteger(10, i) && i < nodes->size())
      return {graph->nodes[(*nodes)[i]].outputs[0]};
  }
  auto [file, digits] = query.rsplit(':');
  unsigned line;
  bool isLine = !digits.getAsInteger(10, line);
  SmallVector<unsigned> found;
  bool wasNamed = false;
  for (auto [number, tensor] : llvm::enumerate(graph->tensors)) {
    Value value = tensor.value;
    bool isNamed = value && !query.empty() &&
                   (getName(value) == query || isCalled(value.getLoc(), query));
    // All the ops that one op or call became have its name. The last is meant.
    if (std::exchange(wasNamed, isNamed) && isNamed)
      found.pop_back();
    if (isNamed || query == "all" ||
        (value && isLine && isOnLine(value.getLoc(), file, line)))
      found.push_back(number);
  }
  return found;
}

FailureOr<std::vector<Trace>>
spmd::traceShardings(func::FuncOp whole, ArrayRef<std::string> queries,
                     const Cluster &cluster) {
  Mesh mesh = Mesh::of(whole);
  FailureOr<PlannedGraph> graph = PlannedGraph::build(whole, mesh);
  if (failed(graph))
    return failure();
  Tracer tracer(*graph, cluster, getMemoryBudget(whole).has_value());
  std::vector<Trace> traces;
  for (const std::string &query : queries) {
    SmallVector<unsigned> tensors = tracer.find(query);
    if (tensors.empty() && query != "all")
      return emitError(whole.getLoc())
             << "why=" << query << " names no value of @" << whole.getName()
             << "; expected a name, arg0, result0, FILE:LINE or all";
    std::map<std::pair<std::string, const void *>, size_t> positions;
    for (unsigned tensor : tensors) {
      // The result of a call has another name inside the callee.
      Value value = (*graph)->tensors[tensor].value;
      StringRef name = StringRef(query).ltrim('%');
      Trace trace = tracer.trace(
          tensor, value && isCalled(value.getLoc(), name) ? name : "");
      std::string key = trace.value.name + trace.value.spelling + trace.partial;
      for (const Trace::Cause &cause : trace.causes)
        key += char('a' + cause.root);
      auto [position, isNew] = positions.try_emplace(
          {getPattern(key), trace.value.type.getAsOpaquePointer()},
          traces.size());
      if (isNew)
        traces.push_back(std::move(trace));
      else
        ++traces[position->second].count;
    }
  }
  return traces;
}
