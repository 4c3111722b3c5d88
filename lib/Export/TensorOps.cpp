//===- TensorOps.cpp - Constants, slices and reshapes ---------------------===//

#include "Exporter.h"
#include "Spmd/Dialect/Constants.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

static Value exportConstant(HloBuilder &b, arith::ConstantOp op) {
  if (TypedAttr splat = getSplatValue(op))
    return b.splat(splat, getShape(op));
  // A resource would be lost to a reader that merges modules.
  std::string bytes = *getElementBytes(cast<ElementsAttr>(op.getValue()));
  auto type = cast<RankedTensorType>(b.convertType(op.getType()));
  if (type.getElementType().isInteger(1))
    return b.constant(
        DenseElementsAttr::get(type, llvm::to_vector_of<bool>(bytes)));
  return b.constant(
      DenseElementsAttr::getFromRawBuffer(type, {bytes.data(), bytes.size()}));
}

static Value exportInsertSlice(Exporter &exporter, tensor::InsertSliceOp op) {
  HloBuilder &b = exporter.b;
  Value source = exporter.get(op.getSource()),
        dest = exporter.get(op.getDest());
  auto pad = [&](Value value, Value padding) {
    return b.pad(value, padding, getShape(dest), op.getStaticOffsets(),
                 op.getStaticStrides());
  };
  // XLA folds a pad into the convolution or the pooling that reads it.
  if (TypedAttr splat = getSplatValue(op.getDest()))
    return pad(source, b.splat(splat));
  Value zero = b.integer(source.getType(), 0);
  if (op.getDest().getDefiningOp<tensor::EmptyOp>())
    return pad(source, zero);
  if (op.hasUnitStride())
    return b.dynamicUpdateSlice(
        dest, source,
        llvm::map_to_vector(op.getStaticOffsets(),
                            [&](int64_t offset) { return b.index(offset); }));
  Value isInserted = pad(b.splat(b.getBoolAttr(true), getShape(source)),
                         b.splat(b.getBoolAttr(false)));
  return b.select(isInserted, pad(source, zero), dest);
}

Values spmd::exportTensorOp(Exporter &exporter, Operation *op) {
  using namespace tensor;
  HloBuilder &b = exporter.b;
  Values x = exporter.get(op->getOperands());
  return {llvm::TypeSwitch<Operation *, Value>(op)
              .Case([&](arith::ConstantOp op) { return exportConstant(b, op); })
              .Case([&](EmptyOp op) { return b.zeros(op.getType()); })
              .Case([&](ExtractOp) { return x[0]; })
              .Case<CollapseShapeOp, ExpandShapeOp>(
                  [&](auto op) { return b.reshape(x[0], getShape(op)); })
              .Case([&](ConcatOp op) { return b.concatenate(x, op.getDim()); })
              .Case([&](ExtractSliceOp op) {
                return b.slice(x[0], getShape(op), op.getStaticOffsets(),
                               op.getStaticStrides());
              })
              .Case([&](InsertSliceOp op) {
                return exportInsertSlice(exporter, op);
              })
              .Default([&](Operation *) {
                exporter.fail(op) << "has no counterpart in StableHLO";
                return Value();
              })};
}

Values spmd::exportSlice(Exporter &exporter, SliceOp op) {
  HloBuilder &b = exporter.b;
  Values starts;
  Shape padded;
  for (auto [axes, size] :
       llvm::zip(exporter.mesh.resolve(op.getDims()), getShape(op))) {
    starts.push_back(
        axes.empty() ? Value()
                     : b.apply("multiply", exporter.getCoordinate(axes), size));
    padded.push_back(size * axes.getSize());
  }
  return {b.dynamicSlice(b.grow(exporter.get(op.getInput()), padded), starts,
                         getShape(op))};
}
