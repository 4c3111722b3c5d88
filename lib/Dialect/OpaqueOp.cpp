//===- OpaqueOp.cpp - Ops that only XLA runs ------------------------------===//

#include "Spmd/Dialect/Sharding.h"

using namespace mlir;
using namespace mlir::spmd;

unsigned OpaqueOp::countParts(Type type) {
  return isa<ComplexType>(type) ? 2 : type.isIntOrFloat();
}

std::string OpaqueOp::describe() {
  auto target = getOpAttrs().getAs<StringAttr>("call_target_name");
  return ("'" + getOpName() + (target ? " @" + target.str() : "") + "'").str();
}

std::string OpaqueOp::describeRefusal() {
  return describe() + " is not supported here, since only XLA can run it; use "
                      "backend=\"xla\", or --spmd-to-stablehlo";
}

void OpaqueOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getEffects())
    effects.emplace_back(MemoryEffects::Write::get());
}

/// Whether `tensors` are the parts of originals with the element types `types`.
static bool areParts(ValueRange tensors, TypeRange types) {
  for (Type type : types) {
    unsigned count = OpaqueOp::countParts(type);
    if (count == 0)
      continue;
    if (auto complex = dyn_cast<ComplexType>(type))
      type = complex.getElementType();
    if (type.isInteger())
      type = IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
    if (tensors.size() < count || getElementTypeOrSelf(tensors[0]) != type ||
        tensors[count - 1].getType() != tensors[0].getType())
      return false;
    tensors = tensors.drop_front(count);
  }
  return tensors.empty();
}

LogicalResult OpaqueOp::verify() {
  if (!areParts(getInputs(), getSignature().getInputs()) ||
      !areParts(getResults(), getSignature().getResults()))
    return emitOpError("expected a tensor for each element type of its "
                       "signature, and two alike for a complex one");
  SmallVector<Value> tensors(getInputs());
  llvm::append_range(tensors, getResults());
  if (getFactors().size() != tensors.size())
    return emitOpError("expected factors for each operand and each result");
  for (auto [tensor, attr] :
       llvm::zip(tensors, getFactors().getAsRange<DenseI64ArrayAttr>())) {
    ArrayRef<int64_t> factors = attr;
    if (factors.size() != getShape(tensor).size() ||
        llvm::any_of(factors, [&](int64_t factor) {
          return factor < -1 ||
                 (factor >= 0 && llvm::count(factors, factor) != 1);
        }))
      return emitOpError("expected -1 or a factor of its own for each "
                         "dimension of ")
             << tensor.getType();
    if (getMapped() > factors.size() ||
        getShape(tensor).take_front(getMapped()) !=
            getShape(tensors[0]).take_front(getMapped()))
      return emitOpError("expected every tensor to have the mapped dimensions");
  }
  return success();
}
