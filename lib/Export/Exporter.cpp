//===- Exporter.cpp - Walk a per-device program ---------------------------===//

#include "Exporter.h"
#include "Scalars.h"
#include "Spmd/Utils/Program.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

InFlightDiagnostic Exporter::fail(Operation *op) {
  hasFailed = true;
  return emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

Values Exporter::get(ValueRange originals) const {
  return llvm::map_to_vector(originals,
                             [&](Value original) { return get(original); });
}

Value Exporter::getCoordinate(const Axes &axes) {
  if (axes.empty())
    return b.index(0);
  Value device = b.convert(
      b.emit("partition_id", {}, {}, b.getIntegerType(32, /*isSigned=*/false)),
      b.getI64Type());
  Value coordinate;
  for (Axis axis : axes) {
    Value digit =
        b.apply("remainder", b.apply("divide", device, axis.stride), axis.size);
    coordinate =
        coordinate ? b.apply("add", {b.apply("multiply", coordinate, axis.size),
                                     digit})
                   : digit;
  }
  return coordinate;
}

Value Exporter::lookUp(ArrayRef<int64_t> byDevice) {
  if (llvm::all_equal(byDevice))
    return b.index(byDevice.front());
  Value table = b.constant(b.getI64TensorAttr(byDevice));
  return b.reshape(b.dynamicSlice(table, getCoordinate(mesh.getAxes()), 1), {});
}

Indexed Exporter::evaluateOp(Operation *op, ArrayRef<Indexed> operands,
                             LoopNest &nest) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return b.splat(constant.getValue());
  if (auto coordinate = dyn_cast<CoordinateOp>(op))
    return getCoordinate(mesh.resolve(coordinate.getAxes()));
  return nest.map(operands, [&](ValueRange x) {
    if (Value result = exportScalarOp(b, op, x))
      return result;
    fail(op) << "has no counterpart in StableHLO";
    return b.zeros(op->getNumResults() ? op->getResult(0).getType()
                                       : b.getI1Type());
  });
}

DenseMap<Value, Indexed>
Exporter::evaluate(Block &body, ArrayRef<Indexed> arguments, LoopNest &nest,
                   function_ref<Indexed(int64_t)> getIndex) {
  DenseMap<Value, Indexed> values;
  for (auto [argument, value] : llvm::zip(body.getArguments(), arguments))
    values[argument] = value;
  for (Operation &op : body) {
    SmallVector<Indexed> operands;
    for (Value operand : op.getOperands()) {
      // A constant is made again, since a region of XLA's captures nothing.
      if (auto constant = operand.getDefiningOp<arith::ConstantOp>();
          constant && !values.contains(operand))
        values[operand] = b.splat(constant.getValue());
      operands.push_back(
          values.try_emplace(operand, mapping.lookupOrNull(operand))
              .first->second);
    }
    if (&op == &body.back() ||
        !llvm::all_of(operands, [](Indexed &x) { return bool(x.tensor); }))
      continue;
    auto index = dyn_cast<linalg::IndexOp>(op);
    Indexed value =
        index ? getIndex(index.getDim()) : evaluateOp(&op, operands, nest);
    for (Value result : op.getResults())
      values[result] = value;
  }
  return values;
}

Values Exporter::applyBody(Block &body, ValueRange arguments) {
  Shape shape(getShape(arguments.front()));
  LoopNest nest(b, shape);
  AffineMap map = b.getMultiDimIdentityMap(shape.size());
  DenseMap<Value, Indexed> values =
      evaluate(body,
               llvm::map_to_vector(arguments,
                                   [&](Value x) { return nest.read(x, map); }),
               nest);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value yielded) {
    return nest.write(values.at(yielded), map, shape);
  });
}

void Exporter::exportBody(Operation *op, Region &target, bool interleaves) {
  Block &body = op->getRegion(0).front();
  size_t count = body.getNumArguments() / 2;
  auto getPlace = [&](size_t i) {
    return interleaves ? i % count * 2 + i / count : i;
  };
  SmallVector<Type> types(2 * count);
  for (auto [i, type] : llvm::enumerate(body.getArgumentTypes()))
    types[getPlace(i)] = b.convertType(type);
  b.fill(target, types, [&](ValueRange x) {
    return applyBody(
        body, llvm::map_to_vector(llvm::seq(2 * count),
                                  [&](size_t i) { return x[getPlace(i)]; }));
  });
  target.walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (operand.getParentRegion() != &target && !hasFailed)
        fail(op) << "has a body that reads a value from outside, which XLA "
                 << "does not take; pass it as an input";
  });
}

Values Exporter::exportOp(Operation *op) {
  if (isControlFlow(op))
    return exportControlFlow(*this, op);
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([&](linalg::GenericOp op) { return exportGeneric(*this, op); })
      .Case([&](GatherOp op) { return exportGather(*this, op); })
      .Case([&](ScatterOp op) { return exportScatter(*this, op); })
      .Case([&](ReduceOp op) { return exportReduce(*this, op); })
      .Case([&](ScanOp op) { return exportScan(*this, op); })
      .Case([&](SortOp op) { return exportSort(*this, op); })
      .Case([&](AttentionOp op) { return exportAttention(*this, op); })
      .Case([&](GroupedMatmulOp op) { return exportGroupedMatmul(*this, op); })
      .Case(
          [&](RaggedAllToAllOp op) { return exportRaggedAllToAll(*this, op); })
      .Case([&](OpaqueOp op) { return exportOpaque(*this, op); })
      .Case([&](AllGatherOp op) { return exportAllGather(*this, op); })
      .Case([&](AllReduceOp op) -> Values {
        return {buildAllReduce(*this, get(op.getInput()), op.getGroup(mesh),
                               op.getCombiner())};
      })
      .Case([&](ReduceScatterOp op) { return exportReduceScatter(*this, op); })
      .Case([&](SliceOp op) { return exportSlice(*this, op); })
      .Case([&](ExchangeOpInterface op) { return exportExchange(*this, op); })
      .Default([&](Operation *op) -> Values {
        if (llvm::any_of(op->getOperands(), isTensor) ||
            llvm::any_of(op->getResults(), isTensor))
          return exportTensorOp(*this, op);
        LoopNest nest(b, {});
        auto operands = llvm::to_vector_of<Indexed>(get(op->getOperands()));
        return {evaluateOp(op, operands, nest).tensor};
      });
}

Values Exporter::exportBlock(Block &block, ValueRange arguments) {
  mapping.map(block.getArguments(), arguments);
  // What a fence in this block makes of a value from outside ends with the
  // block.
  SmallVector<std::pair<Value, Value>> replaced;
  auto add = [&](Operation *op) {
    b.setLoc(op->getLoc());
    Values results = hasFailed ? Values() : exportOp(op);
    for (auto [i, original] : llvm::enumerate(op->getResults()))
      mapping.map(original,
                  hasFailed ? b.zeros(original.getType()) : results[i]);
  };
  for (Operation &op : block.without_terminator()) {
    if (auto found = fences.find(&op); found != fences.end()) {
      const Fence &fence = found->second;
      Values held = get(fence.held.getArrayRef());
      for (auto [original, before] : llvm::zip(fence.held, held))
        replaced.emplace_back(original, before);
      b.setLoc(op.getLoc());
      mapping.map(fence.held, b.emit("optimization_barrier", held,
                                     ValueRange(held).getTypes())
                                  ->getResults());
      llvm::for_each(fence.repeated, add);
    }
    add(&op);
  }
  Values yielded = get(block.back().getOperands());
  for (auto [original, before] : llvm::reverse(replaced))
    mapping.map(original, before);
  return yielded;
}
