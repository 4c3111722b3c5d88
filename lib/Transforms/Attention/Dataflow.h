//===- Dataflow.h - Follow an element through a program ---------*- C++ -*-===//

#ifndef SPMD_LIB_TRANSFORMS_ATTENTION_DATAFLOW_H
#define SPMD_LIB_TRANSFORMS_ATTENTION_DATAFLOW_H

#include "../Stacks.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::spmd::attention {

/// For each dimension of a tensor, or each loop of an op, the number of the
/// loop of the attention that runs along it.
using Loops = SmallVector<int, 6>;
/// In `Loops`: a dimension of size 1, and one that the scores lack.
constexpr int kUnit = -1, kExtra = -2;

/// One element, as a function of the attention's loops. `value` is a tensor, or
/// else a scalar in the body of a generic op, whose loops `loops` then are.
struct Element {
  Value value;
  Loops loops;

  bool has(int loop) const { return llvm::is_contained(loops, loop); }
  unsigned getNumLoops() const {
    return loops.size() - llvm::count(loops, kUnit);
  }
  /// Of the scalar op that makes `value`.
  Element getOperand(unsigned index) const {
    return {value.getDefiningOp()->getOperand(index), loops};
  }
  bool operator==(const Element &) const = default;
  bool operator<(const Element &other) const {
    return std::pair(value.getImpl(), loops) <
           std::pair(other.value.getImpl(), other.loops);
  }
};

/// The loops of the generic op that owns `operand`, if that is indexed by
/// `loops`. Those that it does not determine are `extra`, of which there must
/// be at most one.
std::optional<Loops> inferLoops(OpOperand &operand, ArrayRef<int> loops,
                                int extra = kExtra);
/// The element of `operand` that its generic op reaches with `opLoops`.
std::optional<Element> getElement(OpOperand &operand, ArrayRef<int> opLoops);
/// The same element of `reshaped`, if that differs in dimensions of size 1
/// only.
std::optional<Element> getReshaped(const Element &tensor, Value reshaped);
/// What the reduction `op` combines with its running value, if it starts from
/// nothing and applies `combiner`.
Value getReducedTerm(linalg::GenericOp op, Combiner combiner);

/// Sees through whatever passes elements on unchanged.
class Dataflow {
public:
  explicit Dataflow(func::FuncOp function);

  /// The element that `element` is a copy of, if any. That of an elementwise
  /// op's result is the scalar that its body yields.
  std::optional<Element> getSource(const Element &element) const;
  /// The last of the chain of sources.
  Element getOrigin(Element element) const;

  /// How far `strip` goes.
  enum Reach { Layouts, Broadcasts, Boundaries };
  /// The earliest tensor that `element` was widened or copied from. Pins,
  /// barriers and stacks are boundaries.
  Element strip(Element element, Reach reach) const;

  /// Whether the two have the same value, even if one computes it again.
  bool areEqual(const Element &a, const Element &b) const;

  /// Where the backward loop reads what `write` stacks.
  ArrayRef<GatherOp> getReads(Operation *write) const;

  /// By forward loop.
  llvm::MapVector<scf::ForOp, SmallVector<Stack>> stacks;

private:
  bool areComputedAlike(Value a, Value b, unsigned depth) const;
  bool areEqual(const Element &a, const Element &b, unsigned depth) const;

  /// By their writes and their reads.
  DenseMap<Operation *, Stack> stackOf;
  mutable DenseMap<std::pair<Value, Value>, bool> compared;
};

} // namespace mlir::spmd::attention

#endif // SPMD_LIB_TRANSFORMS_ATTENTION_DATAFLOW_H
