//===- CollectiveCombiner.cpp - Let collectives share calls ---------------===//
//
// A collective can stand anywhere between its operands and its first user.
// Those whose ranges meet are moved to one place, where they pay their latency
// once.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/IR/Threading.h"
#include <list>

using namespace mlir;
using namespace mlir::spmd;

/// A call is large enough once its latency is this small a share of its time.
static constexpr double kLatencyShare = 0.005;

namespace {
/// Collectives that can share a call before any op from `ready` to `deadline`.
struct Bucket {
  SmallVector<Operation *> ops;
  int64_t ready = 0, deadline = INT64_MAX;
  int64_t bytes = 0;
};

/// Joins collectives of one kind and group in one block.
class CollectiveCombiner {
public:
  CollectiveCombiner(Block &block, const Cluster &cluster, CallDescriber &calls,
                     int64_t limit)
      : block(block), cluster(cluster), calls(calls), limit(limit) {
    for (Operation &op : block)
      positions.try_emplace(&op, positions.size());
  }
  void run(ArrayRef<Operation *> ops);

private:
  Bucket describe(Operation *op);
  bool canAdd(const Bucket &open, const Bucket &next);
  void close(const Bucket &bucket);

  Block &block;
  const Cluster &cluster;
  CallDescriber &calls;
  int64_t limit;
  /// The bytes from which on a call gains nothing by growing.
  int64_t amortized = 1;
  DenseMap<Operation *, int64_t> positions;
  /// The ops to put before each position.
  DenseMap<int64_t, SmallVector<Operation *>> arrivals;
  DenseSet<Operation *> moved;
};
} // namespace

Bucket CollectiveCombiner::describe(Operation *op) {
  Bucket bucket{{op}};
  for (Value operand : op->getOperands())
    if (auto producer = positions.find(operand.getDefiningOp());
        producer != positions.end())
      bucket.ready = std::max(bucket.ready, producer->second + 1);
  for (Operation *user : op->getUsers())
    bucket.deadline = std::min(bucket.deadline,
                               positions[block.findAncestorOpInBlock(*user)]);
  bucket.bytes = calls.describe(op).front().call.bytes;
  return bucket;
}

bool CollectiveCombiner::canAdd(const Bucket &open, const Bucket &next) {
  // An all-reduce works in place, so waiting for others takes no more memory.
  return next.ready <= open.deadline &&
         (open.bytes + next.bytes <= limit ||
          isa<AllReduceOp>(next.ops.front())) &&
         std::min(open.bytes, next.bytes) < amortized &&
         open.bytes - next.bytes < amortized;
}

void CollectiveCombiner::close(const Bucket &bucket) {
  if (bucket.ops.size() < 2)
    return;
  // A reduction lets its terms go, so it runs at once; the rest wait.
  Operation *first = bucket.ops.front();
  int64_t position = cast<CollectiveOpInterface>(first).reduces()
                         ? bucket.ready
                         : bucket.deadline;
  for (Operation *op : bucket.ops) {
    cast<CollectiveOpInterface>(op).setJoined(op != first);
    arrivals[position].push_back(op);
    moved.insert(op);
  }
}

void CollectiveCombiner::run(ArrayRef<Operation *> ops) {
  Call call = calls.describe(ops.front()).front().call;
  auto getSeconds = [&](int64_t bytes) {
    return cluster.getSeconds({call.kind, call.group, bytes});
  };
  while (amortized < kMaxSize &&
         getSeconds(0) > kLatencyShare * getSeconds(amortized))
    amortized *= 2;

  // One that another of these feeds stays put, as the other's deadline assumes.
  std::list<Bucket> waiting;
  DenseSet<Operation *> all(llvm::from_range, ops);
  for (Operation *op : ops)
    if (llvm::none_of(op->getOperands(), [&](Value operand) {
          return all.contains(operand.getDefiningOp());
        }))
      waiting.push_back(describe(op));
  // The most urgent takes along all that are ready by its deadline.
  waiting.sort(
      [](const Bucket &a, const Bucket &b) { return a.deadline < b.deadline; });
  while (!waiting.empty()) {
    Bucket open = std::move(waiting.front());
    waiting.pop_front();
    waiting.remove_if([&](const Bucket &next) {
      if (!canAdd(open, next))
        return false;
      open.ops.push_back(next.ops.front());
      open.ready = std::max(open.ready, next.ready);
      open.bytes += next.bytes;
      return true;
    });
    close(open);
  }
  if (moved.empty())
    return;
  for (auto [position, op] :
       llvm::enumerate(llvm::to_vector(llvm::make_pointer_range(block)))) {
    for (Operation *arrival : arrivals.lookup(position))
      arrival->moveBefore(&block, block.end());
    if (!moved.contains(op))
      op->moveBefore(&block, block.end());
  }
}

/// Moves the ops that take no task out of the way: to the top if they depend
/// only on arguments, and otherwise down to their first user.
static void clearInlinedOps(Block &block, const Fusion &fusion) {
  auto takesNoTask = [&](Operation *op) {
    return isMovable(op) && fusion.isInlined(op->getResult(0));
  };
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  DenseMap<Operation *, size_t> slots;
  for (auto [position, op] : llvm::enumerate(ops)) {
    bool isFree =
        takesNoTask(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
          return slots.lookup(operand.getDefiningOp()) == 0;
        });
    slots[op] = isFree ? 0 : position + 1;
  }
  for (Operation *op : llvm::reverse(ops)) {
    if (slots[op] == 0 || !takesNoTask(op))
      continue;
    size_t first = ops.size();
    for (Operation *user : op->getUsers())
      first = std::min(first, slots[block.findAncestorOpInBlock(*user)]);
    slots[op] = first;
  }
  sortBySlots(block, slots);
}

static void combineInBlock(Block &block, const Fusion &fusion, const Mesh &mesh,
                           const Cluster &cluster, int64_t limit) {
  clearInlinedOps(block, fusion);
  CallDescriber calls(mesh);
  SmallVector<Operation *> models;
  for (Operation &op : block) {
    for (Block *nested : getNestedBlocks(&op))
      combineInBlock(*nested, fusion, mesh, cluster, limit);
    if (isa<CollectiveOpInterface>(op) && !calls.describe(&op).empty() &&
        calls.canJoin(&op, &op) && llvm::none_of(models, [&](Operation *model) {
          return calls.canJoin(model, &op);
        }))
      models.push_back(&op);
  }
  // A reduction feeds a gather more often than the reverse, and joining the
  // later op first gives the earlier one room.
  for (Operation *model : llvm::reverse(models))
    CollectiveCombiner(block, cluster, calls, limit)
        .run(llvm::filter_to_vector(
            llvm::make_pointer_range(block),
            [&](Operation *op) { return calls.canJoin(model, op); }));
}

void spmd::combineCollectives(Block &block, const Mesh &mesh,
                              const Cluster &cluster, int64_t limit) {
  combineInBlock(block, Fusion(block), mesh, cluster, limit);
}

/// Moves to the end the ops that lead from a collective to the results, and to
/// no other collective. An optimizer's updates are such, and each would
/// otherwise close its gradient's bucket. Returns whether there are any.
static bool deferFinalOps(Block &body) {
  DenseSet<Operation *> finalOps{body.getTerminator()};
  for (Operation &op : llvm::reverse(body))
    if (!isa<CollectiveOpInterface>(op) && !isControlFlow(&op) &&
        isMovable(&op) && llvm::all_of(op.getUsers(), [&](Operation *user) {
          return finalOps.contains(user);
        }))
      finalOps.insert(&op);
  llvm::SetVector<Operation *> deferred;
  for (Operation &op : body.without_terminator())
    if (finalOps.contains(&op) &&
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return operand.getDefiningOp<CollectiveOpInterface>() ||
                 deferred.contains(operand.getDefiningOp());
        }))
      deferred.insert(&op);
  for (Operation *op : deferred)
    op->moveBefore(body.getTerminator());
  return !deferred.empty();
}

void spmd::combineWithinBudget(func::FuncOp function, const Mesh &mesh,
                               const Cluster &cluster, int64_t budget) {
  struct Trial {
    bool defers;
    OwningOpRef<func::FuncOp> function;
    int64_t peak = INT64_MAX;
  };
  // A combined call holds its tensors for longer, so ever smaller calls are
  // tried until the program fits. Each try takes a whole schedule.
  constexpr int64_t kCallsInBudget[] = {16, 128, 1024, 8192};
  for (int64_t calls : kCallsInBudget) {
    // Gradients can often wait in the memory that activations leave.
    Trial trials[] = {{/*defers=*/false}, {/*defers=*/true}};
    parallelForEach(function.getContext(), trials, [&](Trial &trial) {
      trial.function = function.clone();
      Block &body = trial.function->front();
      if (trial.defers && !deferFinalOps(body))
        return;
      combineCollectives(body, mesh, cluster, budget / calls);
      trial.peak = Schedule::estimate(*trial.function, mesh).getPeakBytes();
    });
    auto &[plain, deferred] = trials;
    if (plain.peak > budget)
      continue;
    Trial &best = deferred.peak <= plain.peak ? deferred : plain;
    function.getBody().takeBody(best.function->getBody());
    return;
  }
}
