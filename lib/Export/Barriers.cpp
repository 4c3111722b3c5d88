//===- Barriers.cpp - Keep recomputation from being merged ----------------===//
//
// A plan computes a value again, or gathers it again, so as not to keep it. XLA
// would merge the two, and keep it. So the later one reads its operand through
// an optimization barrier. Other ops get none, since a barrier stops fusion.
//
//===----------------------------------------------------------------------===//

#include "Exporter.h"

using namespace mlir;
using namespace mlir::spmd;

/// A smaller value is as well kept as computed again.
static constexpr int64_t kLeastBytes = 1 << 20;
/// Keeping a value across fewer heavy ops than this raises no peak by much.
static constexpr int64_t kLeastPause = 2;

static bool isAnyHlo(Operation *op, ArrayRef<StringRef> names) {
  return llvm::any_of(names, [&](StringRef name) { return isHlo(op, name); });
}

/// Whether XLA runs `op` on its own, and fuses it into nothing.
static bool isHeavy(Operation *op) {
  return isAnyHlo(op, {"dot_general", "convolution", "custom_call", "while"});
}

static bool isCollective(Operation *op) {
  return op->hasAttr("channel_handle");
}

static bool isView(Operation *op) {
  return isAnyHlo(op, {"broadcast_in_dim", "reshape", "transpose"});
}

static int64_t getBytes(Value value) {
  return isTensor(value) && getElementTypeOrSelf(value).isIntOrFloat()
             ? getNumBytes(value.getType())
             : 0;
}

namespace {
/// Numbers the values of a block as XLA's CSE would.
class Protector {
public:
  Protector(Block &block, HloBuilder &b);
  void run();

private:
  Value getNumber(Value value) const { return twins.lookup_or(value, value); }
  /// The earlier op that XLA would merge `op` with. If none, `op` is noted.
  Operation *findTwin(Operation *op);
  bool mustStayApart(Operation *op, Operation *twin) const;
  /// The use by which what `op` repeats reads a value that is kept.
  OpOperand *findSource(Operation *op,
                        SmallVectorImpl<Operation *> &path) const;
  /// A late value that is still needed after `op`.
  Value findAnchor(Operation *op) const;
  void insertBarrier(OpOperand &source);
  void delayFills(Operation *loop);
  int64_t getLastUse(Value value) const;

  Block &block;
  HloBuilder &b;
  DenseMap<Operation *, int64_t> positions;
  /// How many heavy ops come before each position.
  Shape heavyCounts;
  DenseMap<Value, Value> twins;
  /// For each number, the last position so far at which it is read.
  DenseMap<Value, int64_t> lastReads;
  /// The values that depend on no argument.
  DenseSet<Value> generated;
  DenseMap<size_t, SmallVector<Operation *, 1>> known;
};
} // namespace

Protector::Protector(Block &block, HloBuilder &b) : block(block), b(b) {
  int64_t count = 0;
  for (Operation &op : block) {
    positions[&op] = heavyCounts.size();
    heavyCounts.push_back(count);
    count += isHeavy(&op);
  }
}

int64_t Protector::getLastUse(Value value) const {
  int64_t last = -1;
  for (Operation *user : value.getUsers())
    if (Operation *top = block.findAncestorOpInBlock(*user))
      last = std::max(last, positions.lookup(top));
  return last;
}

Operation *Protector::findTwin(Operation *op) {
  using Equivalence = OperationEquivalence;
  auto &candidates = known[Equivalence::computeHash(
      op, [&](Value value) { return hash_value(getNumber(value)); },
      Equivalence::ignoreHashValue, Equivalence::IgnoreLocations)];
  for (Operation *other : candidates) {
    DenseMap<Value, Value> inner;
    if (Equivalence::isEquivalentTo(
            op, other,
            [&](Value lhs, Value rhs) {
              return success(inner.lookup(lhs) == rhs ||
                             getNumber(lhs) == getNumber(rhs));
            },
            [&](Value lhs, Value rhs) { inner[lhs] = rhs; },
            Equivalence::IgnoreLocations))
      return other;
  }
  candidates.push_back(op);
  return nullptr;
}

bool Protector::mustStayApart(Operation *op, Operation *twin) const {
  if (isView(op) || generated.contains(op->getResult(0)))
    return false;
  if (isHeavy(op) || isCollective(op))
    return true;
  Value earlier = twin->getResult(0);
  int64_t lastRead = lastReads.lookup_or(earlier, positions.at(twin));
  return getBytes(earlier) >= kLeastBytes &&
         heavyCounts[positions.at(op)] - heavyCounts[lastRead] >= kLeastPause;
}

OpOperand *Protector::findSource(Operation *op,
                                 SmallVectorImpl<Operation *> &path) const {
  path.push_back(op);
  // What a broadcast reads is smaller than it seems.
  auto getWeight = [&](Value value) {
    while (isView(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return generated.contains(value) ? -1 : getBytes(value);
  };
  OpOperand *largest = nullptr;
  for (OpOperand &use : op->getOpOperands())
    if (isTensor(use.get()) &&
        (!largest || getWeight(use.get()) > getWeight(largest->get())))
      largest = &use;
  Value value = largest ? largest->get() : Value();
  if (value && twins.contains(value) && !generated.contains(value) &&
      isView(value.getDefiningOp()))
    return findSource(value.getDefiningOp(), path);
  return largest;
}

Value Protector::findAnchor(Operation *op) const {
  constexpr int kReach = 256;
  Operation *earlier = op;
  for (int i = 0; i < kReach && (earlier = earlier->getPrevNode()); ++i)
    for (Value result : earlier->getResults())
      if (isTensor(result) && !twins.contains(result) &&
          !generated.contains(result) && !isView(earlier) &&
          !isCollective(earlier) && !isHlo(earlier, "optimization_barrier") &&
          getLastUse(result) > positions.at(op))
        return result;
  return {};
}

/// The barrier also holds a late value, or XLA could run the repeated op as
/// early as its twin.
void Protector::insertBarrier(OpOperand &source) {
  Operation *user = source.getOwner();
  Values operands{source.get()};
  Value anchor = findAnchor(user);
  if (anchor && anchor != source.get())
    operands.push_back(anchor);
  b.setInsertionPoint(user);
  b.setLoc(user->getLoc());
  Operation *barrier =
      b.emit("optimization_barrier", operands, ValueRange(operands).getTypes());
  int64_t position = positions.at(user);
  positions[barrier] = position;
  source.set(barrier->getResult(0));
  if (operands.size() == 2)
    anchor.replaceUsesWithIf(barrier->getResult(1), [&](OpOperand &use) {
      return positions.lookup(block.findAncestorOpInBlock(*use.getOwner())) >
             position;
    });
}

/// XLA would fill the accumulators of all loops at the start, in one kernel.
void Protector::delayFills(Operation *loop) {
  for (OpOperand &init : loop->getOpOperands()) {
    Operation *fill = init.get().getDefiningOp();
    if (!isHlo(fill, "broadcast_in_dim") || !generated.contains(init.get()) ||
        getBytes(init.get()) < kLeastBytes)
      continue;
    b.setInsertionPoint(loop);
    fill = b.clone(*fill);
    init.set(fill->getResult(0));
    // Just before the loop, so that what the loop reads can be the anchor.
    positions[fill] = positions.at(loop) - 1;
    insertBarrier(fill->getOpOperand(0));
  }
}

void Protector::run() {
  for (Operation &op : block.without_terminator()) {
    if (op.getNumResults() == 0)
      continue;
    if (!isHeavy(&op) && !isAnyHlo(&op, {"if", "case"}) &&
        llvm::all_of(op.getOperands(),
                     [&](Value value) { return generated.contains(value); }))
      generated.insert_range(op.getResults());
    if (isHlo(&op, "while") && heavyCounts[positions.at(&op)] != 0)
      delayFills(&op);
    Operation *twin = findTwin(&op);
    SmallVector<Operation *> path;
    OpOperand *source =
        twin && mustStayApart(&op, twin) ? findSource(&op, path) : nullptr;
    if (source) {
      insertBarrier(*source);
      for (Operation *repeated : path)
        for (Value result : repeated->getResults())
          twins.erase(result);
    } else if (twin) {
      for (auto [result, earlier] :
           llvm::zip(op.getResults(), twin->getResults()))
        twins[result] = earlier;
    }
    for (Value operand : op.getOperands())
      lastReads[getNumber(operand)] = positions.at(&op);
  }
}

void spmd::protectRecomputation(Block &block, HloBuilder &b) {
  for (Operation &op : block)
    if (isAnyHlo(&op, {"while", "if", "case"}))
      for (Region &region : op.getRegions())
        protectRecomputation(region.front(), b);
  Protector(block, b).run();
}
