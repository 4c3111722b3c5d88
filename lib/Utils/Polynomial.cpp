//===- Polynomial.cpp - Laurent polynomials -------------------------------===//

#include "Spmd/Utils/Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cmath>
#include <set>

using namespace mlir;
using namespace mlir::spmd;

/// Coefficients are products of the same few constants, in different orders.
static bool areClose(double a, double b) {
  return std::abs(a - b) <= 1e-12 * std::abs(a);
}

void Polynomial::add(const Monomial &monomial, double coefficient) {
  double &sum = terms[monomial];
  if (areClose(sum, -coefficient))
    terms.erase(monomial);
  else
    sum += coefficient;
}

std::optional<double> Polynomial::getConstant() const {
  return terms.empty() ? 0 : divide(1);
}

std::optional<Variable> Polynomial::getVariable() const {
  SmallVector<Variable> all = getVariables();
  if (all.size() != 1 || *this != all.front())
    return std::nullopt;
  return all.front();
}

SmallVector<Variable> Polynomial::getVariables() const {
  std::set<Variable> all;
  for (const Monomial &monomial : llvm::make_first_range(terms))
    for (auto [variable, power] : monomial)
      all.insert(variable);
  return llvm::to_vector(all);
}

std::optional<Polynomial> Polynomial::invert() const {
  if (terms.size() != 1)
    return std::nullopt;
  Monomial monomial = terms.begin()->first;
  for (auto &[variable, power] : monomial) {
    if (variable.isIndicator)
      return std::nullopt;
    power = -power;
  }
  Polynomial inverse;
  inverse.add(monomial, 1 / terms.begin()->second);
  return inverse;
}

Polynomial Polynomial::substitute(Variable indicator, bool value) const {
  Polynomial result;
  for (const auto &[monomial, coefficient] : terms) {
    Monomial rest = monomial;
    if (!rest.erase(indicator) || value)
      result.add(rest, coefficient);
  }
  return result;
}

std::optional<double> Polynomial::divide(const Polynomial &other) const {
  if (terms.empty() || terms.size() != other.terms.size())
    return std::nullopt;
  double ratio = terms.begin()->second / other.terms.begin()->second;
  for (auto [own, theirs] : llvm::zip(terms, other.terms))
    if (own.first != theirs.first ||
        !areClose(own.second, ratio * theirs.second))
      return std::nullopt;
  return areClose(ratio, 1) ? 1 : ratio;
}

Polynomial spmd::operator+(Polynomial a, const Polynomial &b) {
  for (const auto &[monomial, coefficient] : b.terms)
    a.add(monomial, coefficient);
  return a;
}

Polynomial spmd::operator-(const Polynomial &a, const Polynomial &b) {
  return a + -1 * b;
}

static Monomial multiply(Monomial a, const Monomial &b) {
  for (auto [variable, power] : b)
    if ((a[variable] = variable.isIndicator ? 1 : a[variable] + power) == 0)
      a.erase(variable);
  return a;
}

Polynomial spmd::operator*(const Polynomial &a, const Polynomial &b) {
  Polynomial product;
  for (const auto &[x, p] : a.terms)
    for (const auto &[y, q] : b.terms)
      product.add(multiply(x, y), p * q);
  return product;
}
