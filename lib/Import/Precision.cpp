//===- Precision.cpp - Precision, algorithms and accuracy -----------------===//

#include "Importer.h"
#include "Spmd/Utils/NarrowTypes.h"

using namespace mlir;
using namespace mlir::spmd;

static bool holds(Type wide, Type narrow) {
  return APFloat::isRepresentableBy(cast<FloatType>(narrow).getFloatSemantics(),
                                    cast<FloatType>(wide).getFloatSemantics());
}

/// The narrowest float that holds every value of two others.
static Type join(Type a, Type b) {
  return holds(a, b) ? a : holds(b, a) ? b : Float32Type::get(a.getContext());
}

static FloatType getAlgorithmType(SourceOp &op, StringRef field) {
  auto attr =
      dyn_cast_or_null<TypeAttr>(op.getAttr(("algorithm." + field).str()));
  bool isKnown =
      attr && isa<Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type,
                  FloatTF32Type, Float32Type, Float64Type>(attr.getValue());
  op.expect(isKnown, "an algorithm whose '" + field +
                         "' is f8E4M3FN, f8E5M2, f16, bf16, tf32, f32 or f64");
  return isKnown ? cast<FloatType>(attr.getValue()) : op.b.getF32Type();
}

ProductPrecision::ProductPrecision(SourceOp &op)
    : accumulatorType(op.getElementType()) {
  if (auto config = dyn_cast_or_null<ArrayAttr>(op.getAttr("precision_config")))
    for (Attribute level : config) {
      auto name = dyn_cast<StringAttr>(level);
      op.expect(name && llvm::is_contained({"DEFAULT", "HIGH", "HIGHEST"},
                                           name.getValue()),
                "a precision of DEFAULT, HIGH or HIGHEST");
      forbidsTf32 |= name && name == "HIGHEST";
    }

  SmallVector<Type> floats;
  for (auto [side, operand] : llvm::enumerate(op.operands)) {
    Type type = getElementTypeOrSelf(operand);
    if (!isa<FloatType>(type))
      continue;
    floats.push_back(type);
    if (!op.getAttr("algorithm"))
      continue;
    FloatType rounded = getAlgorithmType(op, side == 0 ? "lhs_precision_type"
                                                       : "rhs_precision_type");
    // Several products of parts approximate one in f32, so that serves.
    if (op.getInt("algorithm.num_primitive_operations", 1, INT32_MAX, 1) > 1)
      rounded = cast<FloatType>(join(rounded, op.b.getF32Type()));
    forbidsTf32 |= rounded.isF32();
    if (!holds(rounded, type))
      operandTypes[side] = rounded;
    // Every sum is accumulated in f32 at least.
    Type accumulation = getAlgorithmType(op, "accumulation_type");
    if (accumulation.isF64() || operandTypes[side])
      floats.back() = join(accumulation, join(rounded, op.b.getF32Type()));
  }
  for (Type type : floats)
    accumulatorType =
        isa<FloatType>(accumulatorType) ? join(accumulatorType, type) : type;
  if (isNarrow(accumulatorType))
    accumulatorType = accumulatorType.isInteger() ? Type(op.b.getI32Type())
                                                  : op.b.getF32Type();
}

Value ProductPrecision::roundOperand(ImplicitLocOpBuilder &b, unsigned side,
                                     Value tensor) const {
  FloatType type = operandTypes[side];
  if (!type)
    return tensor;
  if (!type.isTF32())
    return convertTensor(b, tensor, false, type, false);
  return buildElementwise(
      b, getShape(tensor), b.getF32Type(), {tensor},
      [&](ImplicitLocOpBuilder &at, ValueRange x) {
        return reducePrecision(
            at, convertScalar(at, x[0], false, at.getF32Type(), false),
            /*exponent=*/8, /*mantissa=*/10);
      });
}

Type spmd::getAccurateType(SourceOp &op, Type type) {
  auto mode = dyn_cast_or_null<StringAttr>(op.getAttr("result_accuracy.mode"));
  if (!mode || mode == "DEFAULT" || !isa<FloatType>(type))
    return type;
  // Rounding from f64 errs by under one unit. In f64 itself, the C library and
  // libdevice promise two.
  int64_t ulps = type.isF64() ? 2 : 1;
  auto rtol = dyn_cast_or_null<FloatAttr>(op.getAttr("result_accuracy.rtol"));
  double error =
      std::ldexp(ulps, 1 - int(cast<FloatType>(type).getFPMantissaWidth()));
  op.expect(mode == "HIGHEST" ||
                op.getInt("result_accuracy.ulps", 0, INT64_MAX, 0) >= ulps ||
                (rtol && rtol.getValueAsDouble() >= error),
            "a 'result_accuracy' that allows " + Twine(ulps) +
                " ulps or more, as 'ulps' or as 'rtol'; no less is promised");
  return op.b.getF64Type();
}
