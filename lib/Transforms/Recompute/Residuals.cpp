//===- Residuals.cpp - Choose which residuals to keep ---------------------===//

#include "Residuals.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Solver/Solver.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"

using namespace mlir;
using namespace mlir::spmd;

/// A kept value is written and read once. Counting that twice gives the memory
/// a worth too, so that a tie goes to computing it again.
static constexpr double kPassesToKeep = 4;
/// An op that is fused into its user adds a small part of a pass over memory.
static constexpr double kPassesIfFused = 0.25;
/// At this many times its price, memory is worth more than any matmul.
static constexpr double kScarceMemory = 1e5;

namespace {
enum Choice { Dropped, Kept, Recomputed, NumChoices };

/// A value, and the seconds of its choices. One that is not allowed takes
/// forever.
struct Candidate {
  Value value;
  int64_t bytes = 0;
  double keeping = INFINITY, recomputing = INFINITY;
};
} // namespace

static Candidate price(Value value, const Residuals &residuals,
                       const Cluster &cluster, RecomputeOptions options) {
  Candidate candidate{value};
  Type type = Float32Type::get(value.getContext());
  if (isTensor(value)) {
    candidate.bytes = getNumBytes(value.getType());
    candidate.keeping =
        cluster.getComputeSeconds(0, type, kPassesToKeep * candidate.bytes);
  }
  Operation *op = value.getDefiningOp();
  if (!op || isControlFlow(op) || hasForeignEffects(op) ||
      residuals.checkpoints.contains(value))
    return candidate;
  // With other rounding, a router could choose other experts the second time.
  if (llvm::any_of(value.getUsers(), [&](Operation *user) {
        return isa<RoutedMatmulOp>(user) && user->getOperands().back() == value;
      }))
    return candidate;
  double read = 0;
  for (OpOperand &operand : op->getOpOperands())
    if (isTensor(operand.get()) && isRead(operand) &&
        !getSplatValue(operand.get()))
      read += getNumBytes(operand.get().getType());
  auto [flops, instructions] = getArithmetic(op);
  if (flops != 0 && !options.allowsMatmuls && candidate.bytes <= read)
    return candidate;
  double bytes = sharesMemory(op) || getStorage(op) == Storage::View ? 0
                 : isInlinable(op) ? kPassesIfFused * candidate.bytes
                                   : read + candidate.bytes;
  candidate.recomputing = cluster.getComputeSeconds(
      {flops, flops != 0 ? getElementTypeOrSelf(op->getOperand(0)) : type,
       bytes, instructions});
  return candidate;
}

/// Gives the nodes of `problem` their costs, with memory at `price` times its
/// usual one, and solves it.
static solver::Solution solve(solver::Problem &problem,
                              ArrayRef<Candidate> candidates,
                              size_t numResiduals, double price) {
  double total = 0;
  for (const Candidate &candidate : candidates)
    for (double seconds : {price * candidate.keeping, candidate.recomputing})
      total += std::isfinite(seconds) ? seconds : 0;
  // Costs are integers, so the times are scaled to a sum that resolves them
  // all.
  constexpr double kTotalCost = 1e15;
  auto toCost = [&](double seconds) {
    return std::isfinite(seconds)
               ? 1 + std::llround(total > 0 ? seconds / total * kTotalCost : 0)
               : solver::kForbidden;
  };
  problem.nodes.clear();
  for (auto [i, candidate] : llvm::enumerate(candidates))
    problem.nodes.push_back(
        {{i < numResiduals ? solver::kForbidden : 0,
          toCost(price * candidate.keeping), toCost(candidate.recomputing)},
         {0, candidate.bytes, 0},
         /*begin=*/0,
         /*end=*/1});
  return solver::solve(problem, {});
}

Rematerialization::Rematerialization(const Residuals &residuals,
                                     const Cluster &cluster,
                                     RecomputeOptions options) {
  // What is computed again needs its inputs.
  solver::Problem problem;
  problem.matrices.emplace_back(NumChoices *
                                NumChoices)[Recomputed * NumChoices + Dropped] =
      solver::kForbidden;
  SmallVector<Candidate> candidates;
  DenseMap<Value, unsigned> numbers;
  auto getNumber = [&](Value value) {
    auto [known, isNew] = numbers.try_emplace(value, candidates.size());
    if (isNew)
      candidates.push_back(price(value, residuals, cluster, options));
    return known->second;
  };
  for (Value value : residuals.values)
    getNumber(value);
  for (unsigned i = 0; i < candidates.size(); ++i)
    if (std::isfinite(candidates[i].recomputing))
      for (Value input : getInputs(candidates[i].value.getDefiningOp()))
        if (!residuals.isAvailable(input))
          problem.edges.push_back({i, getNumber(input), /*matrix=*/0});

  size_t numResiduals = residuals.values.size();
  solver::Solution solution = solve(problem, candidates, numResiduals, 1);
  if (options.keptShare < 1) {
    solver::Solution least =
        solve(problem, candidates, numResiduals, kScarceMemory);
    problem.usageLimit =
        least.peakUsage +
        options.keptShare * (solution.peakUsage - least.peakUsage);
    solution = options.keptShare > 0
                   ? solve(problem, candidates, numResiduals, 1)
                   : least;
    if (!solution.fits)
      solution = least;
  }
  if (!solution.fits) {
    kept = residuals.values;
    return;
  }

  llvm::SetVector<Value> needed = residuals.values;
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (solution.choices[numbers.at(value)] != Recomputed) {
      kept.insert(value);
      continue;
    }
    recomputed.insert(value);
    for (Value input : getInputs(value.getDefiningOp()))
      if (!residuals.isAvailable(input))
        needed.insert(input);
  }
  for (Operation &op : *Value(residuals.values.front()).getParentBlock())
    positions.try_emplace(&op, positions.size());
}

Value Rematerialization::provide(
    Value value, Operation *user,
    function_ref<Value(Value, ImplicitLocOpBuilder &)> load) {
  ImplicitLocOpBuilder b(user->getLoc(), user);
  llvm::SetVector<Operation *> missing;
  auto require = [&](Value input) {
    if (provided.contains(input))
      return;
    if (recomputed.contains(input))
      missing.insert(input.getDefiningOp());
    else if (kept.contains(input))
      provided.map(input, load(input, b));
  };
  require(value);
  for (size_t i = 0; i < missing.size(); ++i)
    llvm::for_each(getInputs(missing[i]), require);
  auto ops = missing.takeVector();
  llvm::sort(ops, [&](Operation *x, Operation *y) {
    return positions.at(x) < positions.at(y);
  });
  for (Operation *op : ops) {
    Operation *copy = b.clone(*op, provided);
    // Ops with one id would be merged again.
    copy->removeDiscardableAttr(kIdAttr);
    if (getArithmetic(copy).flops != 0)
      copy->setDiscardableAttr(kRecomputedAttr, b.getUnitAttr());
    if (OriginAttr origin = getOrigin(op->getLoc()))
      copy->setLoc(withOrigin(
          op->getLoc(),
          OriginAttr::get(b.getContext(), Phase::Backward, origin.getAction(),
                          origin.getName(), origin.getSource())));
  }
  return provided.lookup(value);
}

bool spmd::recomputeActivations(func::FuncOp function, const Cluster &cluster,
                                RecomputeOptions options) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    if (!isControlFlow(op))
      return;
    for (Region &region : op->getRegions())
      for (Block &block : region)
        changed |= recomputeUnrolled(block, cluster, options);
    changed |= recomputeStacked(op, cluster, options);
  });
  changed |= recomputeUnrolled(function.front(), cluster, options);
  if (changed)
    eraseDeadOps(function.front());
  return changed;
}
