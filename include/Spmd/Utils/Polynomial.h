//===- Polynomial.h - Laurent polynomials -----------------------*- C++ -*-===//

#ifndef SPMD_UTILS_POLYNOMIAL_H
#define SPMD_UTILS_POLYNOMIAL_H

#include "mlir/Support/LLVM.h"

#include <map>
#include <optional>

namespace mlir::spmd {

struct Variable {
  int id;
  /// It is 0 or 1, and so equals its square.
  bool isIndicator = false;

  auto operator<=>(const Variable &) const = default;
};

/// The power of each variable. It may be negative, but is never zero.
using Monomial = std::map<Variable, int>;

/// Expressions that differ only in how they are bracketed, ordered or factored
/// are one polynomial.
struct Polynomial {
  Polynomial(double constant = 0) { add({}, constant); }
  Polynomial(Variable variable) { add({{variable, 1}}, 1); }

  void add(const Monomial &monomial, double coefficient);
  std::optional<double> getConstant() const;
  /// Present if this is one variable, alone.
  std::optional<Variable> getVariable() const;
  /// In order, each once.
  SmallVector<Variable> getVariables() const;
  /// Present if there is one term, which cannot be zero by an indicator.
  std::optional<Polynomial> invert() const;
  Polynomial substitute(Variable indicator, bool value) const;
  /// The number that this is a multiple of `other` by, unless that is zero.
  std::optional<double> divide(const Polynomial &other) const;

  bool operator==(const Polynomial &) const = default;

  /// No coefficient is zero.
  std::map<Monomial, double> terms;
};

Polynomial operator+(Polynomial a, const Polynomial &b);
Polynomial operator-(const Polynomial &a, const Polynomial &b);
Polynomial operator*(const Polynomial &a, const Polynomial &b);

} // namespace mlir::spmd

#endif // SPMD_UTILS_POLYNOMIAL_H
