//===- Fusion.cpp - Which values are stored -------------------------------===//

#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The most that an element may cost if several kernels compute it, if one
/// kernel computes it many times, and at all.
static constexpr int64_t kMaxSharedCost = 64, kMaxRepeatedCost = 4,
                         kMaxCost = 1000;
static constexpr int64_t kMaxDepth = 64;
static constexpr size_t kMaxLeaves = 24;
/// An index, its bounds check and a load.
static constexpr int64_t kGatherCost = 8;
/// Of a value's own size, what biases and scales beside it come to.
static constexpr double kSmallShare = 0.25;
/// Inlining may keep or reread one tensor of the value's size. For a while, it
/// may keep anything short of two.
static constexpr double kMaxGrowth = 1 + kSmallShare,
                        kMaxBriefGrowth = 2 - kSmallShare;
/// To rematerialize an activation, rereading three tensors is worth the memory.
static constexpr double kMaxRereading = 3 + kSmallShare;

static int64_t getNumElements(Value value) {
  return llvm::product_of(getShape(value));
}

/// Whether the owner of `use` would compute each element several times.
static bool isRepeated(OpOperand &use) {
  Operation *user = use.getOwner();
  for (Operation *parent = user->getParentOp();
       parent != use.get().getParentRegion()->getParentOp();
       parent = parent->getParentOp())
    if (isa<LoopLikeOpInterface>(parent))
      return true;
  int64_t points = 0;
  if (auto generic = dyn_cast<GenericOp>(user);
      generic && !isContraction(generic) && !generic.isDpsInit(&use))
    points = llvm::product_of(getLoopSizes(generic));
  else if (isa<GatherOp>(user))
    points = getNumElements(user->getResult(0));
  return points > getNumElements(use.get());
}

Fusion::Tree Fusion::getTree(Operation *op) const {
  Tree tree;
  if (isa<GenericOp>(op))
    tree.cost = countInstructions(op->getRegion(0));
  else if (isa<GatherOp>(op))
    tree.cost = kGatherCost;
  int64_t elements = getNumElements(op->getResult(0));
  auto addLeaf = [&](Value leaf, int64_t bytes) {
    bytes =
        std::min(bytes, elements * getByteWidth(getElementTypeOrSelf(leaf)));
    if (!llvm::is_contained(llvm::make_first_range(tree.leaves), leaf))
      tree.leaves.push_back({leaf, bytes});
  };
  for (Value operand : op->getOperands()) {
    auto found = inlined.find(operand);
    if (found == inlined.end()) {
      addLeaf(operand, getNumBytes(operand.getType()));
      continue;
    }
    tree.cost += found->second.cost;
    tree.depth = std::max(tree.depth, found->second.depth + 1);
    for (auto [leaf, bytes] : found->second.leaves)
      addLeaf(leaf, bytes);
  }
  return tree;
}

bool Fusion::isInterrupted(Value value, int64_t last) const {
  int64_t end = std::min(last, getPosition(value.getDefiningOp()) +
                                   getNearOps(positions.size()));
  for (Operation *op = value.getDefiningOp(); op && getPosition(op) < end;
       op = op->getNextNode())
    for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
      if (!isInlinable(op) && !isa<tensor::CollapseShapeOp>(op) &&
          2 * getNumBytes(result.getType()) > getNumBytes(value.getType()))
        return true;
  return false;
}

bool Fusion::shouldInline(Value value, const Tree &tree) const {
  if (tree.leaves.empty() && tree.cost == 0)
    return true;
  if (tree.cost > kMaxCost || tree.depth > kMaxDepth ||
      tree.leaves.size() > kMaxLeaves)
    return false;
  bool isShared = false;
  for (OpOperand &use : value.getUses()) {
    // What is returned is written at once, so that its inputs can go.
    if (use.getOwner()->hasTrait<OpTrait::IsTerminator>() ||
        (tree.cost > kMaxRepeatedCost && isRepeated(use)))
      return false;
    isShared |= use.getOwner() != *value.user_begin();
  }

  // `kept` would stay in memory for long only for the sake of this value, and
  // `dying` for at least a while.
  int64_t last = lastUses.lookup(value), read = 0, kept = 0, dying = 0;
  int64_t position = positions.lookup(value.getDefiningOp());
  int64_t near = getNearOps(positions.size());
  bool isFar = last - position > near;
  for (auto [leaf, bytes] : tree.leaves) {
    read += bytes;
    auto argument = dyn_cast<BlockArgument>(leaf);
    auto function =
        argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
                 : nullptr;
    bool isPermanent =
        function && !getAliasedResult(function, argument.getArgNumber());
    if (isFar && !isPermanent && lastUses.lookup(leaf) + near < last)
      kept += getNumBytes(leaf.getType());
    if (!argument && lastUses.lookup(leaf) <= position)
      dying += getNumBytes(leaf.getType());
  }
  double own = getNumBytes(value.getType());
  if (kept > kMaxGrowth * own ||
      (dying > kMaxBriefGrowth * own && isInterrupted(value, last)))
    return false;
  bool savesMemory = isFar && kept < kSmallShare * own;
  return !isShared ||
         (tree.cost <= kMaxSharedCost &&
          read <= (savesMemory ? kMaxRereading : kMaxGrowth) * own);
}

bool Fusion::isSparseProduct(GenericOp op) const {
  AffineMap result = op.getIndexingMapsArray().back();
  return llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
    auto gather = input->get().getDefiningOp<GatherOp>();
    AffineMap map = op.getMatchingIndexingMap(input);
    if (!gather || !isInlined(gather) || !map.isPermutation())
      return false;
    // Its reduced loops pick the rows, and do not run along them.
    AffineMap table = getLookupMaps(gather).front().replaceDimsAndSymbols(
        map.getResults(), {}, map.getNumDims(), gather.getIndices().size());
    return op.getNumReductionLoops() != 0 &&
           llvm::all_of(llvm::seq(map.getNumDims()), [&](unsigned loop) {
             return result.isFunctionOfDim(loop) ||
                    !table.isFunctionOfDim(loop);
           });
  });
}

Fusion::Fusion(Block &body) {
  walkProgram(body, [&](Operation *op) {
    positions.try_emplace(op, positions.size());
    for (Value operand : op->getOperands())
      lastUses[operand] = positions.size() - 1;
  });
  walkProgram(body, [&](Operation *op) {
    if (!isInlinable(op))
      return;
    Value value = op->getResult(0);
    Tree tree = getTree(op);
    if (!shouldInline(value, tree))
      return;
    if (!tree.leaves.empty()) {
      int64_t last = lastUses.lookup(value);
      for (auto [leaf, bytes] : tree.leaves)
        lastUses[leaf] = std::max(lastUses[leaf], last);
    }
    inlined[value] = std::move(tree);
  });
}
