//===- ShapeOps.cpp - Convert ops that make or move elements --------------===//

#include "Importer.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::spmd;

/// JAX's sliding windows list their positions. As an iota, those are seen to
/// make a band. A shorter list gains nothing by that.
static bool listsPositions(Attribute value, Type type) {
  constexpr int64_t kLeastPositions = 16;
  auto list = dyn_cast_or_null<DenseIntElementsAttr>(value);
  return list && list.getType() == type && list.getType().getRank() == 1 &&
         list.size() >= kLeastPositions &&
         llvm::equal(list, llvm::seq<uint64_t>(list.size()));
}

static Values convertConstant(SourceOp &op) {
  Attribute value = op.getAttr("value");
  if (listsPositions(value, op.op->getResult(0).getType()))
    return {buildIota(op.b, op.getShape(), op.getElementType(), 0)};
  if (auto dense = dyn_cast_or_null<DenseIntOrFPElementsAttr>(value);
      dense && dense.getType() == op.op->getResult(0).getType())
    return {
        arith::ConstantOp::create(op.b, dense.bitcast(op.getElementType()))};
  if (auto resource = dyn_cast_or_null<DenseResourceElementsAttr>(value);
      resource && resource.getType() == op.op->getResult(0).getType())
    return {arith::ConstantOp::create(
        op.b,
        DenseResourceElementsAttr::get(op.getType(), resource.getRawHandle()))};
  op.expect(false, "dense elements of its result's type");
  return {};
}

static Values convertIota(SourceOp &op) {
  int64_t dim = op.getInt("iota_dimension", 0, op.getRank() - 1);
  if (!op.ok())
    return {};
  return {buildIota(op.b, op.getShape(), op.getElementType(), dim)};
}

static Values broadcast(SourceOp &op, ArrayRef<int64_t> dims) {
  ArrayRef<int64_t> shape = getShape(op.operands[0]);
  if (!op.expect(dims.size() == shape.size(),
                 "a dimension for each of its input"))
    return {};
  SmallVector<AffineExpr> indices;
  for (auto [dim, size] : llvm::zip(dims, shape)) {
    bool kept = size == op.getShape()[dim];
    if (!op.expect(kept || size == 1, "to repeat only dimensions of size 1"))
      return {};
    indices.push_back(kept ? op.b.getAffineDimExpr(dim)
                           : op.b.getAffineConstantExpr(0));
  }
  auto map = AffineMap::get(op.getRank(), 0, indices, op.b.getContext());
  return {buildRearrangement(op.b, op.getShape(), {op.operands[0], map})};
}

static Values convertBroadcastInDim(SourceOp &op) {
  return broadcast(op, op.getDims("broadcast_dimensions", op.getRank()));
}

static Values convertBroadcast(SourceOp &op) {
  int64_t added = std::max<int64_t>(op.getRank() - getRank(op.operands[0]), 0);
  return broadcast(op, llvm::to_vector(llvm::seq(added, op.getRank())));
}

static Values convertTranspose(SourceOp &op) {
  Value input = op.operands[0];
  Shape permutation = op.getDims("permutation", getRank(input));
  if (!op.expect(int64_t(permutation.size()) == getRank(input),
                 "a permutation"))
    return {};
  return {buildTranspose(op.b, input, permutation)};
}

Value spmd::buildTranspose(ImplicitLocOpBuilder &b, Value input,
                           ArrayRef<int64_t> order) {
  AffineMap map = getProjection(b.getContext(), order.size(), order);
  return buildRearrangement(b, map.compose(getShape(input)),
                            {input, inversePermutation(map)});
}

Value spmd::buildReverse(ImplicitLocOpBuilder &b, Value input,
                         function_ref<bool(int64_t)> isReversed) {
  SmallVector<AffineExpr> indices;
  for (auto [dim, size] : llvm::enumerate(getShape(input))) {
    AffineExpr index = b.getAffineDimExpr(dim);
    indices.push_back(isReversed(dim) && size > 1 ? size - 1 - index : index);
  }
  return buildRearrangement(
      b, getShape(input),
      {input, AffineMap::get(indices.size(), 0, indices, b.getContext())});
}

static Values convertReverse(SourceOp &op) {
  Shape dims = op.getDims("dimensions", getRank(op.operands[0]));
  return {buildReverse(op.b, op.operands[0], [&](int64_t dim) {
    return llvm::is_contained(dims, dim);
  })};
}

static Values convertReshape(SourceOp &op) {
  if (!op.expect(getNumElements(op.operands[0]) ==
                     op.getType().getNumElements(),
                 "as many elements as its input has"))
    return {};
  return {buildReshape(op.b, op.operands[0], op.getShape())};
}

static Values convertSlice(SourceOp &op) {
  ArrayRef<int64_t> shape = getShape(op.operands[0]);
  Shape starts = op.getInts("start_indices", shape.size(), 0);
  Shape limits = op.getInts("limit_indices", shape.size(), 0);
  Shape steps = op.getInts("strides", shape.size(), 1), sizes;
  for (auto [size, start, limit, step] :
       llvm::zip(shape, starts, limits, steps)) {
    if (!op.expect(start <= limit && limit <= size, "ranges within its input"))
      return {};
    sizes.push_back(llvm::divideCeilSigned(limit - start, step));
  }
  return {buildExtractSlice(op.b, op.operands[0], sizes, starts, steps)};
}

static Values convertConcatenate(SourceOp &op) {
  int64_t dim = op.getInt("dimension", 0, op.getRank() - 1), total = 0;
  Values inputs;
  for (Value input : op.operands) {
    Shape shape(getShape(input));
    if (!op.expect(int64_t(shape.size()) == op.getRank(), "inputs of its rank"))
      return {};
    total += shape[dim];
    if (std::exchange(shape[dim], op.getShape()[dim]) != 0 || inputs.empty())
      inputs.push_back(input);
    op.expect(
        shape == op.getShape() && total <= shape[dim] &&
            getElementTypeOrSelf(input) == op.getElementType(),
        "inputs that differ only along its dimension, and fit its result");
  }
  if (!op.ok())
    return {};
  if (inputs.size() == 1)
    return inputs;
  return {tensor::ConcatOp::create(op.b, dim, inputs)};
}

Value spmd::buildPad(ImplicitLocOpBuilder &b, Value input, Value fill,
                     ArrayRef<int64_t> shape, ArrayRef<int64_t> lows,
                     ArrayRef<int64_t> steps) {
  Shape firsts, counts, starts;
  for (auto [have, want, low, step] :
       llvm::zip(getShape(input), shape, lows, steps)) {
    auto firstReaching = [&](int64_t index) {
      return std::clamp<int64_t>(llvm::divideCeilSigned(index - low, step), 0,
                                 have);
    };
    firsts.push_back(firstReaching(0));
    counts.push_back(firstReaching(want) - firsts.back());
    starts.push_back(low + firsts.back() * step);
  }
  Value kept = buildExtractSlice(b, input, counts, firsts);
  if (counts == shape)
    return kept;
  return buildInsertSlice(b, kept, buildRearrangement(b, shape, fill), starts,
                          steps);
}

static Values convertPad(SourceOp &op) {
  Value input = op.operands[0], fill = op.operands[1];
  int64_t rank = getRank(input);
  Shape lows = op.getInts("edge_padding_low", rank, -kMaxSize);
  Shape highs = op.getInts("edge_padding_high", rank, -kMaxSize);
  Shape steps = op.getInts("interior_padding", rank, 0);
  for (int64_t &step : steps)
    ++step;
  Shape shape = op.getPaddedShape(getShape(input), lows, highs, steps);
  if (!op.expectScalarFor(input, fill))
    return {};
  return {buildPad(op.b, input, fill, shape, lows, steps)};
}

/// A bitcast to a narrower type adds a dimension, with the low bits first. One
/// to a wider type removes it.
static Values convertResizingBitcast(SourceOp &op) {
  Value input = op.operands[0];
  auto inputType = cast<RankedTensorType>(input.getType());
  bool narrows = op.getRank() > inputType.getRank();
  RankedTensorType parts = narrows ? op.getType() : inputType;
  RankedTensorType wholes = narrows ? inputType : op.getType();
  int64_t width = parts.getElementTypeBitWidth(), last = parts.getRank() - 1;
  if (!op.expect(parts.getShape().drop_back() == wholes.getShape() &&
                     parts.getDimSize(last) * width ==
                         wholes.getElementTypeBitWidth(),
                 "a last dimension that makes up the wider type"))
    return {};
  Type part = op.b.getIntegerType(width);
  Type whole = op.b.getIntegerType(wholes.getElementTypeBitWidth());
  AffineMap outer = op.b.getMultiDimIdentityMap(last + 1).dropResult(last);
  auto getShift = [&](ImplicitLocOpBuilder &b) -> Value {
    Value index =
        arith::IndexCastOp::create(b, whole, linalg::IndexOp::create(b, last));
    return arith::MulIOp::create(b, index, buildNumber(b, whole, width));
  };
  auto reinterpret = [](ImplicitLocOpBuilder &b, Type type, Value value) {
    return b.createOrFold<arith::BitcastOp>(type, value);
  };
  if (narrows)
    return {buildElementwise(
        op.b, op.getShape(), op.getElementType(), {{input, outer}},
        [&](ImplicitLocOpBuilder &b, ValueRange x) {
          Value bits = reinterpret(b, whole, x[0]);
          bits = arith::ShRUIOp::create(b, bits, getShift(b));
          return reinterpret(b, op.getElementType(),
                             convertScalar(b, bits, true, part, true));
        })};
  Value zeros = buildSplat(op.b, op.getShape(), op.b.getIntegerAttr(whole, 0));
  Operation *sum =
      buildGeneric(op.b, last + 1, {input}, {{zeros, outer}},
                   [&](ImplicitLocOpBuilder &b, ValueRange x) -> Values {
                     Value bits = convertScalar(b, reinterpret(b, part, x[0]),
                                                true, whole, true);
                     bits = arith::ShLIOp::create(b, bits, getShift(b));
                     return {arith::AddIOp::create(b, x[1], bits)};
                   });
  return {buildElementwise(op.b, op.getShape(), op.getElementType(),
                           {sum->getResult(0)},
                           [&](ImplicitLocOpBuilder &b, ValueRange x) {
                             return reinterpret(b, op.getElementType(), x[0]);
                           })};
}

static Values convertDimensionSize(SourceOp &op) {
  ArrayRef<int64_t> shape = getShape(op.operands[0]);
  int64_t dim = op.getInt("dimension", 0, int64_t(shape.size()) - 1);
  if (!op.ok())
    return {};
  return {buildSplat(op.b, {}, op.b.getI32IntegerAttr(shape[dim]))};
}

static Values convertConstraint(SourceOp &op) {
  auto sharding = dyn_cast_or_null<ShardingAttr>(op.getAttr("sharding"));
  if (!op.expect(sharding != nullptr, "a sharding"))
    return {};
  return {ConstraintOp::create(op.b, op.operands[0], sharding)};
}

static Values convertShardingGroup(SourceOp &op) {
  markGroupMember(op.b, op.operands[0],
                  op.getInt("group_id", INT64_MIN, INT64_MAX));
  return {};
}

/// It only steers Shardy's own propagation.
static Values dropPropagationBarrier(SourceOp &op) { return op.operands; }

static Values convertBarrier(SourceOp &op) {
  return llvm::map_to_vector(op.operands, [&](Value value) -> Value {
    return BarrierOp::create(op.b, value);
  });
}

void spmd::addShapeConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.bitcast_convert"] = {1, 1, 1, 0, convertResizingBitcast};
  all["stablehlo.broadcast"] = {1, 1, 1, 0, convertBroadcast};
  all["stablehlo.broadcast_in_dim"] = {1, 1, 1, 0, convertBroadcastInDim};
  all["stablehlo.concatenate"] = {1, any, 1, 0, convertConcatenate};
  all["stablehlo.constant"] = {0, 0, 1, 0, convertConstant};
  all["stablehlo.get_dimension_size"] = {1, 1, 1, 0, convertDimensionSize};
  all["stablehlo.iota"] = {0, 0, 1, 0, convertIota};
  all["stablehlo.optimization_barrier"] = {0, any, any, 0, convertBarrier};
  all["stablehlo.pad"] = {2, 2, 1, 0, convertPad};
  all["stablehlo.reshape"] = {1, 1, 1, 0, convertReshape};
  all["stablehlo.reverse"] = {1, 1, 1, 0, convertReverse};
  all["stablehlo.slice"] = {1, 1, 1, 0, convertSlice};
  all["stablehlo.transpose"] = {1, 1, 1, 0, convertTranspose};
  all["sdy.constant"] = {0, 0, 1, 0, convertConstant};
  all["sdy.propagation_barrier"] = {1, 1, 1, 0, dropPropagationBarrier};
  all["sdy.reshard"] = {1, 1, 1, 0, convertConstraint};
  all["sdy.sharding_constraint"] = {1, 1, 1, 0, convertConstraint};
  all["sdy.sharding_group"] = {1, 1, 0, 0, convertShardingGroup};
}
