//===- SpecialFunctions.cpp - Functions that `math` lacks -----------------===//
//
// Each is computed in f64, so that one formula serves every type. Only the
// inverse of erf, which draws every normal random number, has one for f32 too.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::numbers::pi;
using Is = arith::CmpFPredicate;

namespace {
/// A float whose operators emit ops.
struct Real {
  ImplicitLocOpBuilder *b;
  Value value;

  static Real getOperand(Scalars x, Type type) {
    return {&x.b, convertScalar(x.b, x[0], false, type, false)};
  }
  static Real getOperand(Scalars x) { return getOperand(x, x.b.getF64Type()); }
  Value narrow(Type type) const {
    return convertScalar(*b, value, false, type, false);
  }
  Real with(Real other) const { return other; }
  Real with(double number) const {
    return {b, arith::ConstantOp::create(
                   *b, b->getFloatAttr(value.getType(), number))};
  }
  template <typename OpT, typename... Others>
  Real apply(Others... others) const {
    return {b, OpT::create(*b, value, with(others).value...)};
  }
  Real operator+(auto other) const { return apply<arith::AddFOp>(other); }
  Real operator-(auto other) const { return apply<arith::SubFOp>(other); }
  Real operator*(auto other) const { return apply<arith::MulFOp>(other); }
  Real operator/(auto other) const { return apply<arith::DivFOp>(other); }
  Real abs() const { return apply<math::AbsFOp>(); }
  Real log() const { return apply<math::LogOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }

  /// `yes` where this compares so with `bound`, and `no` elsewhere.
  Real choose(Is predicate, double bound, auto yes, auto no) const {
    Value test = arith::CmpFOp::create(*b, predicate, value, with(bound).value);
    Value first = with(yes).value, second = with(no).value;
    return {b, arith::SelectOp::create(*b, test, first, second)};
  }
  /// With the highest power first.
  Real polynomial(ArrayRef<double> coefficients) const {
    Real sum = with(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = sum * *this + coefficient;
    return sum;
  }
};
} // namespace

/// With w = -log(1 - x^2), the result over x is smooth in w, and in the tails
/// in the root of w, as Giles found. These are its Chebyshev interpolants for w
/// from 0 to 4, and from there to 16, which no f32 below 1 passes.
static Real getInverseErfOfF32(Real x) {
  Real one = x.with(1), w = ((one - x) * (one + x)).log() * -1;
  Real middle = (w - 2).polynomial(
      {2.25826039e-07, -4.33696998e-06, 7.80033604e-06, 0.00021460681,
       -0.00169232058, -0.00196708298, 0.24976809, 1.37721508});
  Real tail =
      (w.sqrt() - 3)
          .polynomial({0.000134189449, -0.000322265965, -8.37801597e-05,
                       0.00149828182, -0.00358238384, 0.00568298623,
                       -0.0076408406, 0.00944563125, 1.00167522, 2.8329768});
  return x * x.abs().choose(Is::OEQ, 1, INFINITY,
                            w.choose(Is::OLT, 4, middle, tail));
}

Value spmd::convertInverseErf(Scalars operands) {
  if (!operands[0].getType().isF64())
    return getInverseErfOfF32(
               Real::getOperand(operands, operands.b.getF32Type()))
        .narrow(operands.type);
  // Winitzki's estimate, good to 0.2%, refined by Halley's method.
  Real x = Real::getOperand(operands), y = x.abs(), one = y.with(1);
  constexpr double a = 0.147;
  Real log = (y * y * -1).apply<math::Log1pOp>();
  Real t = log * 0.5 + 2 / (pi * a);
  Real root = ((t * t - log / a).sqrt() - t).sqrt();
  for (int steps = 3; steps > 0; --steps) {
    // Near 1 the error is taken from the complement, which keeps its digits.
    Real error = y.choose(Is::OGT, 0.5, one - y - root.apply<math::ErfcOp>(),
                          root.apply<math::ErfOp>() - y);
    Real step = error * (llvm::numbers::sqrtpi / 2) *
                (root * root).apply<math::ExpOp>();
    root = root - step / (root * step + 1);
  }
  root = y.choose(Is::OEQ, 1, INFINITY, root);
  return root.apply<math::CopySignOp>(x).narrow(operands.type);
}

/// The gamma functions step their argument up by this much, to where Stirling's
/// series has converged.
static constexpr int kSteps = 12;

/// The angle of the reflection formulas, less whole turns so that it is exact.
static Real getAngle(Real x) { return (x - x.apply<math::RoundOp>()) * pi; }

Value spmd::convertLogGamma(Scalars operands) {
  Real x = Real::getOperand(operands), size = x.abs();
  // Only a small argument steps, since the product would overflow.
  Real product = size;
  for (int step = 1; step < kSteps; ++step)
    product = product * (size + step);
  Real z = size.choose(Is::OLT, kSteps, size + kSteps, size);
  Real series = (z.with(1) / (z * z))
                    .polynomial({-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                 1.0 / 1260, -1.0 / 360, 1.0 / 12});
  Real result = (z - 0.5) * (z.log() - 1) + (std::log(2 * pi) - 1) / 2 +
                series / z - size.choose(Is::OLT, kSteps, product.log(), 0);
  result = size.choose(Is::OEQ, 1, 0, size.choose(Is::OEQ, 2, 0, result));
  Real sine = getAngle(x).apply<math::SinOp>().abs();
  Real reflected = x.with(std::log(pi)) - sine.log() - size.log() - result;
  result = x.choose(Is::OLT, 0, sine.choose(Is::UEQ, 0, INFINITY, reflected),
                    result);
  return result.narrow(operands.type);
}

Value spmd::convertDigamma(Scalars operands) {
  Real x = Real::getOperand(operands), one = x.with(1);
  Real start = x.choose(Is::OLE, 0, one - x, x), z = start + kSteps;
  Real series = (one / (z * z))
                    .polynomial({-691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  Real result = z.log() - z.with(0.5) / z - series;
  for (int step = 0; step < kSteps; ++step)
    result = result - one / (start + step);
  Real tangent = getAngle(x).apply<math::TanOp>();
  Real reflected =
      tangent.choose(Is::OEQ, 0, NAN, result - x.with(pi) / tangent);
  return x.choose(Is::OLE, 0, reflected, result).narrow(operands.type);
}
