//===- Algebra.h - The formula that a tensor computes -----------*- C++ -*-===//
//
// Frameworks write one softmax and its gradient in many ways. As polynomials in
// a few atoms, such as the exponentials and their sum, those are all the same.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_TRANSFORMS_ATTENTION_ALGEBRA_H
#define SPMD_LIB_TRANSFORMS_ATTENTION_ALGEBRA_H

#include "Conditions.h"
#include "Spmd/Utils/Polynomial.h"

#include <deque>

namespace mlir::spmd::attention {

/// What a variable of a formula stands for.
struct Atom {
  enum Kind {
    /// `tensors[0]`, which does not come from scores.
    Tensor,
    /// `tensors[0]`, which comes from scores in a way that is not understood.
    Unknown,
    /// `fill`, which is too far below zero to be a coefficient.
    Fill,
    /// `condition`, as 0 or 1.
    Indicator,
    /// The dot product of the two `tensors`. Only the second depends on the
    /// key.
    Dot,
    /// These are of `argument`. The last two combine it over the keys.
    Exp,
    Tanh,
    RowMax,
    RowSum
  };
  Kind kind;
  /// Of `Exp`, the result where it was first seen. It plays no part in
  /// equality.
  SmallVector<Element, 2> tensors;
  Polynomial argument;
  double fill = 0;
  Condition condition;
};

/// Gives formulas for the elements of scores and of what comes from them.
class Algebra {
public:
  /// `sizes` are those of the loops of the scores. Unless `expandsMasks`, a
  /// tensor of floats is a variable even if it was made from conditions.
  Algebra(const Dataflow &dataflow, ArrayRef<int64_t> sizes, int keys,
          bool expandsMasks)
      : dataflow(dataflow), sizes(sizes), keys(keys),
        expandsMasks(expandsMasks) {}

  const Polynomial &evaluate(const Element &tensor);
  Polynomial sumOverKeys(const Polynomial &term);

  const Atom &operator[](Variable variable) const { return atoms[variable.id]; }
  /// The variables of `formula` that are of `kind`.
  SmallVector<Variable> find(const Polynomial &formula, Atom::Kind kind) const;
  bool variesWithKeys(Variable variable) const;
  /// Whether it comes from a dot product.
  bool hasScores(const Polynomial &formula) const;

  /// The types that scores have been rounded to.
  llvm::SmallSetVector<Type, 2> roundings;
  /// The first pin of scores, if any.
  Operation *pin = nullptr;

private:
  Variable intern(Atom atom);
  Polynomial getNumber(double number);
  std::optional<Polynomial> evaluateTensor(const Element &tensor);
  std::optional<Polynomial> evaluateDot(linalg::GenericOp op,
                                        const Element &result);
  std::optional<Polynomial> evaluateScalar(const Element &scalar);
  std::optional<Polynomial> evaluateIndicator(const Element &element,
                                              bool value);
  bool readsScores(const Element &tensor);

  const Dataflow &dataflow;
  ArrayRef<int64_t> sizes;
  int keys;
  bool expandsMasks;
  std::deque<Atom> atoms;
  std::map<Element, Polynomial> formulas;
  /// Of the tensors that are being evaluated, innermost last.
  SmallVector<Element> pending;
  unsigned numScalars = 0;
};

} // namespace mlir::spmd::attention

#endif // SPMD_LIB_TRANSFORMS_ATTENTION_ALGEBRA_H
