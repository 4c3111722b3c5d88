//===- JoinRows.cpp - Fuse kernels across reductions ----------------------===//

#include "JoinRows.h"
#include "Spmd/Rules/Storage.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// A shorter row does not fill a vector, and a longer one leaves the cache.
static constexpr int64_t kLeastRowLength = 32, kMostRowLength = 1 << 17;
/// A GPU merges each result of a reduction through shared memory.
static constexpr unsigned kMaxResults = 4;
static constexpr size_t kMaxJoinedTasks = 8;

/// The most rows into which an op can be divided, so that each row of its
/// result needs only that row of `operand`. Any divisor will do as well.
static int64_t countOwnRows(OpOperand &operand) {
  Operation *op = operand.getOwner();
  ArrayRef<int64_t> from = getShape(operand.get()),
                    to = getShape(op->getResult(0));
  if (getStorage(op) == Storage::Reshape)
    return llvm::product_of(to);
  auto generic = dyn_cast<GenericOp>(op);
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!generic && !reduce && getStorage(op) != Storage::View)
    return 1;
  int64_t rows = 1;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    if (from[i] == 1 || to[j] == 1) {
      ++(from[i] == 1 ? i : j);
      continue;
    }
    bool isSameIndex =
        generic  ? generic.getMatchingIndexingMap(&operand).getResult(i) ==
                       generic.getIndexingMapMatchingResult(op->getResult(0))
                           .getResult(j)
        : reduce ? !llvm::is_contained(reduce.getDims(), int64_t(i))
                 : from.size() == to.size() && i == j;
    if (!isSameIndex || from[i++] != to[j])
      break;
    rows *= to[j++];
  }
  return rows;
}

/// Whether `task` is a reduction that threads can share.
static bool isReduction(const Task &task) {
  if (task.kind != Task::Kind::Kernel || task.op->getNumResults() > kMaxResults)
    return false;
  auto generic = dyn_cast<GenericOp>(task.op);
  return generic ? isPlainReduction(generic) && !isContraction(generic) &&
                       llvm::all_equal(ArrayRef(generic.getIndexingMapsArray())
                                           .take_back(task.targets.size()))
                 : isa<ReduceOp>(task.op);
}

static int64_t countIterations(const Task &task) {
  if (task.kind == Task::Kind::Evaluate)
    return llvm::product_of(task.sizes);
  auto generic = dyn_cast<GenericOp>(task.op);
  return generic ? llvm::product_of(getLoopSizes(generic))
                 : getNumElements(task.op->getOperand(0));
}

namespace {
/// Neighbouring tasks that can run a row at a time.
class RowPass {
public:
  RowPass(const Schedule &schedule, const Sharing &sharing, int64_t numRows)
      : schedule(schedule), sharing(sharing), numRows(numRows) {}

  /// Adds the task just before or after the others, if that is right and saves
  /// reading memory.
  bool tryToAdd(size_t number);

  /// The buffers that are not used by row. They must outlast the kernel.
  llvm::SmallDenseSet<unsigned> shared;

private:
  bool writesByRow(size_t number) const;
  /// The values of which some row of `task` needs more than its own.
  llvm::SmallDenseSet<Value> findSharedValues(const Task &task) const;

  const Schedule &schedule;
  const Sharing &sharing;
  int64_t numRows;
  llvm::SmallDenseSet<unsigned> written, read;
};
} // namespace

bool RowPass::writesByRow(size_t number) const {
  const Task &task = schedule.tasks[number];
  if (isReduction(task))
    return getNumElements(task.op->getResult(0)) == numRows;
  if (task.kind != Task::Kind::Evaluate || !task.map.isIdentity() ||
      task.storedType || sharing.copies.contains(number) ||
      schedule.isRow(task.targets[0].buffer))
    return false;
  int64_t leading = 1;
  for (int64_t size : task.sizes)
    leading *= leading < numRows ? size : 1;
  return leading == numRows && task.targets[0].isDense(task.sizes) &&
         schedule.buffers[task.targets[0].buffer].bytes ==
             getNumBytes(task.group.values[0].getType());
}

llvm::SmallDenseSet<Value> RowPass::findSharedValues(const Task &task) const {
  llvm::SmallDenseSet<Value> found;
  auto add = [&](auto &self, Value value) -> void {
    if (found.insert(value).second &&
        llvm::is_contained(task.group.ops, value.getDefiningOp()))
      for (Value operand : value.getDefiningOp()->getOperands())
        self(self, operand);
  };
  auto check = [&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get()) && countOwnRows(operand) % numRows != 0)
        add(add, operand.get());
  };
  llvm::for_each(task.group.ops, check);
  if (task.kind == Task::Kind::Kernel)
    check(task.op);
  return found;
}

bool RowPass::tryToAdd(size_t number) {
  const Task &task = schedule.tasks[number];
  if (task.numRows != 0 || !writesByRow(number) ||
      !task.group.getLookups().empty() ||
      countIterations(task) > numRows * kMostRowLength)
    return false;
  llvm::SmallDenseSet<Value> sharedValues = findSharedValues(task);
  SmallVector<unsigned> byRow, whole;
  for (auto [input, source] : llvm::zip(task.group.inputs, task.sources)) {
    Value value = input.value;
    bool isByRow =
        !sharedValues.contains(value) && source.isDense(getShape(value)) &&
        schedule.buffers[source.buffer].bytes == getNumBytes(value.getType());
    // A transpose, say, is better off in a kernel of its own.
    if (!isByRow && (written.contains(source.buffer) ||
                     getNumElements(value) >
                         std::max<int64_t>(countIterations(task) / 2, 1)))
      return false;
    (isByRow ? byRow : whole).push_back(source.buffer);
    if (schedule.isRow(source.buffer)) {
      unsigned stack = schedule.getStack(source.buffer);
      if (written.contains(stack))
        return false;
      whole.push_back(stack);
    }
  }
  auto targets = llvm::map_range(task.targets, std::mem_fn(&View::buffer));
  auto isAtHand = [&](unsigned buffer) {
    return written.contains(buffer) || read.contains(buffer);
  };
  bool savesLoad = written.empty() ? !byRow.empty()
                                   : llvm::any_of(byRow, isAtHand) ||
                                         llvm::any_of(targets, isAtHand);
  if (!savesLoad || llvm::any_of(targets, [&](unsigned buffer) {
        return shared.contains(buffer);
      }))
    return false;
  read.insert_range(byRow);
  shared.insert_range(whole);
  written.insert_range(targets);
  return true;
}

void spmd::joinRows(Schedule &schedule, Sharing &sharing) {
  MutableArrayRef<Task> tasks = schedule.tasks;
  DenseSet<std::pair<unsigned, unsigned>> outlasting;
  for (auto [number, task] : llvm::enumerate(tasks)) {
    if (task.numRows != 0 || !isReduction(task))
      continue;
    int64_t numRows = getNumElements(task.op->getResult(0));
    RowPass pass(schedule, sharing, numRows);
    if (numRows < 2 || countIterations(task) < numRows * kLeastRowLength ||
        !pass.tryToAdd(number))
      continue;
    size_t first = number, end = number + 1;
    while (end - first < kMaxJoinedTasks && pass.tryToAdd(end))
      ++end;
    while (end - first < kMaxJoinedTasks && first > 0 &&
           pass.tryToAdd(first - 1))
      --first;
    if (end - first == 1)
      continue;
    for (unsigned member : llvm::seq<unsigned>(first, end)) {
      tasks[member].numRows = numRows;
      tasks[member].isJoined = member != first;
      for (unsigned buffer : pass.shared)
        outlasting.insert({member, buffer});
    }
    for (unsigned buffer : pass.shared)
      sharing.touches.push_back({end - 1, buffer});
  }
  llvm::erase_if(sharing.inPlace, [&](const Sharing::InPlace &pair) {
    return outlasting.contains({pair.task, pair.source});
  });
  llvm::stable_sort(sharing.touches, llvm::less_first());
}
