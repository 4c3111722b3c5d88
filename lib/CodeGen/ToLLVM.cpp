//===- ToLLVM.cpp - Convert loops and scalars to LLVM ---------------------===//

#include "ToLLVM.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

/// Upstream's expansion takes a denormal for the least normal number.
static void scaleDenormals(math::LogOp op) {
  using namespace arith;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value x = op.getOperand();
  auto real = [&](float value) -> Value {
    return ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  Value isTiny = CmpFOp::create(b, CmpFPredicate::OLT, x, real(0x1p-126));
  op.setOperand(
      SelectOp::create(b, isTiny, MulFOp::create(b, x, real(0x1p24)), x));
  Value excess =
      SelectOp::create(b, isTiny, real(24 * llvm::numbers::ln2), real(0));
  b.setInsertionPointAfter(op);
  auto result = SubFOp::create(b, op, excess);
  op.getResult().replaceAllUsesExcept(result, result);
}

/// Upstream's expansion takes -0 to +0.
static void keepSign(math::ErfOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  b.setInsertionPointAfter(op);
  auto result = math::CopySignOp::create(b, op, op.getOperand());
  op.getResult().replaceAllUsesExcept(result, result);
}

/// Upstream's expansion is off by up to 40 units in the last place. This takes
/// off a multiple of pi/4, which leaves an angle whose series is short.
static void expandAtan(math::AtanOp op) {
  using namespace arith;
  using llvm::numbers::pi, llvm::numbers::sqrt2;
  constexpr int kLastPower = 17;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto real = [&](float value) -> Value {
    return ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  Value x = math::AbsFOp::create(b, op.getOperand()), one = real(1);
  Value isLow = CmpFOp::create(b, CmpFPredicate::OLT, x, real(sqrt2 - 1)),
        isHigh = CmpFOp::create(b, CmpFPredicate::OGT, x, real(sqrt2 + 1));
  auto choose = [&](Value low, Value middle, Value high) -> Value {
    return SelectOp::create(b, isLow, low,
                            SelectOp::create(b, isHigh, high, middle));
  };
  Value rise = choose(x, SubFOp::create(b, x, one), real(-1));
  Value slope =
      DivFOp::create(b, rise, choose(one, AddFOp::create(b, x, one), x));
  Value square = MulFOp::create(b, slope, slope), series = real(0);
  for (int power = kLastPower; power > 0; power -= 2)
    series =
        SubFOp::create(b, real(1.0 / power), MulFOp::create(b, square, series));
  Value base = choose(real(0), real(pi / 4), real(pi / 2));
  Value angle = AddFOp::create(b, base, MulFOp::create(b, slope, series));
  op.replaceAllUsesWith(
      math::CopySignOp::create(b, angle, op.getOperand()).getResult());
  op.erase();
}

LogicalResult spmd::convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  module.walk([](Operation *op) {
    if (auto log = dyn_cast<math::LogOp>(op); log && log.getType().isF32())
      scaleDenormals(log);
    else if (auto erf = dyn_cast<math::ErfOp>(op))
      keepSign(erf);
    else if (auto atan = dyn_cast<math::AtanOp>(op);
             atan && atan.getType().isF32())
      expandAtan(atan);
  });
  // A call of the C library would keep a loop from being vectorized, and so
  // would LLVM's own conversions of bf16.
  RewritePatternSet expansions(context);
  populateMathPolynomialApproximationPatterns(expansions, [](StringRef name) {
    return llvm::is_contained(
        {"erf", "erfc", "exp", "expm1", "log", "log1p", "tanh"},
        name.rsplit('.').second.empty() ? name : name.rsplit('.').second);
  });
  arith::populateExpandBFloat16Patterns(expansions);
  return convertToLLVM(module, LLVMTypeConverter(context),
                       std::move(expansions), RewritePatternSet(context));
}

LogicalResult spmd::convertToLLVM(Operation *module,
                                  const LLVMTypeConverter &types,
                                  RewritePatternSet expansions,
                                  RewritePatternSet conversions) {
  arith::populateCeilFloorDivExpandOpsPatterns(expansions);
  if (failed(applyPatternsGreedily(
          module, std::move(expansions),
          GreedyRewriteConfig().setRegionSimplificationLevel(
              GreedySimplifyRegionLevel::Disabled))))
    return emitError(module->getLoc(),
                     "expanding math functions did not converge");

  populateSCFToControlFlowConversionPatterns(conversions);
  cf::populateControlFlowToLLVMConversionPatterns(types, conversions);
  arith::populateArithToLLVMConversionPatterns(types, conversions);
  populateMathToLLVMConversionPatterns(types, conversions);
  ub::populateUBToLLVMConversionPatterns(types, conversions);
  LLVMConversionTarget target(*module->getContext());
  target.addLegalOp(module->getName());
  target.addLegalDialect("nvvm");
  if (failed(applyFullConversion(module, target, std::move(conversions))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module->walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}
