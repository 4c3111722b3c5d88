//===- Progressions.cpp - Indices that are known before the run -----------===//
//
// JAX writes `a.at[1:-1].set(b)` as a scatter, whose indices come from
// constants and iotas through a few integer ops.
//
//===----------------------------------------------------------------------===//

#include "Models.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spmd;

/// Every element is folded, so these bound the time that matching takes.
static constexpr int64_t kMaxLength = 1 << 16;
static constexpr int kMaxOpsPerElement = 32;

static Attribute foldElement(Value tensor, Shape position, int &fuel);

static Attribute foldGeneric(linalg::GenericOp op, ArrayRef<int64_t> position,
                             int &fuel) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op->getNumResults() != 1 || !maps.back().isIdentity())
    return {};
  DenseMap<Value, Attribute> known;
  for (auto [input, map, argument] :
       llvm::zip(op.getInputs(), maps, op.getBody()->getArguments()))
    if (!(known[argument] =
              foldElement(input, Shape(map.compose(position)), fuel)))
      return {};
  for (Operation &scalar : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(scalar)) {
      known[index] =
          IntegerAttr::get(index.getType(), position[index.getDim()]);
      continue;
    }
    auto operands = llvm::map_to_vector<3>(
        scalar.getOperands(), [&](Value value) { return known.lookup(value); });
    if (llvm::is_contained(operands, nullptr) || scalar.getNumResults() != 1)
      return {};
    // Folding may rewrite an op in place.
    OwningOpRef<Operation *> copy = scalar.clone();
    SmallVector<OpFoldResult, 1> folded;
    if (failed(copy.get()->fold(operands, folded)) || folded.empty())
      return {};
    auto forwarded = dyn_cast<Value>(folded[0]);
    Attribute result =
        forwarded ? known.lookup(forwarded) : cast<Attribute>(folded[0]);
    known[scalar.getResult(0)] = result;
  }
  return known.lookup(op.getBody()->back().getOperand(0));
}

/// Null if the element depends on data.
static Attribute foldElement(Value tensor, Shape position, int &fuel) {
  Operation *op = tensor.getDefiningOp();
  if (!op || --fuel < 0)
    return {};
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return foldGeneric(generic, position, fuel);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    for (Value input : concat.getInputs()) {
      int64_t size = getShape(input)[concat.getDim()];
      if (position[concat.getDim()] < size)
        return foldElement(input, position, fuel);
      position[concat.getDim()] -= size;
    }
  int64_t offset = linearize(position, computeStrides(getShape(tensor)));
  if (isa<ReshardOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return foldElement(
        op->getOperand(0),
        delinearize(offset, computeStrides(getShape(op->getOperand(0)))), fuel);
  DenseElementsAttr elements;
  if (!matchPattern(tensor, m_Constant(&elements)))
    return {};
  return elements.getValues<Attribute>()[offset];
}

std::optional<Progression> spmd::matchProgression(Value indices) {
  int64_t length = llvm::product_of(getShape(indices));
  if (getRank(indices) > 1 || length > kMaxLength)
    return std::nullopt;
  Progression found{0, 1};
  for (int64_t i : llvm::seq(length)) {
    int fuel = kMaxOpsPerElement;
    auto index = dyn_cast_or_null<IntegerAttr>(
        foldElement(indices, Shape(getRank(indices), i), fuel));
    if (!index || !index.getValue().isSignedIntN(40))
      return std::nullopt;
    int64_t value = index.getValue().getSExtValue();
    if (i == 0)
      found.start = value;
    else if (i == 1)
      found.step = value - found.start;
    else if (value != found.start + i * found.step)
      return std::nullopt;
  }
  return found;
}
