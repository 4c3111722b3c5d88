//===- Unflatten.cpp - Keep merged dimensions apart -----------------------===//
//
// In `x.reshape(-1, d) @ w`, a split of the sequence is no split of the merged
// rows, since a device's rows are not one run. So the merged dimension is
// followed through the rules of the ops that use it, and they all get its parts
// as dimensions of their own. That is done if less is reshaped afterwards.
//
//===----------------------------------------------------------------------===//

#include "../Dimensions.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/MapVector.h"

#include <deque>

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A merged dimension, in all the values that the rules carry it to.
struct Merged {
  llvm::MapVector<Value, unsigned> dims;
  /// The factor that it is in each op but the reshapes.
  llvm::MapVector<Operation *, unsigned> factors;
  llvm::SetVector<const Carried *> carried;
  /// Those that touch one of the values.
  llvm::SetVector<Operation *> reshapes;
  /// By a generated value and its dimension, the copy that has it split.
  DenseMap<std::pair<Value, unsigned>, Value> regenerated;
  /// The sizes that it was merged from.
  Shape sizes;
  /// The bytes of the reshapes that would go, less those that would come.
  double gain = 0;
  bool isBlocked = false;
};

class Unflattener {
public:
  explicit Unflattener(func::FuncOp function);
  bool run();

private:
  void reach(Merged &merged, Value value, unsigned dim);
  /// Follows the dimension into `op`, which has it in tensor number `side` of
  /// its operands and results.
  void follow(Merged &merged, Operation *op, unsigned side, Value value);
  void followCarried(Merged &merged, const Carried &each, unsigned dim);
  Merged collect(Value seed, unsigned dim, Shape sizes);
  /// If `value` is generated, makes it again with `factor` of `tensor` split.
  /// Behind a reshape, a causal mask would pass for any tensor.
  Value regenerate(Merged &merged, Value value, const TensorRule &tensor,
                   unsigned factor);
  void split(Merged &merged);
  void foldReshapes(llvm::SetVector<Operation *> reshapes);
  void addSeeds(Value value);

  func::FuncOp function;
  GeneratedValues generated;
  std::deque<Carried> carried;
  DenseMap<Value, const Carried *> targets;
  DenseMap<OpOperand *, const Carried *> sources;
  /// The collapses to try.
  llvm::SetVector<Operation *> seeds;
  /// Folded reshapes. Were they erased, a new op could get the address of one,
  /// and with it what the tables here say of that.
  Block removed;
  /// For each value, a bit for each dimension that is to stay merged.
  DenseMap<Value, uint32_t> rejected;
};
} // namespace

Unflattener::Unflattener(func::FuncOp function)
    : function(function), generated(function.front()) {
  walkProgram(function.front(), [&](Operation *op) {
    if (isa<tensor::CollapseShapeOp>(op))
      seeds.insert(op);
    if (!isControlFlow(op))
      return;
    for (Carried &each : getCarried(op)) {
      const Carried &stored = carried.emplace_back(std::move(each));
      for (Value target : stored.targets)
        targets[target] = &stored;
      for (OpOperand *source : stored.sources)
        sources[source] = &stored;
    }
  });
}

void Unflattener::reach(Merged &merged, Value value, unsigned dim) {
  // Unrelated ops share a generated value, and a reshape of it is free.
  if (generated.contains(value) || isUndefined(value) || getSplatValue(value))
    return;
  merged.isBlocked |=
      merged.dims.try_emplace(value, dim).first->second != dim ||
      (rejected.lookup(value) >> dim & 1) ||
      getRank(value) + std::ssize(merged.sizes) > kMaxRank;
}

void Unflattener::followCarried(Merged &merged, const Carried &each,
                                unsigned dim) {
  if (!merged.carried.insert(&each))
    return;
  for (Value target : each.targets)
    reach(merged, target, dim);
  for (OpOperand *source : each.sources)
    reach(merged, source->get(), dim);
}

void Unflattener::follow(Merged &merged, Operation *op, unsigned side,
                         Value value) {
  ShardingRule rule = getShardingRule(op);
  auto tensors = llvm::to_vector(llvm::make_pointer_range(
      llvm::concat<TensorRule>(rule.operands, rule.results)));
  SmallVector<Value> values(op->getOperands());
  llvm::append_range(values, op->getResults());
  unsigned dim = merged.dims.lookup(value);
  ArrayRef<unsigned> own = tensors[side]->dims[dim].factors;
  double bytes = getNumBytes(value.getType());
  std::optional<unsigned> factor;
  if (isReshape(op)) {
    merged.reshapes.insert(op);
    if (own.size() == 1) {
      factor = own[0];
    } else {
      // The reshape goes if it cuts the dimension wherever the sizes do.
      Shape cuts = computeStrides(llvm::map_to_vector(
          own, [&](unsigned i) { return rule.factors[i].size; }));
      bool goes = llvm::all_of(computeStrides(merged.sizes), [&](int64_t cut) {
        return llvm::is_contained(cuts, cut);
      });
      merged.gain += goes ? bytes : -bytes;
    }
  } else if ((factor = getSplittableFactor(op, rule, *tensors[side], dim))) {
    merged.isBlocked |=
        merged.factors.try_emplace(op, *factor).first->second != *factor;
  } else {
    merged.gain -= bytes;
  }
  for (auto [tensor, other] : llvm::zip(tensors, values)) {
    for (auto [position, described] : llvm::enumerate(tensor->dims)) {
      if (!factor || !llvm::is_contained(described.factors, *factor))
        continue;
      // A reshape that merges it further, or makes it, stays.
      if (described.factors.size() == 1)
        reach(merged, other, position);
      else
        merged.gain -= other == op->getOperand(0) ? bytes : 0;
    }
  }
}

/// Whether a few elementwise ops lead from `product` to a sum of exponentials.
static bool feedsSoftmax(Operation *product) {
  constexpr size_t kMostOps = 32;
  llvm::SetVector<Operation *> reached;
  reached.insert(product);
  DenseSet<Operation *> exponentials;
  for (size_t i = 0; i < std::min(reached.size(), kMostOps); ++i) {
    bool isExponential = exponentials.contains(reached[i]);
    for (Operation *user : reached[i]->getUsers()) {
      auto generic = dyn_cast<linalg::GenericOp>(user);
      if (generic && generic.getNumReductionLoops() != 0) {
        if (isExponential && !isContraction(generic))
          return true;
      } else if (generic || isReshape(user) || isa<ConstraintOp>(user)) {
        reached.insert(user);
        if (isExponential ||
            (generic && !generic.getBody()->getOps<math::ExpOp>().empty()))
          exponentials.insert(user);
      }
    }
  }
  return false;
}

/// Whether `loop` of `op` runs along the queries, the keys or the depth of
/// attention, which is fused only if each is one loop. Rotary embeddings merge
/// the depth from pairs, and images merge their tokens from rows.
static bool isInsideAttention(Operation *op, unsigned loop) {
  auto product = dyn_cast<linalg::GenericOp>(op);
  if (!product || !isContraction(product))
    return false;
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  auto isBatch = [&](unsigned each) {
    return llvm::all_of(maps,
                        [&](AffineMap map) { return usesLoop(map, each); });
  };
  // The logits of a loss have no batch loop, and their tokens may be split.
  return !isBatch(loop) &&
         (!usesLoop(maps.back(), loop) ||
          llvm::any_of(llvm::seq(product.getNumLoops()), isBatch)) &&
         feedsSoftmax(op);
}

Merged Unflattener::collect(Value seed, unsigned dim, Shape sizes) {
  Merged merged;
  merged.sizes = std::move(sizes);
  reach(merged, seed, dim);
  for (size_t i = 0; i < merged.dims.size() && !merged.isBlocked; ++i) {
    auto [value, position] = merged.dims.begin()[i];
    if (const Carried *each = targets.lookup(value)) {
      followCarried(merged, *each, position);
    } else if (auto result = dyn_cast<OpResult>(value)) {
      follow(merged, result.getOwner(),
             result.getOwner()->getNumOperands() + result.getResultNumber(),
             value);
    } else {
      // A weight has the dimension, as it has merged heads, so it is a feature.
      merged.isBlocked |=
          getRank(value) > 1 && isa<FloatType>(getElementTypeOrSelf(value));
      merged.gain -= getNumBytes(value.getType());
    }
    for (OpOperand &use : value.getUses()) {
      if (const Carried *each = sources.lookup(&use))
        followCarried(merged, *each, position);
      else
        follow(merged, use.getOwner(), use.getOperandNumber(), value);
    }
  }
  return merged;
}

void Unflattener::addSeeds(Value value) {
  for (Operation *op; isReshape(op = value.getDefiningOp());
       value = op->getOperand(0))
    if (isa<tensor::CollapseShapeOp>(op))
      seeds.insert(op);
}

void Unflattener::foldReshapes(llvm::SetVector<Operation *> reshapes) {
  for (size_t i = 0; i < reshapes.size(); ++i)
    reshapes.insert_range(
        llvm::make_filter_range(reshapes[i]->getUsers(), isReshape));
  for (Operation *op : reshapes) {
    auto isOutside = [](OpOperand &use) { return !isReshape(use.getOwner()); };
    if (llvm::none_of(op->getUses(), isOutside))
      continue;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value direct =
        rebuildReshape(b, op->getOperand(0), getShape(op->getResult(0)));
    op->getResult(0).replaceUsesWithIf(direct, isOutside);
    addSeeds(direct);
  }
  for (Operation *op : reshapes) {
    op->dropAllReferences();
    op->moveBefore(&removed, removed.end());
  }
}

Value Unflattener::regenerate(Merged &merged, Value value,
                              const TensorRule &tensor, unsigned factor) {
  auto op = value.getDefiningOp<linalg::GenericOp>();
  if (!op || !generated.contains(value) || op.hasIndexSemantics())
    return value;
  unsigned dim =
      llvm::find_if(tensor.dims,
                    [&](const DimRule &each) {
                      return llvm::is_contained(each.factors, factor);
                    }) -
      tensor.dims.begin();
  if (Value known = merged.regenerated.lookup({value, dim}))
    return known;
  ShardingRule rule = getShardingRule(op);
  std::optional<unsigned> own =
      getSplittableFactor(op, rule, rule.results[0], dim);
  if (!own || getRank(value) + std::ssize(merged.sizes) > kMaxRank)
    return value;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, input] : llvm::zip(operands, rule.operands))
    if (input.hasFactor(*own))
      operand = rebuildReshape(b, regenerate(merged, operand, input, *own),
                               getSplitShape(input, *own, merged.sizes));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->removeDiscardableAttr(kIdAttr);
  splitFactor(copy, rule, *own, merged.sizes);
  return merged.regenerated[{value, dim}] = copy->getResult(0);
}

void Unflattener::split(Merged &merged) {
  // Everything first gets a reshape on each side, and those then cancel.
  auto record = [&](Value value, Value original) {
    for (; value != original && isReshape(value.getDefiningOp());
         value = value.getDefiningOp()->getOperand(0))
      merged.reshapes.insert(value.getDefiningOp());
  };
  auto reshapeOperand = [&](OpOperand &use, ArrayRef<int64_t> shape) {
    ImplicitLocOpBuilder b(use.getOwner()->getLoc(), use.getOwner());
    Value given = use.get();
    use.set(isUndefined(given) ? rebuildReshape(b, given, shape)
                               : buildReshape(b, given, shape));
    record(use.get(), given);
  };
  auto restore = [&](Value value, ArrayRef<int64_t> shape) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    Value flat = buildReshape(b, value, shape);
    for (OpOperand *use : uses)
      use->set(flat);
    record(flat, value);
    rejected.erase(value);
  };
  for (auto [op, factor] : merged.factors) {
    ShardingRule rule = getShardingRule(op);
    for (auto [use, tensor] : llvm::zip(op->getOpOperands(), rule.operands))
      if (tensor.hasFactor(factor)) {
        use.set(regenerate(merged, use.get(), tensor, factor));
        reshapeOperand(use, getSplitShape(tensor, factor, merged.sizes));
      }
    splitFactor(op, rule, factor, merged.sizes);
    for (auto [result, tensor] : llvm::zip(op->getResults(), rule.results))
      if (tensor.hasFactor(factor))
        restore(result, tensor.type.getShape());
  }
  for (const Carried *each : merged.carried) {
    auto type = cast<RankedTensorType>(each->targets.front().getType());
    Shape shape(type.getShape());
    shape.insert(
        shape.erase(shape.begin() + merged.dims.lookup(each->targets.front())),
        merged.sizes.begin(), merged.sizes.end());
    for (OpOperand *source : each->sources)
      reshapeOperand(*source, shape);
    for (Value target : each->targets) {
      target.setType(type.clone(shape));
      restore(target, type.getShape());
    }
  }
  foldReshapes(std::move(merged.reshapes));
}

bool Unflattener::run() {
  bool changed = false;
  for (size_t i = 0; i < seeds.size(); ++i) {
    auto collapse = cast<tensor::CollapseShapeOp>(seeds[i]);
    if (collapse->getBlock() == &removed)
      continue;
    for (auto [dim, group] :
         llvm::enumerate(collapse.getReassociationIndices())) {
      auto sizes = llvm::filter_to_vector(
          getShape(collapse.getSrc()).slice(group.front(), group.size()),
          [](int64_t size) { return size != 1; });
      if (sizes.size() < 2 || llvm::is_contained(sizes, 0))
        continue;
      Merged merged = collect(collapse, dim, Shape(sizes));
      if (!merged.isBlocked && merged.gain > 0 &&
          llvm::none_of(merged.factors, [](const auto &use) {
            return isInsideAttention(use.first, use.second);
          })) {
        // This removes the collapse. One that takes its place is tried in turn.
        split(merged);
        changed = true;
        break;
      }
      for (auto [value, position] : merged.dims)
        rejected[value] |= 1u << position;
    }
  }
  return changed;
}

bool spmd::unflatten(func::FuncOp function) {
  return Unflattener(function).run();
}
