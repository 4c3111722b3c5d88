//===- LoopNest.h - Tensors whose dimensions are loops ----------*- C++ -*-===//
//
// Our ops say by affine maps which elements they read, and StableHLO's take
// whole tensors. Naming each dimension by its loop, as an einsum does, turns
// the one into the other: transposes and broadcasts follow from the names.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXPORT_LOOPNEST_H
#define SPMD_LIB_EXPORT_LOOPNEST_H

#include "HloBuilder.h"

namespace mlir::spmd {

/// The numbers of some loops.
using Loops = SmallVector<int64_t>;

/// A tensor with a dimension for each of `loops`. It is the same along the
/// others.
struct Indexed {
  Indexed(Value tensor = {}, Loops loops = {})
      : tensor(tensor), loops(std::move(loops)) {}
  bool has(int64_t loop) const { return llvm::is_contained(loops, loop); }
  /// The dimension of each of `some`.
  Shape findDims(ArrayRef<int64_t> some) const;

  Value tensor;
  Loops loops;
};

/// A loop of size 1 is no dimension of any `Indexed`.
class LoopNest {
public:
  LoopNest(HloBuilder &b, Shape sizes) : b(b), sizes(std::move(sizes)) {}

  Shape getShape(ArrayRef<int64_t> loops) const;
  /// Those that `expr` or `map` depends on, in their order there.
  Loops getLoops(AffineExpr expr) const;
  Loops getLoops(AffineMap map) const;

  /// The elements of `tensor` at `map`: by slices where those can say it, and
  /// else by a gather.
  Indexed read(Value tensor, AffineMap map);
  /// The tensor of `shape` that has `value` at `map`, a projected permutation.
  Value write(const Indexed &value, AffineMap map, ArrayRef<int64_t> shape);
  /// `value` with exactly the dimensions `loops`, which include its own.
  Value spread(const Indexed &value, ArrayRef<int64_t> loops);
  /// All the loops of `values`, in an order that spares transposes.
  Loops unite(ArrayRef<Indexed> values) const;
  Indexed iota(int64_t loop);

  /// Gives `compute` the tensors of `operands`, each of one shape or of rank 0.
  Indexed map(ArrayRef<Indexed> operands,
              function_ref<Value(ValueRange)> compute);
  Indexed apply(StringRef name, ArrayRef<Indexed> operands);
  Indexed compare(StringRef direction, const Indexed &lhs, const Indexed &rhs);
  Indexed convert(const Indexed &value, Type type) {
    return {b.convert(value.tensor, type), value.loops};
  }
  /// Combines `value` over `loops`, whether it has them or not.
  Indexed reduce(const Indexed &value, ArrayRef<int64_t> loops,
                 Combiner combiner = Combiner::Sum);
  /// Sums products in `type`, over all their loops but `kept`.
  Indexed dot(Indexed lhs, Indexed rhs, ArrayRef<int64_t> kept, Type type,
              bool needsFullPrecision);
  /// What a product of that precision needs as an attribute.
  NamedAttribute getPrecision(bool isFull);

  HloBuilder &b;
  const Shape sizes;

private:
  Indexed evaluate(AffineExpr expr);
  Indexed gather(Value tensor, AffineMap map);
};

/// Those of `loops` that are among `others`, and those that are not.
Loops intersect(ArrayRef<int64_t> loops, ArrayRef<int64_t> others);
Loops subtract(ArrayRef<int64_t> loops, ArrayRef<int64_t> others);
Loops join(ArrayRef<Loops> lists);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_LOOPNEST_H
