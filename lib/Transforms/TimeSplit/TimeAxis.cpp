//===- TimeAxis.cpp - Propagate a split in time ---------------------------===//

#include "TimeAxis.h"
#include "Spmd/Utils/Foreign.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::spmd;

static bool canSplitInTime(Operation *op, const ShardingRule &rule,
                           unsigned number) {
  const Factor &factor = rule.factors[number];
  // Sizes and slots count on all the rows and groups being there.
  if (factor.isOrdered && isa<GroupedMatmulOp, RoutedMatmulOp>(op))
    return false;
  // An index may pick a row of any iteration.
  if (auto lookup = dyn_cast<LookupOpInterface>(op);
      lookup && number >= getRank(lookup.getRows().front()))
    return false;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results))
    for (const DimRule &dim : tensor.dims)
      if (dim.kind != DimRule::Plain && llvm::is_contained(dim.factors, number))
        return false;
  // Only a result that has the factor can tell which indices went together.
  bool isSummedAway =
      factor.kind == Factor::Reduced &&
      llvm::none_of(rule.results, [&](const TensorRule &result) {
        return result.hasFactor(number);
      });
  bool isSplittable =
      factor.kind == Factor::Reduced || factor.kind == Factor::Parallel;
  return (!isForeign(op) || (isa<OpaqueOp>(op) && !hasForeignEffects(op))) &&
         (isSummedAway || (isSplittable && !factor.isOrdered));
}

std::optional<TimeDigit> spmd::getFactorDigit(Operation *op,
                                              const ShardingRule &rule,
                                              const TensorRule &tensor,
                                              TimeDigit dim, int64_t count) {
  int64_t stride = dim.stride;
  for (unsigned factor : llvm::reverse(tensor.dims[dim.position].factors)) {
    int64_t size = rule.factors[factor].size;
    if (size % (stride * count) == 0)
      return canSplitInTime(op, rule, factor)
                 ? std::optional(TimeDigit{factor, stride})
                 : std::nullopt;
    if (stride % size != 0)
      break;
    stride /= size;
  }
  return std::nullopt;
}

std::optional<TimeDigit> spmd::getDimDigit(const ShardingRule &rule,
                                           const TensorRule &tensor,
                                           TimeDigit factor) {
  for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
    int64_t stride = factor.stride;
    for (unsigned minor : llvm::reverse(dim.factors)) {
      if (minor == factor.position)
        return TimeDigit{unsigned(position), stride};
      stride *= rule.factors[minor].size;
    }
  }
  return std::nullopt;
}

TimeScope::TimeScope(ArrayRef<Operation *> units,
                     const GeneratedValues &generated)
    : units(units), generated(generated) {
  for (auto [number, unit] : llvm::enumerate(units))
    work.push_back(add(unit, number));
}

double TimeScope::add(Operation *op, unsigned unit) {
  unitNumbers[op] = unit;
  if (!isControlFlow(op)) {
    Arithmetic own = getArithmetic(op);
    return own.flops + own.instructions;
  }
  for (Carried &each : getCarried(op)) {
    const Carried &stored = carried.emplace_back(std::move(each));
    for (Value target : stored.targets)
      carriedTargets[target] = &stored;
    for (OpOperand *source : stored.sources)
      carriedSources[source] = &stored;
  }
  double inner = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner += add(&nested, unit);
  return inner * getTripCount(op).value_or(1);
}

std::optional<unsigned> TimeScope::findUnit(Operation *op) const {
  auto found = unitNumbers.find(op);
  return found == unitNumbers.end() ? std::nullopt
                                    : std::optional(found->second);
}

const ShardingRule &TimeScope::getRule(Operation *op) {
  auto [entry, isNew] = rules.try_emplace(op);
  if (isNew)
    entry->second = getShardingRule(op);
  return entry->second;
}

void TimeAxis::reach(Value value, TimeDigit digit) {
  // Unrelated ops share a generated value, and each makes its own part of it.
  if (!scope.generated.contains(value) &&
      reached.insert({value, digit.position}).second)
    queue.push_back({value, digit});
}

void TimeAxis::splitOp(Operation *op, const TensorRule &tensor,
                       TimeDigit digit) {
  const ShardingRule &rule = scope.getRule(op);
  std::optional<TimeDigit> factor =
      getFactorDigit(op, rule, tensor, digit, count);
  if (!factor || !factors.try_emplace(op, *factor).second)
    return;
  splitUnits.insert(*scope.findUnit(op));
  for (auto [operand, described] :
       llvm::zip(op->getOpOperands(), rule.operands))
    if (std::optional<TimeDigit> dim = getDimDigit(rule, described, *factor))
      reach(operand.get(), wanted[&operand] = *dim);
  for (auto [result, described] : llvm::zip(op->getResults(), rule.results)) {
    if (std::optional<TimeDigit> dim = getDimDigit(rule, described, *factor))
      reach(result, made[result] = *dim);
    else
      partial[result] = rule.combiner;
  }
}

void TimeAxis::splitCarried(const Carried &carried, TimeDigit digit) {
  if (made.contains(carried.targets.front()))
    return;
  splitUnits.insert(*scope.findUnit(carried.sources.front()->getOwner()));
  for (Value target : carried.targets)
    reach(target, made[target] = digit);
  for (OpOperand *source : carried.sources)
    reach(source->get(), wanted[source] = digit);
}

void TimeAxis::spreadPartials(Operation *unit) {
  SmallVector<Value> worklist;
  unit->walk([&](Operation *op) {
    llvm::copy_if(op->getResults(), std::back_inserter(worklist),
                  [&](Value result) { return isPartial(result); });
  });
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      if (!unit->isAncestor(use.getOwner()))
        continue;
      const Carried *carried = scope.carriedSources.lookup(&use);
      for (Value next : carried ? ValueRange(carried->targets)
                                : use.getOwner()->getResults())
        if (partial.try_emplace(next, getCombiner(value)).second)
          worklist.push_back(next);
    }
  }
}

static bool isExtreme(Combiner combiner) {
  return combiner == Combiner::Max || combiner == Combiner::Min;
}

/// Terms may be moved about, and combined with anything in the same way, since
/// it does no harm to take a value twice.
bool TimeAxis::keepsExtremes(Operation *op, ArrayRef<unsigned> terms,
                             Combiner combiner) {
  if (std::optional<TimeDigit> factor = getFactor(op))
    return scope.getRule(op).factors[factor->position].kind ==
               Factor::Reduced &&
           llvm::all_of(terms, [&](unsigned i) {
             return scope.getRule(op).operands[i].isAccumulator;
           });
  if (auto write = dyn_cast<ScatterOp>(op))
    return isOverwrite(write) &&
           llvm::none_of(write.getIndices(),
                         [&](Value index) { return isPartial(index); });
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || isRearrangement(generic))
    return generic || isReshape(op);
  Block &body = *generic.getBody();
  return op->getNumResults() == 1 && generic.getNumReductionLoops() == 0 &&
         llvm::all_of(terms, [&](unsigned i) {
           return matchCombiner(body.back().getOperand(0),
                                body.getArgument(i)) == combiner;
         });
}

bool TimeAxis::canRunInParts(Operation *op) {
  // What comes from outside the unit can be gathered first.
  auto isInside = [&](Value value) {
    Operation *maker = value.getDefiningOp();
    return scope.findUnit(maker ? maker
                                : value.getParentBlock()->getParentOp()) ==
           scope.findUnit(op);
  };
  auto isTerm = [&](Value value) {
    return isInside(value) && isPartial(value);
  };
  auto addsNothingTwice = [&](Value value) {
    return isTerm(value) || isZeroSplat(value);
  };
  SmallVector<unsigned> terms;
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (isInside(value) && getMade(value) &&
        getMade(value) != getWanted(operand))
      return false;
    if (const Carried *carried = scope.carriedSources.lookup(&operand)) {
      Value target = carried->targets.front();
      if (isPartial(target) &&
          (getMade(target) ||
           (isTerm(value)
                ? getCombiner(value) != getCombiner(target)
                : !isExtreme(getCombiner(target)) && !isZeroSplat(value))))
        return false;
    } else if (isTerm(value)) {
      terms.push_back(operand.getOperandNumber());
    }
  }
  if (isControlFlow(op) || op->hasTrait<OpTrait::IsTerminator>() ||
      (terms.empty() && llvm::none_of(op->getResults(), isTerm)))
    return terms.empty();

  // All the terms that meet in an op must be of one kind.
  SmallVector<Combiner> kinds;
  for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                         ValueRange(op->getResults())))
    if (isTerm(value))
      kinds.push_back(getCombiner(value));
  if (!llvm::all_equal(kinds) || kinds.front() == Combiner::Product)
    return false;
  if (isExtreme(kinds.front()))
    return keepsExtremes(op, terms, kinds.front());

  const ShardingRule &rule = scope.getRule(op);
  auto isLinearIn = [&](ArrayRef<unsigned> set) {
    return llvm::set_is_subset(
               terms, llvm::SmallDenseSet<unsigned>(set.begin(), set.end())) &&
           llvm::all_of(set, [&](unsigned i) {
             return addsNothingTwice(op->getOperand(i));
           });
  };
  if (!getFactor(op))
    return llvm::any_of(rule.linearSets, isLinearIn);
  // An op that is split itself can only add its own term to earlier ones.
  return rule.factors[getFactor(op)->position].kind == Factor::Reduced &&
         isLinearIn(llvm::filter_to_vector(
             llvm::seq(op->getNumOperands()),
             [&](unsigned i) { return rule.operands[i].isAccumulator; }));
}

TimeAxis::TimeAxis(TimeScope &scope, Value seed, unsigned dim, int64_t count)
    : scope(scope), count(count) {
  auto hasRule = [&](Operation *op) {
    return scope.findUnit(op) && !isControlFlow(op) &&
           !op->hasTrait<OpTrait::IsTerminator>();
  };
  for (reach(seed, {dim}); !queue.empty(); queue.pop_front()) {
    auto [value, digit] = queue.front();
    if (const Carried *carried = scope.carriedTargets.lookup(value))
      splitCarried(*carried, digit);
    else if (Operation *op = value.getDefiningOp(); hasRule(op))
      splitOp(
          op,
          scope.getRule(op).results[cast<OpResult>(value).getResultNumber()],
          digit);
    for (OpOperand &use : value.getUses()) {
      if (const Carried *carried = scope.carriedSources.lookup(&use))
        splitCarried(*carried, digit);
      else if (Operation *op = use.getOwner(); hasRule(op))
        splitOp(op, scope.getRule(op).operands[use.getOperandNumber()], digit);
    }
  }
  for (unsigned number : splitUnits) {
    Operation *unit = scope.units[number];
    if (!isControlFlow(unit))
      continue;
    spreadPartials(unit);
    unit->walk([&](Operation *op) {
      if (scope.findUnit(op) && !canRunInParts(op))
        obstacles.try_emplace(number, op);
    });
  }
}

double TimeAxis::getReachedWork() const {
  return llvm::sum_of(llvm::map_range(
      splitUnits, [&](unsigned unit) { return scope.work[unit]; }));
}
