//===- Shapes.cpp - Resolve sizes that only look dynamic ------------------===//
//
// torch-mlir casts the pieces of a `roll` to dynamic types before it joins
// them, and no upstream pattern undoes that.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

static void resolveInputs(tensor::ConcatOp op) {
  SmallVector<Value> sources = op.getInputs();
  llvm::SetVector<Operation *> casts;
  for (Value &source : sources) {
    if (auto erasure = source.getDefiningOp<tensor::CastOp>()) {
      casts.insert(erasure);
      source = erasure.getSource();
    }
  }
  auto fits = [&](Value source) {
    auto type = cast<TensorType>(source.getType());
    if (!type.hasStaticShape() || type.getRank() != op.getRank())
      return false;
    SmallVector<int64_t> shape(type.getShape());
    shape[op.getDim()] = op.getType().getDimSize(op.getDim());
    return shape == op.getType().getShape();
  };
  if (casts.empty() || !llvm::all_of(sources, fits) ||
      tensor::ConcatOp::inferResultType(
          op.getDim(), ValueRange(sources).getTypes()) != op.getType())
    return;
  op->setOperands(sources);
  for (Operation *erasure : casts)
    if (erasure->use_empty())
      erasure->erase();
}

bool spmd::hasDynamicShape(TypeRange types) {
  return llvm::any_of(types, [](Type type) {
    auto tensor = dyn_cast<TensorType>(type);
    return tensor && !tensor.hasStaticShape();
  });
}

void spmd::resolveShapes(func::FuncOp function) {
  bool isDynamic = false;
  function.walk([&](Operation *op) {
    isDynamic |= hasDynamicShape(op->getResultTypes());
    if (auto concat = dyn_cast<tensor::ConcatOp>(op))
      resolveInputs(concat);
  });
  if (!isDynamic || hasDynamicShape(function.getArgumentTypes()))
    return;

  // Canonicalization refines linalg ops, and keeps no attributes.
  walkProgram(function.front(), normalizeAnnotations);
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  for (StringRef name : {"arith", "linalg", "scf", "tensor"}) {
    context->getOrLoadDialect(name)->getCanonicalizationPatterns(patterns);
    for (RegisteredOperationName op : context->getRegisteredOperations())
      if (op.getDialectNamespace() == name)
        op.getCanonicalizationPatterns(patterns, context);
  }
  // Whatever stays dynamic is refused next, at its own line.
  (void)applyPatternsGreedily(function, std::move(patterns),
                              GreedyRewriteConfig().enableConstantCSE(false));
}
