//===- OpaqueOps.cpp - Give back the ops that were carried through --------===//

#include "Exporter.h"

using namespace mlir;
using namespace mlir::spmd;

static bool isToken(Type type) { return OpaqueOp::countParts(type) == 0; }

bool spmd::usesToken(Operation *op) {
  return op
      ->walk([](OpaqueOp opaque) {
        return llvm::any_of(opaque.getSignature().getResults(), isToken) ||
                       llvm::any_of(opaque.getSignature().getInputs(), isToken)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Emits the original op once, for `parts` that lack the mapped dimensions.
static Values emitOriginal(Exporter &exporter, OpaqueOp op, ValueRange parts) {
  HloBuilder &b = exporter.b;
  Values operands;
  for (Type type : op.getSignature().getInputs()) {
    unsigned count = OpaqueOp::countParts(type);
    operands.push_back(count == 0   ? exporter.token
                       : count == 1 ? b.convert(parts[0], type)
                                    : b.emit("complex", parts.take_front(2),
                                             getShape(parts[0]), type));
    parts = parts.drop_front(count);
  }
  SmallVector<Type> types;
  unsigned next = 0;
  for (Type type : op.getSignature().getResults()) {
    types.push_back(
        isToken(type)
            ? type
            : RankedTensorType::get(
                  getShape(op.getResult(next)).drop_front(op.getMapped()),
                  type));
    next += OpaqueOp::countParts(type);
  }

  Values results;
  for (Value result :
       b.emit(op.getOpName(), operands, types, op.getOpAttrs().getValue())
           ->getResults()) {
    if (!isTensor(result)) {
      exporter.token = result;
      continue;
    }
    Type part = op.getResult(results.size()).getType();
    if (!isa<ComplexType>(getElementTypeOrSelf(result)))
      results.push_back(b.convert(result, part));
    else
      for (StringRef name : {"real", "imag"})
        results.push_back(b.emit(name, result, getShape(result), part));
  }
  return results;
}

/// A device has one index of the mapped dimensions, unless the plan has
/// gathered them.
static Values emitMapped(Exporter &exporter, OpaqueOp op) {
  HloBuilder &b = exporter.b;
  Values inputs = exporter.get(op.getInputs());
  if (op.getMapped() == 0)
    return emitOriginal(exporter, op, inputs);
  Value any = inputs.empty() ? op.getResult(0) : inputs[0];
  int64_t count = llvm::product_of(getShape(any).take_front(op.getMapped()));
  auto getShapeOfRows = [&](Value tensor, int64_t rows) {
    Shape shape(getShape(tensor).drop_front(op.getMapped()));
    shape.insert(shape.begin(), rows);
    return shape;
  };
  SmallVector<Values> rows(op.getNumResults());
  for (int64_t index : llvm::seq(count)) {
    Values parts = llvm::map_to_vector(inputs, [&](Value input) {
      Value all = b.reshape(input, getShapeOfRows(input, count));
      return b.reshape(b.sliceAlong(all, 0, 1, index),
                       getShape(all).drop_front());
    });
    for (auto [all, row, result] :
         llvm::zip(rows, emitOriginal(exporter, op, parts), op.getResults()))
      all.push_back(b.reshape(row, getShapeOfRows(result, 1)));
  }
  return llvm::map_to_vector(op.getResults(), [&](OpResult result) {
    return b.reshape(b.concatenate(rows[result.getResultNumber()], 0),
                     getShape(result));
  });
}

Values spmd::exportOpaque(Exporter &exporter, OpaqueOp op) {
  const Axes &all = exporter.mesh.getAxes();
  if (!op.getOnce() || all.empty())
    return emitMapped(exporter, op);

  // The other devices give zeros, so a sum brings them the first one's results.
  HloBuilder &b = exporter.b;
  Value before = exporter.token;
  SmallVector<Type> types(op.getResultTypes());
  if (usesToken(op))
    types.push_back(before.getType());
  Operation *branch = b.emit(
      "if", b.compare("EQ", exporter.getCoordinate(all), 0), types, {}, 2);
  auto addToken = [&](Values values, Value token) {
    values.resize(types.size(), token);
    return values;
  };
  b.fill(branch->getRegion(0), {}, [&](ValueRange) {
    Values results = emitMapped(exporter, op);
    return addToken(results, exporter.token);
  });
  b.fill(branch->getRegion(1), {}, [&](ValueRange) {
    return addToken(
        llvm::map_to_vector(op.getResultTypes(),
                            [&](Type type) { return b.zeros(type); }),
        before);
  });
  Values results = branch->getResults();
  if (usesToken(op))
    exporter.token = results.pop_back_val();
  for (Value &result : results)
    result = buildAllReduce(exporter, result, all, Combiner::Sum);
  return results;
}
