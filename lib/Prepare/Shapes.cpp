//===- Shapes.cpp - Resolve sizes that only look dynamic ------------------===//
//
// torch-mlir casts the pieces of a `roll` to dynamic types before it joins
// them, and no upstream pattern undoes that.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Prepare/Prepare.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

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

void spmd::resolveShapes(Operation *function) { function->walk(resolveInputs); }
