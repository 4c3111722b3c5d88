//===- SpmdTensorOps.cpp - Checks of our tensor ops -----------------------===//

#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::spmd;

/// Checks the maps of a gather or scatter whose positions have `shape`.
static LogicalResult verifyMaps(Operation *op, ArrayAttr maps, Value table,
                                ValueRange indices, ArrayRef<int64_t> shape) {
  if (maps.size() != indices.size() + 1)
    return op->emitOpError("has ")
           << maps.size() << " maps; expected " << indices.size() + 1
           << ", for the table and each index";
  for (auto [i, map] : llvm::enumerate(maps.getAsValueRange<AffineMapAttr>())) {
    Value operand = i ? indices[i - 1] : table;
    size_t symbols = i ? 0 : indices.size();
    if (i && !getElementTypeOrSelf(operand).isInteger(32) &&
        !getElementTypeOrSelf(operand).isInteger(64))
      return op->emitOpError("index ")
             << i - 1 << " is " << operand.getType() << "; expected i32 or i64";
    if (map.getNumDims() != shape.size() || map.getNumSymbols() != symbols ||
        map.getNumResults() != getRank(operand))
      return op->emitOpError("expected map ")
             << i << " to have " << shape.size() << " dimensions, " << symbols
             << " symbols and " << getRank(operand) << " results";
    DenseSet<AffineExpr> seen;
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (!isa<AffineDimExpr, AffineSymbolExpr>(expr) ||
          !seen.insert(expr).second)
        return op->emitOpError("expected result ")
               << dim << " of map " << i
               << " to be a dimension or symbol that is not used yet";
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && getShape(operand)[dim] != shape[loop.getPosition()])
        return op->emitOpError("dimension ")
               << dim << " of " << operand.getType() << " has size "
               << getShape(operand)[dim] << "; expected "
               << shape[loop.getPosition()];
    }
    if (size_t(llvm::count_if(seen, llvm::IsaPred<AffineSymbolExpr>)) !=
        symbols)
      return op->emitOpError("expected the table's map to use every index");
  }
  return success();
}

static SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
}

/// Checks that `tensors` have the given shape and element types.
static LogicalResult verifyTypes(Operation *op, StringRef role,
                                 ValueRange tensors, ArrayRef<int64_t> shape,
                                 ArrayRef<Type> elementTypes) {
  auto expected = llvm::map_to_vector(elementTypes, [&](Type type) -> Type {
    return RankedTensorType::get(shape, type);
  });
  if (!llvm::equal(tensors.getTypes(), expected))
    return op->emitOpError("has ") << role << " (" << tensors.getTypes()
                                   << "); expected (" << expected << ")";
  return success();
}

/// Checks that `inputs` agree in shape, and that the body takes their elements
/// twice over and yields `yielded`.
static LogicalResult verifyBody(Operation *op, ValueRange inputs,
                                ArrayRef<Type> yielded) {
  if (inputs.empty())
    return op->emitOpError("needs at least one input");
  SmallVector<Type> types = getElementTypes(inputs), expected = types;
  llvm::append_range(expected, types);
  Block &body = op->getRegion(0).front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!llvm::equal(body.getArgumentTypes(), expected) || !yield ||
      !llvm::equal(yield.getOperandTypes(), yielded))
    return op->emitOpError("expected the body to take (")
           << expected << ") and to end in 'spmd.yield' of (" << yielded << ")";
  return verifyTypes(op, "inputs", inputs, getShape(inputs.front()), types);
}

static LogicalResult verifyDim(Operation *op, int64_t dim) {
  int64_t rank = getRank(op->getOperand(0));
  if (dim < 0 || dim >= rank)
    return op->emitOpError("names dimension ")
           << dim << ", but its inputs have rank " << rank;
  return success();
}

LogicalResult GatherOp::verify() {
  if (failed(verifyTypes(*this, "results", getResult(), getType().getShape(),
                         getElementTypes(getTable()))))
    return failure();
  return verifyMaps(*this, getMaps(), getTable(), getIndices(),
                    getType().getShape());
}

LogicalResult ScatterOp::verifyRegions() {
  SmallVector<Type> types = getElementTypes(getUpdates());
  if (failed(verifyBody(*this, getUpdates(), types)))
    return failure();
  ArrayRef<int64_t> shape = getShape(getOperand(0));
  if (failed(verifyTypes(*this, "tables", getTables(), shape, types)) ||
      failed(verifyTypes(*this, "results", getResults(), shape, types)))
    return failure();
  return verifyMaps(*this, getMaps(), getOperand(0), getIndices(),
                    getShape(getUpdates().front()));
}

LogicalResult ReduceOp::verifyRegions() {
  SmallVector<Type> types = getElementTypes(getInputs());
  if (failed(verifyBody(*this, getInputs(), types)) ||
      failed(verifyTypes(*this, "initial values", getInits(), {}, types)))
    return failure();
  llvm::SmallBitVector reduced(getRank(getOperand(0)));
  for (int64_t dim : getDims()) {
    if (failed(verifyDim(*this, dim)))
      return failure();
    if (reduced[dim])
      return emitOpError("names dimension ") << dim << " twice";
    reduced.set(dim);
  }
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(getShape(getOperand(0))))
    if (!reduced[dim])
      shape.push_back(size);
  return verifyTypes(*this, "results", getResults(), shape, types);
}

LogicalResult ScanOp::verifyRegions() {
  SmallVector<Type> types = getElementTypes(getInputs());
  if (failed(verifyBody(*this, getInputs(), types)) ||
      failed(verifyTypes(*this, "initial values", getInits(), {}, types)) ||
      failed(verifyDim(*this, getDim())))
    return failure();
  return verifyTypes(*this, "results", getResults(), getShape(getOperand(0)),
                     types);
}

LogicalResult SortOp::verifyRegions() {
  if (failed(
          verifyBody(*this, getInputs(), IntegerType::get(getContext(), 1))) ||
      failed(verifyDim(*this, getDim())))
    return failure();
  Shape shape(getShape(getOperand(0)));
  if (getNumResults() && getRank(getResult(0)) == int64_t(shape.size()))
    shape[getDim()] =
        std::min(shape[getDim()], getShape(getResult(0))[getDim()]);
  return verifyTypes(*this, "results", getResults(), shape,
                     getElementTypes(getInputs()));
}
