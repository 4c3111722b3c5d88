//===- Counting.h - Arithmetic on counts of rows ----------------*- C++ -*-===//

#ifndef SPMD_UTILS_COUNTING_H
#define SPMD_UTILS_COUNTING_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// An i32 in the body of a generic op.
struct Count {
  Count operator+(Count other) const;
  Count operator-(Count other) const;
  Count operator*(Count other) const;
  Count operator/(Count other) const;
  Count operator%(Count other) const;
  Count min(Count other) const;
  Count max(Count other) const;
  Count clamp(Count low, Count high) const { return max(low).min(high); }
  /// `yes` if this is under `bound`, as unsigned numbers, and otherwise `no`.
  Count ifUnder(Count bound, Count yes, Count no) const;

  ImplicitLocOpBuilder *b;
  Value value;
};

/// What the formula of one element has to work with.
struct Counts {
  /// The element of input `i`.
  Count operator[](unsigned i) const { return {&b, inputs[i]}; }
  Count number(int64_t value) const;
  /// The position of the element along `dim`.
  Count index(unsigned dim = 0) const;

  ImplicitLocOpBuilder &b;
  ValueRange inputs;
};

/// Builds small tensors of i32.
class CountBuilder {
public:
  explicit CountBuilder(ImplicitLocOpBuilder &b) : b(b) {}

  /// An input of a lower rank lines up with the last dimensions of `shape`.
  Value map(ArrayRef<int64_t> shape, ArrayRef<Access> inputs,
            function_ref<Count(Counts)> formula);
  /// The same, in the shape of the first input.
  Value map(ArrayRef<Access> inputs, function_ref<Count(Counts)> formula) {
    return map(getShape(inputs.front().tensor), inputs, formula);
  }
  /// `vector`, as an input that runs along the first of two dimensions.
  Access column(Value vector);
  Value reduce(Value counts, unsigned dim, Combiner combiner = Combiner::Sum);
  /// Element i combines those up to and including i.
  Value scan(Value counts, unsigned dim = 0, Combiner combiner = Combiner::Sum);
  /// This device's coordinate over `axes`, times `scale`.
  Value coordinate(const Mesh &mesh, const Axes &axes, int64_t scale = 1);

  /// The rows of `table` that `indices` name. They are the first `numRowDims`
  /// dimensions in row-major order, and the indices take their place. A row
  /// that there is not is zero.
  Value take(Value table, Value indices, unsigned numRowDims = 1);
  /// `count` elements of a vector, from `first` on.
  Value window(Value vector, Value first, int64_t count);
  /// How many of `keys` have each value below `count`.
  Value histogram(Value keys, int64_t count);
  /// The positions of `keys` in their stable order.
  Value argsort(Value keys);
  Value invert(Value permutation);
  /// For each of `length` positions, the number of the run that it is in, given
  /// where the runs end.
  Value numberRuns(Value ends, int64_t length);
  /// The starts and the ends of the parts of some runs that lie from `low` to
  /// `high`, counted from `low`, as the two rows of a matrix.
  Value intersect(Value starts, Value ends, Value low, Value high);
  Value stack(Value starts, Value ends);

private:
  ImplicitLocOpBuilder &b;
};

} // namespace mlir::spmd

#endif // SPMD_UTILS_COUNTING_H
