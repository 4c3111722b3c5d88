//===- Interpreter.h - The state of an evaluation ---------------*- C++ -*-===//

#ifndef SPMD_LIB_EVALUATOR_INTERPRETER_H
#define SPMD_LIB_EVALUATOR_INTERPRETER_H

#include "Scalars.h"
#include "Spmd/Evaluator/Evaluator.h"
#include "Spmd/Utils/Structured.h"

#include <deque>

namespace mlir::spmd {

/// Row-major elements. Copies share them; an op writes only to what it made.
struct Array {
  Array() = default;
  explicit Array(ArrayRef<int64_t> shape)
      : shape(shape), elements(new Scalar[llvm::product_of(shape)]()) {}
  Array clone() const;

  int64_t size() const { return llvm::product_of(shape); }
  bool contains(ArrayRef<int64_t> position) const;
  Scalar &operator[](int64_t offset) const { return elements[offset]; }
  Scalar &at(ArrayRef<int64_t> position) const;

  Shape shape;
  std::shared_ptr<Scalar[]> elements;
};

/// Calls `visit` for each position in `shape`, in row-major order.
void forEachPosition(ArrayRef<int64_t> shape,
                     function_ref<void(ArrayRef<int64_t>)> visit);

/// The scalar ops of a block, ready to be run many times.
struct Body {
  SmallVector<Scalar *> arguments, results;
  std::vector<std::function<void()>> instructions;

  void run() const {
    for (const std::function<void()> &instruction : instructions)
      instruction();
  }
};

class Interpreter {
public:
  explicit Interpreter(const EvaluatorOptions &options) : options(options) {}

  /// Runs all but the terminator. After a failure, which is reported, every
  /// call returns at once.
  void run(Block &block);
  bool hasFailed() const { return failed; }

  Array &getArray(Value tensor) { return arrays[tensor]; }
  Array fromHost(const HostTensor &tensor, Type type) const;
  HostTensor toHost(Value tensor, bool isUnsigned = false);

private:
  void fail(Operation *op, const Twine &message);
  Scalar &getRegister(Value scalar);
  Narrower getNarrower(Value value) const {
    return Narrower(getElementTypeOrSelf(value), options.rounds);
  }
  /// With `widensResults`, the ops that make the results do not round them.
  Body compile(Block &block, bool widensResults = false);
  std::function<void()> compile(Operation *op, bool rounds);
  void assign(ValueRange targets, ValueRange sources);
  SmallVector<Array> getArrays(ValueRange tensors);
  Shape getIndices(ArrayRef<OpFoldResult> indices);

  void runOp(Operation *op);
  void runControlFlow(Operation *op);
  /// These return false for an op that is not of their dialect.
  bool runTensorOp(Operation *op);
  bool runSpmdOp(Operation *op);
  bool runExpertOp(Operation *op);
  void runLinalg(linalg::LinalgOp op);
  void runSoftmax(linalg::SoftmaxOp op);
  void runElementwise(Operation *op);
  void runSlice(OffsetSizeAndStrideOpInterface op, const Array &whole,
                function_ref<void(Scalar &, int64_t)> visit);
  void runLookups(Value table, ValueRange indices, ArrayAttr maps,
                  ArrayRef<int64_t> loops,
                  function_ref<void(int64_t, ArrayRef<int64_t>)> visit);
  void runScatter(ScatterOp op);
  void runFold(Operation *op, ValueRange inputs, ValueRange inits,
               ArrayRef<int64_t> dims);
  void runSort(SortOp op);
  void runAttention(AttentionOp op);
  /// Runs a grouped or routed product, given the group of each of its rows.
  void multiplyGroups(Operation *op, ArrayRef<int64_t> groups, bool sumsRows,
                      bool isTransposed);

  const EvaluatorOptions &options;
  DenseMap<Value, Array> arrays;
  std::deque<Scalar> storage;
  DenseMap<Value, Scalar *> registers;
  /// The definition of each attention op that has run.
  DenseMap<Operation *, std::unique_ptr<Block>> expansions;
  /// The loops of the linalg op that is running.
  Shape loops;
  bool failed = false;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_EVALUATOR_INTERPRETER_H
