//===- Encoding.cpp - A graph as a problem for the solver -----------------===//

#include "Encoding.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Rules/Lookups.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using solver::Cost;

/// Costs are picoseconds.
static constexpr double kCostPerSecond = 1e12;

/// For one op. An edge has the square of it.
static constexpr size_t kMaxStrategies = 64;
/// The ops of experts have to agree on a route, so each needs nearly all.
static constexpr size_t kMaxExpertStrategies = 128;
/// Weighs a reshard whose result fusion would keep in memory unseen.
static constexpr double kRereadPenalty = 16;

/// A hidden reshard still slows compute down, and the first and the last of a
/// block are exposed.
static constexpr double kHiddenWeight = 0.35;

Cost Encoding::toCost(double seconds) {
  // Thousands of costs this large still add up within 64 bits.
  constexpr double kMaxCost = 1e15;
  return std::llround(std::min(seconds * kCostPerSecond, kMaxCost));
}

double Encoding::toSeconds(Cost cost) { return cost / kCostPerSecond; }

/// Among plans of equal time, this prefers the one of less memory. Each halving
/// is worth more than the slice that it may take, and far less than any call.
static Cost getTieBreak(int64_t bytes) {
  return 2 * llvm::bit_width(uint64_t(bytes));
}

Encoding::Encoding(const Graph &graph, const Plan &first, FreeAxes free,
                   Resharder &resharder, llvm::BitVector hidden)
    : graph(graph), free(std::move(free)), resharder(resharder),
      hidden(std::move(hidden)), ranges(estimateLiveRanges(graph)),
      clock(graph.function->getRegion(0).front()) {
  for (const LiveRange &range : ranges)
    lastOp = std::max(lastOp, range.death);
  addOps(first);
  for (unsigned tensor : llvm::seq<unsigned>(graph.tensors.size()))
    addTensor(tensor);
  for (auto [number, node] : llvm::enumerate(graph.nodes))
    if (node.rule->isLibraryCall)
      addOperandCopies(number);
  addRoutes();
}

const std::vector<Strategy> &Encoding::getChoices(const Graph::Node &node,
                                                  const Strategy &first,
                                                  unsigned pendingSets) {
  FreeAxes own = free;
  if (node.isInStage)
    llvm::erase(own, graph.stages);
  auto intern =
      [&](std::vector<Strategy> allowed) -> const std::vector<Strategy> & {
    auto &known = knownChoices[{node.rule, ~0u}];
    auto found = llvm::find(known, allowed);
    return found != known.end() ? *found
                                : known.emplace_back(std::move(allowed));
  };
  if (node.pin) {
    std::vector<Strategy> allowed{first};
    if (llvm::is_contained(node.pin->isOpen, true) && first.pending.empty()) {
      allowed = getStrategies(*node.rule, own, first, 0, kMaxStrategies);
      llvm::erase_if(allowed, [&](const Strategy &strategy) {
        return strategy != first &&
               !node.pin->allows(getResultSharding(*node.rule, strategy, 0));
      });
    }
    return intern(std::move(allowed));
  }
  // What a group has been given by its members is as good as pinned.
  if (isa_and_nonnull<ShardingGroupOp>(node.op) && !first.getUsedAxes().empty())
    return intern({first});
  // The user has balanced this lookup for its split.
  if (node.op && node.op->hasAttr(kLoadAttr)) {
    std::vector<Strategy> allowed =
        getStrategies(*node.rule, own, first, pendingSets, kMaxStrategies);
    llvm::erase_if(allowed, [&](const Strategy &strategy) {
      return splitsAsBalanced(node.op, first, graph.mesh) &&
             !splitsAsBalanced(node.op, strategy, graph.mesh);
    });
    return intern(std::move(allowed));
  }
  auto &known = knownChoices[{node.rule, pendingSets << 1 | node.isInStage}];
  for (const std::vector<Strategy> &choices : known)
    if (choices.front() == first)
      return choices;
  return known.emplace_back(
      getStrategies(*node.rule, own, first, pendingSets,
                    node.rule->routing && node.rule->routing->hasExperts
                        ? kMaxExpertStrategies
                        : kMaxStrategies));
}

/// The time of an op's arithmetic, its memory traffic and its own
/// communication.
std::vector<Cost> Encoding::getCosts(const Graph::Node &node,
                                     const std::vector<Strategy> &choices) {
  if (!node.op || node.pin)
    return std::vector<Cost>(choices.size());
  SmallVector<Residence> residences = getResidences(graph, node, ranges);
  std::vector<Cost> &costs = knownCosts[{&choices, residences, node.count}];
  for (const Strategy &strategy : llvm::drop_begin(choices, costs.size()))
    costs.push_back(
        toCost(getOpSeconds(node, strategy, residences, resharder)));
  return costs;
}

void Encoding::addOps(const Plan &first) {
  // A sum can stay pending only where one may arrive.
  std::vector<bool> mayBePartial(graph.tensors.size());
  for (auto [node, strategy] : llvm::zip(graph.nodes, first.strategies)) {
    const ShardingRule &rule = *node.rule;
    unsigned pendingSets = 0;
    for (auto [set, operands] : llvm::enumerate(rule.linearSets))
      for (unsigned operand : operands)
        if (unsigned input = node.inputs[operand];
            input != Graph::kNone && mayBePartial[input] && node.op &&
            (rule.flops == 0 || isSparseOperand(graph, node, operand)))
          pendingSets |= 1u << set;
    if (node.isCarried && !rule.results[0].type.getElementType().isInteger(1))
      pendingSets = 1;
    bool reduces = llvm::any_of(rule.factors, [](const Factor &factor) {
      return factor.kind == Factor::Reduced && factor.size > 1;
    });
    for (unsigned output : node.outputs)
      if (output != Graph::kNone)
        mayBePartial[output] =
            node.pin ? !strategy.pending.empty() : reduces || pendingSets;

    strategies.push_back(&getChoices(node, strategy, pendingSets));
    problem.nodes.push_back({getCosts(node, *strategies.back()),
                             std::vector<int64_t>(strategies.back()->size())});
    initial.push_back(0);
  }
}

Encoding::Forms Encoding::intern(std::vector<Form> forms) {
  llvm::hash_code hash = 0;
  for (const Form &form : forms)
    hash = llvm::hash_combine(hash, form.sharding);
  std::list<std::vector<Form>> &known = knownForms[hash];
  auto found = llvm::find(known, forms);
  return found != known.end() ? &*found : &known.emplace_back(std::move(forms));
}

Encoding::End Encoding::getProducer(unsigned number) {
  const Graph::Tensor &tensor = graph.tensors[number];
  Forms &known =
      formsOfOps[{strategies[tensor.producer], -1 - int(tensor.result)}];
  if (!known) {
    std::vector<Form> forms;
    for (const Strategy &strategy : *strategies[tensor.producer])
      forms.push_back({getResultSharding(*graph.nodes[tensor.producer].rule,
                                         strategy, tensor.result)});
    known = intern(std::move(forms));
  }
  return {tensor.producer, known};
}

Encoding::End Encoding::getUser(Graph::Use use) {
  Forms &known = formsOfOps[{strategies[use.node], use.operand}];
  if (!known) {
    std::vector<Form> forms;
    for (const Strategy &strategy : *strategies[use.node])
      forms.push_back({getOperandSharding(*graph.nodes[use.node].rule, strategy,
                                          use.operand)});
    known = intern(std::move(forms));
  }
  return {use.node, known};
}

void Encoding::addEdge(unsigned number, End from, End to, double weight,
                       bool mayGrow) {
  const Graph::Tensor &tensor = graph.tensors[number];
  if (weight == 1 && number < hidden.size() && hidden[number])
    weight = kHiddenWeight;
  auto [known, isNew] =
      knownMatrices.try_emplace({tensor.type.getAsOpaquePointer(), from.forms,
                                 to.forms, weight * tensor.count, mayGrow},
                                problem.matrices.size());
  if (isNew) {
    std::vector<Cost> &matrix = problem.matrices.emplace_back();
    for (const Form &source : *from.forms) {
      for (const Form &target : *to.forms) {
        if (source.sharding == target.sharding) {
          matrix.push_back(0);
          continue;
        }
        if (target.isOriginal ||
            (!mayGrow && target.sharding.getLocalBytes(tensor.type) >
                             source.sharding.getLocalBytes(tensor.type))) {
          matrix.push_back(solver::kForbidden);
          continue;
        }
        // A slice is free, but a tie should go to the plan without one.
        double seconds =
            resharder.getSeconds(tensor.type, source.sharding, target.sharding);
        matrix.push_back(toCost(weight * tensor.count * seconds) + 1);
      }
    }
  }
  if (from.node != to.node) {
    problem.edges.push_back({from.node, to.node, known->second});
    return;
  }
  // A loop may carry a value unchanged, and a function return an argument.
  for (auto [i, cost] : llvm::enumerate(problem.nodes[from.node].costs))
    cost += problem.matrices[known->second][i * to.forms->size() + i];
}

void Encoding::setUsage(End end, unsigned tensor, int64_t first, int64_t last) {
  solver::Node &node = problem.nodes[end.node];
  node.begin = node.end ? std::min(node.begin, first) : first;
  node.end = std::max(node.end, last + 1);
  for (auto [usage, cost, form] :
       llvm::zip(node.usages, node.costs, *end.forms)) {
    int64_t bytes = form.sharding.getLocalBytes(graph.tensors[tensor].type);
    usage += form.isOriginal ? 0 : bytes;
    cost += form.isOriginal ? 0 : getTieBreak(bytes);
  }
}

Encoding::End Encoding::addRelay(unsigned tensor, End source,
                                 ArrayRef<End> targets, bool marksOriginals) {
  SmallVector<Forms> key{source.forms};
  for (End target : targets)
    if (!llvm::is_contained(llvm::drop_begin(key), target.forms))
      key.push_back(target.forms);
  Forms &known = formsOfRelays[marksOriginals][key];
  if (!known) {
    std::vector<Form> forms;
    auto add = [&](const Form &form) {
      if (!llvm::is_contained(forms, form))
        forms.push_back(form);
    };
    for (const Form &form : *source.forms)
      add({form.sharding, marksOriginals});
    for (Forms target : llvm::drop_begin(key))
      for (const Form &form : *target)
        // A copy is not made partial only to be reduced again.
        if (form.sharding.partial.empty())
          add({form.sharding});
    known = intern(std::move(forms));
  }
  End relay{unsigned(problem.nodes.size()), known};
  problem.nodes.push_back(
      {std::vector<Cost>(known->size()), std::vector<int64_t>(known->size())});
  addEdge(tensor, source, relay);

  // Start from the form that serves the first plan best.
  RankedTensorType type = graph.tensors[tensor].type;
  const Sharding &given = (*source.forms)[initial[source.node]].sharding;
  std::pair<double, unsigned> best{INFINITY, 0};
  for (auto [i, form] : llvm::enumerate(*known)) {
    bool isWanted = llvm::any_of(targets, [&](End target) {
      return target.forms->front().sharding == form.sharding;
    });
    if (form.sharding != given && (!isWanted || form.isOriginal))
      continue;
    double seconds = resharder.getSeconds(type, given, form.sharding);
    for (End target : targets)
      seconds += resharder.getSeconds(type, form.sharding,
                                      target.forms->front().sharding);
    best = std::min(best, {seconds, i});
  }
  initial.push_back(best.second);
  return relay;
}

bool Encoding::isLongWait(unsigned tensor, int64_t first, int64_t last) const {
  return clock.isLongWait(first, last, getNumBytes(graph.tensors[tensor].type));
}

bool Encoding::isRereadLater(Graph::Use use) const {
  const Graph::Node &node = graph.nodes[use.node];
  if (!node.op || node.outputs.size() != 1 || node.outputs[0] == Graph::kNone)
    return false;
  const LiveRange &range = ranges[node.outputs[0]];
  return range.kind == LiveRange::Inlined &&
         isLongWait(node.outputs[0], range.birth, range.death);
}

std::optional<int64_t> Encoding::findLoopStart(unsigned number,
                                               Graph::Use use) const {
  const Graph::Tensor &tensor = graph.tensors[number];
  const Graph::Node &user = graph.nodes[use.node];
  if (!tensor.value || user.count <= tensor.count || user.isCarried)
    return std::nullopt;
  Operation *first =
      Value(tensor.value)
          .getParentBlock()
          ->findAncestorOpInBlock(*user.operands[use.operand]->getOwner());
  while (isControlFlow(first))
    first = &first->getRegion(0).front().front();
  return clock.getPosition(first);
}

void Encoding::chargeUnevenBoundary(unsigned number, End source) {
  const Graph::Tensor &tensor = graph.tensors[number];
  const Graph::Node &producer = graph.nodes[tensor.producer];
  if (producer.op || producer.isCarried)
    return;
  solver::Node &node = problem.nodes[source.node];
  for (auto [usage, cost, form] :
       llvm::zip(node.usages, node.costs, *source.forms)) {
    Sharding even =
        graph.mesh.getEvenPart(form.sharding, tensor.type.getShape());
    if (even == form.sharding)
      continue;
    if (tensor.value)
      usage += even.getLocalBytes(tensor.type);
    else
      cost += toCost(resharder.getSeconds(tensor.type, form.sharding, even));
  }
}

void Encoding::addTensor(unsigned number) {
  const Graph::Tensor &tensor = graph.tensors[number];
  const LiveRange &range = ranges[number];
  End source = getProducer(number);
  Value value = tensor.value;
  if (value && isa<BlockArgument>(value) &&
      !graph.nodes[tensor.producer].isCarried)
    setUsage(source, number, 0, INT32_MAX);
  if (graph.function->hasAttr(kOnXlaAttr))
    chargeUnevenBoundary(number, source);
  // A constant takes no memory until it is returned.
  if (!value && graph.nodes[tensor.producer].inputs[0] == Graph::kNone) {
    setUsage(source, number, lastOp, lastOp);
    for (auto [cost, form] :
         llvm::zip(problem.nodes[source.node].costs, *source.forms))
      cost += toCost(resharder.getCluster().getComputeSeconds(
          0, tensor.type.getElementType(),
          form.sharding.getLocalBytes(tensor.type)));
  }
  if (tensor.uses.empty())
    return;

  // The uses fall into two groups at the longest pause between them.
  auto order = llvm::to_vector(llvm::seq(tensor.uses.size()));
  llvm::stable_sort(
      order, [&](size_t a, size_t b) { return range.uses[a] < range.uses[b]; });
  int64_t firstUse = range.uses[order.front()],
          lastUse = range.uses[order.back()];
  double longest = 0;
  size_t split = order.size();
  for (size_t i : llvm::seq<size_t>(1, order.size())) {
    int64_t before = range.uses[order[i - 1]], after = range.uses[order[i]];
    if (double pause = clock.getStoredBytes(before, after);
        pause > longest && isLongWait(number, before, after))
      std::tie(longest, split) = std::pair(pause, i);
  }
  auto getUsers = [&](ArrayRef<size_t> group) {
    return llvm::map_to_vector(
        group, [&](size_t i) { return getUser(tensor.uses[i]); });
  };

  bool isStored = range.kind == LiveRange::Stored;
  bool isHoisted = llvm::any_of(tensor.uses, [&](Graph::Use use) {
    return graph.nodes[use.node].count > tensor.count;
  });
  int kept = -1;
  bool isReread = llvm::any_of(
      tensor.uses, [&](Graph::Use use) { return isRereadLater(use); });
  if (split < order.size() || isHoisted || isReread ||
      (isStored && isLongWait(number, range.birth, range.death))) {
    if (isStored)
      setUsage(source, number, range.birth, range.birth);
    source =
        addRelay(number, source, getUsers(order), /*marksOriginals=*/!isStored);
    setUsage(source, number, isStored || isHoisted ? range.birth + 1 : firstUse,
             isStored || isReread ? std::max(range.death, lastUse) : lastUse);
    relays.push_back({number, {}, source});
    kept = 0;
  } else if (isStored) {
    setUsage(source, number, range.birth, range.death);
  }

  for (ArrayRef<size_t> all :
       {ArrayRef(order).take_front(split), ArrayRef(order).drop_front(split)}) {
    // What a later pass reads again must come from the copy that is kept. Any
    // other would stay in memory unseen, so it is penalized.
    SmallVector<size_t> group;
    for (size_t i : all) {
      if (kept < 0 || !isRereadLater(tensor.uses[i])) {
        group.push_back(i);
        continue;
      }
      addEdge(number, source, getUser(tensor.uses[i]), kRereadPenalty);
      relays.push_back({number, {.uses = {tensor.uses[i]}, .source = kept}});
    }
    if (group.empty())
      continue;
    Relay relay{number, {.source = kept}};
    SmallVector<End> users = getUsers(group);
    // A copy for a loop is made before it, and stays until it ends.
    int64_t start = INT64_MAX;
    for (size_t i : group)
      start = std::min(start,
                       findLoopStart(number, tensor.uses[i]).value_or(start));
    bool servesLoop = start != INT64_MAX;
    if (split < order.size() ? servesLoop || group.size() > 1
                             : kept < 0 && group.size() > 1)
      relay.end =
          addRelay(number, source, users, /*marksOriginals=*/servesLoop);
    if (relay.end && servesLoop)
      setUsage(*relay.end, number, start, range.uses[group.back()]);
    for (auto [i, user] : llvm::zip(group, users)) {
      addEdge(number, relay.end.value_or(source), user, /*weight=*/1,
              /*mayGrow=*/!findLoopStart(number, tensor.uses[i]));
      relay.copy.uses.push_back(tensor.uses[i]);
    }
    relays.push_back(relay);
  }
}

void Encoding::addOperandCopies(unsigned number) {
  // A node has one span of time, so a twin that must choose alike holds these.
  const Graph::Node &node = graph.nodes[number];
  size_t count = strategies[number]->size();
  int64_t time = ranges[node.outputs[0]].birth;
  solver::Node twin{std::vector<Cost>(count), std::vector<int64_t>(count), time,
                    time + 1};
  for (auto [operand, input] : llvm::enumerate(node.inputs)) {
    if (input == Graph::kNone || node.rule->operands[operand].isAccumulator)
      continue;
    // What is in memory already is at least the least of its forms.
    RankedTensorType type = graph.tensors[input].type;
    int64_t present = 0;
    if (ranges[input].kind != LiveRange::Inlined) {
      present = INT64_MAX;
      for (const Form &form : *getProducer(input).forms)
        present = std::min(present, form.sharding.getLocalBytes(type));
    }
    for (auto [usage, form] :
         llvm::zip(twin.usages, *getUser({number, unsigned(operand)}).forms))
      usage +=
          std::max<int64_t>(form.sharding.getLocalBytes(type) - present, 0);
  }
  auto [known, isNew] = knownMatrices.try_emplace(
      {nullptr, nullptr, nullptr, count, true}, problem.matrices.size());
  if (isNew) {
    std::vector<Cost> &matrix =
        problem.matrices.emplace_back(count * count, solver::kForbidden);
    for (size_t i : llvm::seq(count))
      matrix[i * count + i] = 0;
  }
  problem.edges.push_back(
      {number, unsigned(problem.nodes.size()), known->second});
  problem.nodes.push_back(std::move(twin));
  initial.push_back(0);
}

void Encoding::addRoutes() {
  struct Hub {
    unsigned node;
    std::vector<SmallVector<Axes, 4>> routes;
    DenseMap<const void *, unsigned> matrices;
  };
  std::map<Shape, Hub> hubs;
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    Shape key = getSlotsKey(*node.rule);
    if (key.empty())
      continue;
    auto [entry, isNew] = hubs.try_emplace(key);
    Hub &hub = entry->second;
    if (isNew) {
      hub.node = problem.nodes.size();
      for (const Strategy &strategy : *strategies[number])
        if (auto route = getRoute(*node.rule, strategy);
            !llvm::is_contained(hub.routes, route))
          hub.routes.push_back(route);
      problem.nodes.push_back({std::vector<Cost>(hub.routes.size()),
                               std::vector<int64_t>(hub.routes.size())});
      initial.push_back(0);
    }
    auto [matrix, isNewMatrix] =
        hub.matrices.try_emplace(strategies[number], problem.matrices.size());
    if (isNewMatrix) {
      std::vector<Cost> &costs = problem.matrices.emplace_back();
      for (const Strategy &strategy : *strategies[number])
        for (auto own = getRoute(*node.rule, strategy);
             const auto &route : hub.routes)
          costs.push_back(own == route ? 0 : solver::kForbidden);
    }
    problem.edges.push_back({unsigned(number), hub.node, matrix->second});
  }
}

Plan Encoding::decode(ArrayRef<unsigned> choices) const {
  Plan plan;
  for (auto [all, choice] : llvm::zip(strategies, choices))
    plan.strategies.push_back((*all)[choice]);
  plan.copies.resize(graph.tensors.size());
  for (const Relay &relay : relays) {
    Copy &copy = plan.copies[relay.tensor].emplace_back(relay.copy);
    if (relay.end)
      copy.sharding = (*relay.end->forms)[choices[relay.end->node]].sharding;
  }
  return plan;
}
