//===- Progressions.cpp - Indices that are known before the run -----------===//
//
// JAX writes `a.at[1:-1].set(b)` as a scatter, whose indices come from
// constants and iotas through a few integer ops.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spmd;

/// Every element is folded, so these bound the time that matching takes.
static constexpr int64_t kMaxLength = 1 << 16;
static constexpr int kMaxOpsPerElement = 32;

namespace {
struct Folding {
  /// The elements of some tensors of rank 0.
  const DenseMap<Value, Attribute> &given;
  int fuel = kMaxOpsPerElement;
};
} // namespace

static Attribute foldElement(Value tensor, Shape position, Folding &folding);

static Attribute foldGeneric(linalg::GenericOp op, ArrayRef<int64_t> position,
                             Folding &folding) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op->getNumResults() != 1 || !maps.back().isIdentity())
    return {};
  DenseMap<Value, Attribute> known;
  for (auto [input, map, argument] :
       llvm::zip(op.getInputs(), maps, op.getBody()->getArguments()))
    if (!(known[argument] =
              foldElement(input, Shape(map.compose(position)), folding)))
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
static Attribute foldElement(Value tensor, Shape position, Folding &folding) {
  Operation *op = tensor.getDefiningOp();
  if (Attribute given = folding.given.lookup(tensor))
    return given;
  if (!op || --folding.fuel < 0)
    return {};
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return foldGeneric(generic, position, folding);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    for (Value input : concat.getInputs()) {
      int64_t size = getShape(input)[concat.getDim()];
      if (position[concat.getDim()] < size)
        return foldElement(input, position, folding);
      position[concat.getDim()] -= size;
    }
  int64_t offset = linearize(position, computeStrides(getShape(tensor)));
  if (isa<ReshardOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return foldElement(
        op->getOperand(0),
        delinearize(offset, computeStrides(getShape(op->getOperand(0)))),
        folding);
  DenseElementsAttr elements;
  if (!matchPattern(tensor, m_Constant(&elements)))
    return {};
  return elements.getValues<Attribute>()[offset];
}

std::optional<int64_t> spmd::foldIndex(Value indices,
                                       ArrayRef<int64_t> position) {
  // The caller bounds how many elements it folds.
  DenseMap<Value, Attribute> nothing;
  Folding folding{nothing, 8 * kMaxOpsPerElement};
  auto index = dyn_cast_or_null<IntegerAttr>(
      foldElement(indices, Shape(position), folding));
  return index ? index.getValue().trySExtValue() : std::nullopt;
}

std::optional<Progression> spmd::matchProgression(Value indices) {
  int64_t length = getNumElements(indices);
  if (getRank(indices) > 1 || length > kMaxLength)
    return std::nullopt;
  Progression found{0, 1};
  DenseMap<Value, Attribute> nothing;
  for (int64_t i : llvm::seq(length)) {
    Folding folding{nothing};
    auto index = dyn_cast_or_null<IntegerAttr>(
        foldElement(indices, Shape(getRank(indices), i), folding));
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

std::optional<Shape> spmd::foldInEachIteration(scf::ForOp loop, Value index) {
  std::optional<int64_t> trips = getTripCount(loop);
  if (!trips || *trips > kMaxLength || getRank(index) != 0)
    return std::nullopt;
  if (std::optional<Progression> even = matchInEachIteration(loop, index))
    return Shape(llvm::map_range(llvm::seq(*trips), [&](int64_t i) {
      return even->start + i * even->step;
    }));
  DenseMap<Value, Attribute> counters;
  auto fold = [&](Value tensor) {
    Folding folding{counters};
    return dyn_cast_or_null<IntegerAttr>(foldElement(tensor, {}, folding));
  };
  auto advance = [&](ValueRange values) {
    DenseMap<Value, Attribute> next;
    for (auto [carried, value] : llvm::zip(loop.getRegionIterArgs(), values))
      if (isTensor(value) && getRank(value) == 0)
        next[carried] = fold(value);
    counters = std::move(next);
  };
  Shape values;
  for (advance(loop.getInitArgs()); std::ssize(values) < *trips;
       advance(loop.getYieldedValues())) {
    IntegerAttr value = fold(index);
    if (!value)
      return std::nullopt;
    values.push_back(value.getValue().getSExtValue());
  }
  return values;
}
