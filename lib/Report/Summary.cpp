//===- Summary.cpp - A plan in the words of the field ---------------------===//

#include "Spmd/Report/Summary.h"
#include "Spmd/Dialect/Pipeline.h"

#include "Spmd/Dialect/Attention.h"
#include "Spmd/Report/Purposes.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "Spmd/Plan/StoredStrategy.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;
using llvm::formatv;

/// More names than this would bury the rest of the sentence.
static constexpr size_t kMaxNames = 4;

namespace {

/// What each axis splits in a product with a weight.
struct Parallelism {
  Axes data, context, tensor;
  /// Those on which the weight is stored.
  Axes stored;

  bool operator==(const Parallelism &) const = default;
};

class Summarizer {
public:
  Summarizer(func::FuncOp function, const Mesh &mesh)
      : function(function), mesh(mesh), purposes(function) {}

  void addProduct(Operation *op, double flops);
  std::string describe() const;

  double modelFlops = 0;

private:
  Axes getStoredAxes(BlockArgument argument) const;
  Parallelism classify(GenericOp product, unsigned weight) const;
  void describeParallelism(SmallVectorImpl<std::string> &parts) const;
  std::string describeRecomputation() const;

  func::FuncOp function;
  const Mesh &mesh;
  Purposes purposes;
  /// With the FLOPs of the forward products that have each.
  SmallVector<std::pair<Parallelism, double>, 0> votes;
  llvm::SetVector<Value> recomputedWeights;
  /// The most axes that split the experts of a routed product.
  Axes experts;
  bool recomputesAttention = false;
  double forwardFlops = 0, recomputedFlops = 0;
};

} // namespace

Axes Summarizer::getStoredAxes(BlockArgument argument) const {
  Axes all;
  if (auto attr = func::FuncOp(function).getArgAttrOfType<ShardingAttr>(
          argument.getArgNumber(), kShardingAttr))
    for (const Axes &axes : mesh.resolve(attr, getRank(argument)).dims)
      all.append(axes);
  return all.sorted();
}

Parallelism Summarizer::classify(GenericOp product, unsigned weight) const {
  Parallelism found{.stored = getStoredAxes(
                        purposes.get(product->getOperand(weight)).argument)};
  auto attrs = product->getAttrOfType<ArrayAttr>(kShardingAttr);
  if (!attrs)
    return found;
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  Sharding sharding = mesh.resolve(cast<ShardingAttr>(attrs[0]),
                                   getRank(product->getResult(0)));
  found.tensor = sharding.partial;
  // Of the dimensions that the weight lacks, the batch comes first.
  Axes *next = &found.data;
  for (auto [index, axes] :
       llvm::zip(maps.back().getResults(), sharding.dims)) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    bool isFeature = loop && usesLoop(maps[weight], loop.getPosition());
    (isFeature ? &found.tensor : std::exchange(next, &found.context))
        ->append(axes);
  }
  found.tensor = found.tensor.sorted();
  return found;
}

/// Whether `jax.checkpoint` made `op`, as its name stack tells.
static bool isCheckpointed(Operation *op) {
  return op->getLoc()
      ->walk([](Location loc) {
        auto named = dyn_cast<NameLoc>(loc);
        return named && named.getName().getValue().contains(
                            "rematted_computation")
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

void Summarizer::addProduct(Operation *op, double flops) {
  auto product = dyn_cast<GenericOp>(op);
  std::optional<unsigned> weight;
  for (unsigned side : {0, 1})
    if (product && isContraction(product) &&
        purposes.get(op->getOperand(side)).purpose == Purpose::Weights)
      weight = side;
  if (isa<GroupedMatmulOp, RoutedMatmulOp>(op) &&
      purposes.get(op->getOperand(1)).purpose == Purpose::Weights)
    weight = 1;
  auto attention = dyn_cast<AttentionOp>(op);
  if (op->hasAttr(kRecomputedAttr) || isCheckpointed(op)) {
    recomputedFlops += flops;
    recomputesAttention |= bool(attention);
    if (weight)
      recomputedWeights.insert(purposes.get(op->getOperand(*weight)).argument);
    return;
  }
  // Of the five products in attention's gradient, one repeats the scores.
  modelFlops +=
      attention && !attention.getBackward().empty() ? 0.8 * flops : flops;
  if (OriginAttr origin = getOrigin(op->getLoc());
      origin && origin.getPhase() == Phase::Backward)
    return;
  forwardFlops += flops;
  if (isa<RoutedMatmulOp>(op)) {
    ShardingRule rule = getShardingRule(op);
    if (std::optional<Strategy> strategy = readStrategy(op, rule, mesh))
      if (Axes own = strategy->axes[rule.routing->destination];
          own.getSize() > experts.getSize())
        experts = own;
  }
  if (!weight || !product)
    return;
  Parallelism own = classify(product, *weight);
  auto *same =
      llvm::find_if(votes, [&](const auto &vote) { return vote.first == own; });
  (same == votes.end() ? votes.emplace_back(own, 0) : *same).second += flops;
}

void Summarizer::describeParallelism(
    SmallVectorImpl<std::string> &parts) const {
  if (votes.empty())
    return;
  const Parallelism &usual =
      llvm::max_element(votes, llvm::less_second())->first;
  auto add = [&](StringRef name, const Axes &axes) {
    if (!axes.empty())
      parts.push_back(formatv("{0} over {1:N}", name, axes.getSize()));
  };
  Axes replicas = usual.data;
  replicas.append(usual.context);
  auto getShared = [&](const Axes &stored) {
    return replicas.without(replicas.without(stored));
  };
  Axes sharded = getShared(usual.stored), optimizer;
  for (BlockArgument argument : func::FuncOp(function).getArguments())
    if (purposes.get(argument).purpose == Purpose::OptimizerState)
      if (Axes own = getShared(getStoredAxes(argument));
          own.getSize() > optimizer.getSize())
        optimizer = own;
  add("FSDP", sharded);
  add("data parallel", usual.data.without(sharded));
  if (sharded.empty())
    add("optimizer state sharded (ZeRO-1)", optimizer);
  add("context parallel", usual.context);
  add("tensor parallel", usual.tensor);
  add("expert parallel", experts);
  add("replicated", mesh.getAxes()
                        .without(replicas)
                        .without(usual.tensor)
                        .without(experts)
                        .without(getStageAxes(function, mesh)));
}

std::string Summarizer::describeRecomputation() const {
  SmallVector<std::string> kinds;
  if (recomputesAttention)
    kinds.push_back("attention");
  if (recomputedWeights.size() > kMaxNames ||
      (recomputedWeights.empty() && kinds.empty()))
    kinds.push_back("matmuls");
  else if (!recomputedWeights.empty())
    kinds.push_back("the matmuls with " +
                    llvm::join(llvm::map_range(recomputedWeights,
                                               [](Value weight) {
                                                 return spmd::describe(weight);
                                               }),
                               ", "));
  return formatv("{0} recomputed ({1:P0} of the forward pass)",
                 llvm::join(kinds, " and "), recomputedFlops / forwardFlops);
}

std::string Summarizer::describe() const {
  SmallVector<std::string> parts;
  describeParallelism(parts);
  if (getPipelineAttr(function)) {
    PipelineSchedule schedule = PipelineSchedule::of(function);
    std::string chunks =
        schedule.getInterleave() == 1
            ? ""
            : formatv(", {0} chunks each", schedule.getInterleave()).str();
    parts.push_back(formatv("{0:N} pipeline stages ({1}{2})",
                            schedule.getNumStages(), schedule.getName(),
                            chunks));
  }
  if (auto count = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr))
    parts.push_back(formatv("{0:N} micro-batch{1}", count.getInt(),
                            count.getInt() == 1 ? "" : "es"));
  if (recomputedFlops != 0 && forwardFlops != 0)
    parts.push_back(describeRecomputation());
  return llvm::join(parts, ", ");
}

void spmd::recordSummary(func::FuncOp planned, const Mesh &mesh) {
  Summarizer summarizer(planned, mesh);
  walkProgram(planned.front(), [&](Operation *op) {
    auto generic = dyn_cast<GenericOp>(op);
    if (generic ? generic.getNumReductionLoops() == 0
                : !isa<AttentionOp, GroupedMatmulOp, RoutedMatmulOp>(op))
      return;
    double flops = getArithmetic(op).flops;
    for (Operation *outer = op->getParentOp(); outer != planned;
         outer = outer->getParentOp())
      flops *= getMeanTripCount(outer).value_or(1) *
               (isTickLoop(outer) ? getStageAxes(outer, mesh).getSize() : 1);
    if (flops != 0)
      summarizer.addProduct(op, flops);
  });
  Builder b(planned.getContext());
  if (std::string summary = summarizer.describe(); !summary.empty())
    planned->setAttr(kSummaryAttr, b.getStringAttr(summary));
  if (summarizer.modelFlops != 0)
    planned->setAttr(kModelFlopsAttr, b.getF64FloatAttr(summarizer.modelFlops));
}
