//===- Scheduler.h - What builds a schedule ---------------------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_SCHEDULER_H
#define SPMD_LIB_SCHEDULE_SCHEDULER_H

#include "InPlaceRows.h"
#include "Memory.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Schedule/Schedule.h"

#include <deque>

namespace mlir::spmd {

class Scheduler {
public:
  Scheduler(func::FuncOp function, const Mesh &mesh)
      : function(function), mesh(mesh), fusion(function.front()), calls(mesh) {}
  Schedule run() &&;

private:
  void addBlock(Block &block);
  void addOp(Operation *op);
  void addKernel(Operation *op, ValueRange destinations);
  /// Counts a lookup. Returns whether it has also done it, on a row in place.
  bool addLookup(LookupOpInterface lookup);
  void addRowWrite(ScatterOp op, const RowOffset &row);
  void addProduct(linalg::GenericOp op);
  /// Returns where the product is to add its elements.
  View addAccumulation(const Accumulation &accumulation);
  /// Computes a scalar whose op stands after the current one.
  void addScalarEarly(Value scalar);
  void addAttention(AttentionOp op);
  void addLibraryCall(Operation *op);
  /// Writes an operand of a product, read through `map` over `sizes`, as a
  /// library takes it.
  View packOperand(OpOperand &operand, AffineMap map, const Shape &sizes,
                   const Shape &strides);
  /// Stores the result of an inlinable op, and those that share its kernel.
  void addGroup(Operation *first);
  View addPlaced(Operation *op);
  /// Returns the last op of the call.
  Operation *addCollectives(Operation *first);
  void addControlFlow(Operation *op);
  /// Ends the `count` oldest calls that are under way.
  void addWaits(size_t count);
  /// Ends the calls whose results `values` are or read, and all before them.
  void await(ValueRange values);
  /// How often the contents of a loop or branch run in a step.
  int64_t countRuns(Operation *op);
  int64_t getMostOfStages(function_ref<int64_t(int64_t)> count) const {
    auto all = llvm::map_to_vector(llvm::seq(pipeline->getNumStages()), count);
    return *llvm::max_element(all);
  }
  /// Copies the operands of a terminator to fresh buffers, all at once.
  SmallVector<View> addHandOver(ArrayRef<OpOperand *> operands);

  Task &addTask(Task::Kind kind, Operation *op);
  View allocate(Value value, int64_t bytes, Shape strides);
  View allocate(Value value) {
    return allocate(value, getNumBytes(value.getType()),
                    getRowMajorStrides(getShape(value)));
  }
  /// The `row` of `stack` that `lookup` reaches, with its dimension of size 1.
  View allocateRow(LookupOpInterface lookup, View stack, RowOffset row);
  /// Whether `view` is of a row whose stack may be updated later in the loop. A
  /// value that is meant to be stored must not hold that up.
  bool isBorrowed(const View &view) const {
    return borrowedRows.contains(view.buffer);
  }
  /// Marks `view` as in use at the latest task.
  void touch(const View &view) {
    sharing.touches.push_back({schedule.tasks.size() - 1, view.buffer});
  }
  /// Where `value` can be read as it is, if anywhere.
  std::optional<View> findView(Value value);
  /// A view of `value`, of a copy if need be.
  View getView(Value value, bool dense);
  /// Writes `values` to `targets`, which have a stride for each loop of `map`.
  void evaluate(ValueRange values, ArrayRef<View> targets, AffineMap map = {},
                Shape sizes = {});
  View copy(Value value);
  FusionGroup getGroup(ValueRange values) const {
    return {values, [&](Value value) { return views.contains(value); }};
  }
  /// A task whose kernel computes `values`.
  Task &addKernelTask(Task::Kind kind, Operation *op, ValueRange values);

  func::FuncOp function;
  const Mesh &mesh;
  Fusion fusion;
  CallDescriber calls;
  RowFinder rows;
  Schedule schedule;
  Sharing sharing;
  std::optional<PipelineSchedule> pipeline;
  DenseMap<Value, View> views;
  DenseSet<unsigned> borrowedRows;
  /// The ops whose work an earlier product or kernel has done.
  DenseSet<Operation *> absorbed;
  /// Copies of inlined values, each with the task that last used it.
  DenseMap<Value, std::pair<View, size_t>> recent;
  /// The tasks that started the calls that are under way, oldest first.
  std::deque<size_t> underWay;
  Operation *current = nullptr;
  /// The task that entered the current block.
  size_t entered = 0;
  int64_t count = 1;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_SCHEDULER_H
