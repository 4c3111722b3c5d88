//===- Inlining.cpp - Which values are not worth storing ------------------===//
//
// A value with one use is inlined. So is one with several, if it is cheap and
// reads little more than its own size. That rematerializes the activations that
// a backward pass needs.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The most that an element may cost if several kernels compute it, if one
/// kernel computes it many times, and at all.
static constexpr int64_t kMaxSharedCost = 64, kMaxRepeatedCost = 4,
                         kMaxCost = 1000;
/// Emitting a kernel recurses this deep.
static constexpr int64_t kMaxDepth = 64;
/// More streams of loads than this defeat a processor's prefetchers.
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

/// Whether the owner of `use` would compute each element several times.
static bool isRepeated(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isReadInLoop(use.get(), user))
    return true;
  int64_t points = 0;
  if (auto generic = dyn_cast<GenericOp>(user);
      generic && !isContraction(generic) && !generic.isDpsInit(&use))
    points = llvm::product_of(getLoopSizes(generic));
  else if (isa<LookupOpInterface>(user) && isInlinable(user))
    points = getNumElements(user->getResult(0));
  return points > getNumElements(use.get());
}

namespace {
/// What an inlined value comes to.
struct Tree {
  /// Of one element, in simple instructions.
  int64_t cost = 0;
  int64_t depth = 1;
  /// The stored values that it reads, and how many bytes of each.
  SmallVector<std::pair<Value, int64_t>, 2> leaves;
};

class InliningAnalysis {
public:
  explicit InliningAnalysis(Block &body);

  /// Of each inlined value.
  DenseMap<Value, Tree> trees;

private:
  Tree getTree(Operation *op) const;
  bool shouldInline(Operation *op, const Tree &tree) const;
  bool isWorthInlining(Value value, const Tree &tree) const;

  /// Empty if every op has its mark.
  std::optional<MemoryClock> clock;
  /// The last use of a value, or of anything inlined that reads it.
  DenseMap<Value, int64_t> lastUses;
};
} // namespace

Tree InliningAnalysis::getTree(Operation *op) const {
  Tree tree;
  for (Region &body : op->getRegions())
    tree.cost += countInstructions(body);
  if (isa<LookupOpInterface>(op))
    tree.cost += kGatherCost;
  int64_t elements = getNumElements(op->getResult(0));
  auto addLeaf = [&](Value leaf, int64_t bytes) {
    bytes =
        std::min(bytes, elements * getByteWidth(getElementTypeOrSelf(leaf)));
    if (!llvm::is_contained(llvm::make_first_range(tree.leaves), leaf))
      tree.leaves.push_back({leaf, bytes});
  };
  for (Value operand : op->getOperands()) {
    auto found = trees.find(operand);
    if (found == trees.end()) {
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

bool InliningAnalysis::isWorthInlining(Value value, const Tree &tree) const {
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
  int64_t position = clock->getPosition(value.getDefiningOp());
  int64_t own = getNumBytes(value.getType());
  for (auto [leaf, bytes] : tree.leaves) {
    read += bytes;
    auto argument = dyn_cast<BlockArgument>(leaf);
    auto function =
        argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
                 : nullptr;
    bool isPermanent =
        (function && !getAliasedResult(function, argument.getArgNumber())) ||
        isReadInLoop(leaf, value.getDefiningOp());
    if (!isPermanent && clock->isLongWait(lastUses.lookup(leaf), last, own))
      kept += getNumBytes(leaf.getType());
    if (!argument && !isPermanent && lastUses.lookup(leaf) <= position)
      dying += getNumBytes(leaf.getType());
  }
  bool isInterrupted = 2 * clock->getStoredBytes(position, last) > own;
  if (kept > kMaxGrowth * own ||
      (dying > kMaxBriefGrowth * own && isInterrupted))
    return false;
  bool savesMemory =
      clock->isLongWait(position, last, own) && kept < kSmallShare * own;
  return !isShared ||
         (tree.cost <= kMaxSharedCost &&
          read <= (savesMemory ? kMaxRereading : kMaxGrowth) * own);
}

bool InliningAnalysis::shouldInline(Operation *op, const Tree &tree) const {
  if (tree.leaves.empty() && tree.cost == 0)
    return true;
  if (tree.cost > kMaxCost || tree.depth > kMaxDepth ||
      tree.leaves.size() > kMaxLeaves || op->getDiscardableAttr(kGroupAttr))
    return false;
  return !clock || op->getDiscardableAttr(kInlinedAttr) ||
         isWorthInlining(op->getResult(0), tree);
}

InliningAnalysis::InliningAnalysis(Block &body) {
  SmallVector<Operation *> candidates;
  bool isDecided = true;
  walkProgram(body, [&](Operation *op) {
    if (!isInlinable(op))
      return;
    candidates.push_back(op);
    isDecided &= op->getNumOperands() == 0 ||
                 op->getDiscardableAttr(kInlinedAttr) ||
                 op->getDiscardableAttr(kGroupAttr);
  });
  if (!isDecided) {
    clock.emplace(body);
    walkProgram(body, [&](Operation *op) {
      for (Value operand : op->getOperands())
        lastUses[operand] = clock->getPosition(op);
    });
  }
  trees.reserve(candidates.size());
  for (Operation *op : candidates) {
    Tree tree = getTree(op);
    if (!shouldInline(op, tree))
      continue;
    if (clock) {
      int64_t last = lastUses.lookup(op->getResult(0));
      for (auto [leaf, bytes] : tree.leaves)
        lastUses[leaf] = std::max(lastUses[leaf], last);
    }
    trees[op->getResult(0)] = std::move(tree);
  }
}

DenseSet<Value> spmd::chooseInlinedValues(Block &body) {
  return {llvm::from_range,
          llvm::make_first_range(InliningAnalysis(body).trees)};
}
