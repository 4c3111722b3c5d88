//===- UpstreamOps.cpp - Interpret linalg and tensor ops ------------------===//

#include "Interpreter.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

static int64_t evaluateAt(AffineExpr expr, ArrayRef<int64_t> loops) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return loops[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t x = evaluateAt(binary.getLHS(), loops),
          y = evaluateAt(binary.getRHS(), loops);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return x + y;
  case AffineExprKind::Mul:
    return x * y;
  case AffineExprKind::Mod:
    return llvm::mod(x, y);
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(x, y);
  default:
    return llvm::divideCeilSigned(x, y);
  }
}

void Interpreter::runLinalg(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Array> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    operands.push_back(isTensor(operand.get()) ? getArray(operand.get())
                                               : Array(Shape()));
    if (!isTensor(operand.get()))
      operands.back()[0] = getRegister(operand.get());
    if (op.isDpsInit(&operand))
      operands.back() = operands.back().clone();
  }
  // A sum is rounded once, at its end.
  Body body = compile(*op.getBlock(), isPlainReduction(op));
  size_t numInputs = op.getNumDpsInputs();
  SmallVector<Scalar *> elements(operands.size());
  auto locate = [&](size_t i) {
    int64_t offset = 0;
    for (auto [expr, size] : llvm::zip(maps[i].getResults(), operands[i].shape))
      offset = offset * size + evaluateAt(expr, loops);
    return &operands[i][offset];
  };

  // The last loop steps through memory, unless an index divides.
  Shape sizes(op.getStaticLoopRanges());
  bool steps = !sizes.empty() && llvm::all_of(maps, [](AffineMap map) {
    return llvm::all_of(map.getResults(), [&](AffineExpr expr) {
      return LinearIndex::get(expr, map.getNumDims()).has_value();
    });
  });
  int64_t length =
      steps ? std::exchange(sizes.back(), std::min<int64_t>(sizes.back(), 1))
            : 1;
  bool isFloatProduct = isContraction(op) &&
                        isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  Shape strides(operands.size());
  forEachPosition(sizes, [&](ArrayRef<int64_t> position) {
    loops.assign(position);
    for (auto [i, element] : llvm::enumerate(elements)) {
      element = locate(i);
      if (length > 1) {
        loops.back() = 1;
        strides[i] = locate(i) - element;
        loops.back() = 0;
      }
    }
    for (int64_t step = 0; step < length && isFloatProduct; ++step)
      elements[2][step * strides[2]].f +=
          elements[0][step * strides[0]].f * elements[1][step * strides[1]].f;
    for (int64_t step = 0; step < length && !isFloatProduct && !failed;
         ++step) {
      if (steps)
        loops.back() = step;
      for (auto [argument, element, stride] :
           llvm::zip(body.arguments, elements, strides))
        *argument = element[step * stride];
      body.run();
      for (auto [i, result] : llvm::enumerate(body.results))
        elements[numInputs + i][step * strides[numInputs + i]] = *result;
    }
  });
  for (auto [result, array] :
       llvm::zip(op->getResults(), llvm::drop_begin(operands, numInputs))) {
    Narrower narrow = getNarrower(result);
    for (int64_t i : llvm::seq(array.size()))
      array[i] = narrow(array[i]);
    getArray(result) = array;
  }
}

void Interpreter::runSoftmax(linalg::SoftmaxOp op) {
  Array array = getArray(op.getInput()).clone();
  Shape rows = array.shape;
  int64_t length = std::exchange(rows[op.getDimension()], 1);
  int64_t stride =
      llvm::product_of(ArrayRef(rows).drop_front(op.getDimension()));
  Narrower narrow = getNarrower(op.getInput());
  forEachPosition(rows, [&](ArrayRef<int64_t> position) {
    Scalar *row = &array.at(position);
    double greatest = -INFINITY, total = 0;
    for (int64_t i : llvm::seq(length))
      greatest = std::max(greatest, row[i * stride].f);
    for (int64_t i : llvm::seq(length))
      total += std::exp(row[i * stride].f - greatest);
    for (int64_t i : llvm::seq(length))
      row[i * stride] =
          narrow({.f = std::exp(row[i * stride].f - greatest) / total});
  });
  getArray(op->getResult(0)) = array;
}

void Interpreter::runElementwise(Operation *op) {
  ScalarFn fn = getScalarFn(op);
  Narrower narrow = getNarrower(op->getResult(0));
  Array result(getShape(op->getResult(0)));
  for (int64_t i : llvm::seq(result.size())) {
    Scalar x[3] = {};
    for (auto [element, operand] : llvm::zip(x, op->getOperands()))
      element = isTensor(operand) ? getArray(operand)[i] : getRegister(operand);
    result[i] = narrow(fn(x[0], x[1], x[2]));
  }
  getArray(op->getResult(0)) = result;
}

/// Visits the elements of `whole` that `op` names, with their number in the
/// slice.
void Interpreter::runSlice(OffsetSizeAndStrideOpInterface op,
                           const Array &whole,
                           function_ref<void(Scalar &, int64_t)> visit) {
  Shape offsets = getIndices(op.getMixedOffsets()),
        strides = getIndices(op.getMixedStrides());
  int64_t number = 0;
  forEachPosition(op.getStaticSizes(), [&](ArrayRef<int64_t> position) {
    Shape at = offsets;
    for (auto [index, stride, i] : llvm::zip(at, strides, position))
      index += stride * i;
    if (!whole.contains(at))
      return fail(op, "this slice is outside its tensor");
    visit(whole.at(at), number++);
  });
}

bool Interpreter::runTensorOp(Operation *op) {
  using namespace tensor;
  Value value = op->getResult(0);
  if (op->getNumResults() != 1)
    return false;
  Array result(getShape(value));
  auto generate = [&](Block &block) {
    Body body = compile(block);
    forEachPosition(result.shape, [&](ArrayRef<int64_t> position) {
      for (auto [argument, index] : llvm::zip(body.arguments, position))
        argument->i = index;
      body.run();
      result.at(position) = *body.results[0];
    });
  };
  auto place = [&](const Array &part, ArrayRef<int64_t> starts) {
    forEachPosition(part.shape, [&](ArrayRef<int64_t> position) {
      Shape at(starts);
      for (auto [index, i] : llvm::zip(at, position))
        index += i;
      if (result.contains(at))
        result.at(at) = part.at(position);
    });
  };
  bool isKnown = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([](EmptyOp) {})
      .Case([&](arith::ConstantOp constant) {
        HostTensor host(getTensorSpec(value.getType()));
        llvm::copy(*getElementBytes(cast<ElementsAttr>(constant.getValue())),
                   host.data());
        result = fromHost(host, value.getType());
      })
      .Case<CastOp, CollapseShapeOp, ExpandShapeOp, ReshapeOp, BarrierOp,
            ConstraintOp, ReshardOp>(
          [&](auto) { result.elements = getArray(op->getOperand(0)).elements; })
      .Case([&](ExtractSliceOp slice) {
        runSlice(slice, getArray(slice.getSource()),
                 [&](Scalar &element, int64_t i) { result[i] = element; });
      })
      .Case([&](InsertSliceOp slice) {
        Array source = getArray(slice.getSource());
        result = getArray(slice.getDest()).clone();
        runSlice(slice, result,
                 [&](Scalar &element, int64_t i) { element = source[i]; });
      })
      .Case([&](InsertOp insert) {
        result = getArray(insert.getDest()).clone();
        Shape position = getIndices(getAsOpFoldResult(insert.getIndices()));
        if (!result.contains(position))
          return fail(op, "this index is outside its tensor");
        result.at(position) = getRegister(insert.getScalar());
      })
      .Case([&](ConcatOp concat) {
        Shape starts(result.shape.size());
        for (const Array &input : getArrays(concat.getInputs())) {
          place(input, starts);
          starts[concat.getDim()] += input.shape[concat.getDim()];
        }
      })
      .Case([&](PadOp pad) {
        generate(*pad.getBody());
        place(getArray(pad.getSource()), getIndices(pad.getMixedLowPad()));
      })
      .Case([&](GenerateOp op) { generate(op.getBody().front()); })
      .Case<SplatOp, FromElementsOp>([&](auto) {
        for (int64_t i : llvm::seq(result.size()))
          result[i] = getRegister(op->getOperand(i % op->getNumOperands()));
      })
      .Default([&](Operation *) { isKnown = false; });
  getArray(value) = result;
  return isKnown;
}
