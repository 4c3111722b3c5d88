//===- Writer.h - Write a random program as StableHLO -----------*- C++ -*-===//
//
// Floats only ever hold integers that their type represents exactly, so a sum
// is the same in any order and results can be compared for equality. Each value
// carries a bound that covers any part of its sums, and an op that could pass
// the limit first takes a remainder of its operands.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TEST_RANDOM_WRITER_H
#define SPMD_TEST_RANDOM_WRITER_H

#include "Random.h"
#include "Spmd/Tensors/HostTensor.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::spmd::generator {

/// No op is asked to make a larger tensor, which keeps the evaluator quick.
constexpr int64_t kMaxDrawnSize = 500;

struct Tensor : TensorSpec {
  /// Of the magnitude. It is infinite for integers that may have wrapped.
  double bound = 0;
  std::string name;

  int64_t getRank() const { return shape.size(); }
  const TensorSpec &getSpec() const { return *this; }
  /// The description of another tensor with this element type.
  Tensor with(Shape newShape, double newBound) const {
    return {{dtype, std::move(newShape)}, newBound};
  }
};
using Tensors = SmallVector<Tensor, 2>;

struct Program {
  std::string text;
  std::vector<HostTensor> inputs;
  int64_t devices;
};

/// The greatest bound that values of this type may have.
double getLimit(DType dtype);
bool isUnsigned(DType dtype);
/// "1, 2"
std::string printList(ArrayRef<int64_t> values);
/// "name = array<i64: 1, 2>"
std::string printArray(StringRef name, ArrayRef<int64_t> values);

class Writer {
public:
  /// With `hasMesh` false, the program has no mesh and no annotations.
  Writer(Random &random, bool hasMesh);
  /// Returns what nothing has used, and a little more.
  Program finish();

  /// Writes an op in the generic form. `results` need no names.
  Tensors write(StringRef op, ArrayRef<Tensor> operands, Tensors results,
                ArrayRef<std::string> attrs = {},
                ArrayRef<std::string> regions = {});
  Tensor write(StringRef op, ArrayRef<Tensor> operands, const Tensor &result,
               ArrayRef<std::string> attrs = {},
               ArrayRef<std::string> regions = {}) {
    return write(op, operands, Tensors{result}, attrs, regions).front();
  }
  /// The text of a region. What `body` offers is forgotten afterwards.
  std::string writeRegion(Tensors arguments,
                          function_ref<Tensors(const Tensors &)> body);
  /// Lets later ops pick `tensor`, perhaps through a constraint.
  void offer(Tensor tensor);
  /// `tensor`, split along `dim` alone, if there is a mesh.
  Tensor pinAlongFirstAxis(const Tensor &tensor, int64_t dim);
  /// How many regions are open.
  int getDepth() const { return depth; }

  /// A value that was offered, most likely the last, or else a new argument.
  Tensor pick(int64_t leastRank = 0);
  /// The same, but no boolean, and of a type that holds a sum of `terms`.
  Tensor pickNumber(int64_t leastRank = 0, int64_t terms = 1);
  /// Some value of exactly this type.
  Tensor obtain(const TensorSpec &spec);
  /// Integers around the range from 0 to `most`.
  Tensor obtainIndices(const Shape &shape, int64_t most);
  int64_t drawSize();
  DType drawType();

  Tensor splat(const TensorSpec &spec, int64_t value);
  Tensor iota(const TensorSpec &spec, int64_t dim);
  Tensor binary(StringRef op, const Tensor &a, const Tensor &b, double bound);
  Tensor compare(StringRef direction, const Tensor &a, const Tensor &b);
  Tensor select(const Tensor &test, const Tensor &a, const Tensor &b);
  Tensor convert(Tensor tensor, DType dtype);
  /// `tensor`, or its remainder if that is needed to keep within `bound`.
  Tensor limit(const Tensor &tensor, double bound);
  /// `tensor`, made fit to have `terms` of its elements added.
  Tensor limitForSum(Tensor tensor, int64_t terms);
  /// A value of this type that depends on `tensor`.
  Tensor conform(Tensor tensor, const TensorSpec &spec);

  Random &random;

private:
  struct Argument {
    Tensor tensor;
    SmallVector<std::string, 2> attrs;
  };
  Tensor addArgument(const TensorSpec &spec, int64_t least, int64_t most);
  Tensor writeConstant(const TensorSpec &spec);
  std::string drawSharding(const Tensor &tensor);
  void writeLine(const Twine &line);
  /// Makes `result`, the one at `index`, replace some argument.
  void alias(Tensor &result, size_t index);

  Shape mesh;
  bool hasMesh;
  DType usualType;
  std::string text;
  int depth = 0, numNames = 0;
  std::vector<Argument> arguments;
  std::vector<HostTensor> inputs;
  std::vector<Tensor> offered;
  llvm::StringSet<> used;
};

} // namespace mlir::spmd::generator

#endif // SPMD_TEST_RANDOM_WRITER_H
