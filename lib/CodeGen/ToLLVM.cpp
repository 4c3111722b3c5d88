//===- ToLLVM.cpp - Convert loops and scalars to LLVM ---------------------===//

#include "ToLLVM.h"
#include "cpu/MathFunctions.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

LogicalResult spmd::convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  prepareCpuMath(module);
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
