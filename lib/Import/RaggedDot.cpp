//===- RaggedDot.cpp - Convert the grouped product ------------------------===//

#include "Importer.h"

using namespace mlir;
using namespace mlir::spmd;

static Shape join(std::initializer_list<ArrayRef<int64_t>> lists) {
  Shape all;
  for (ArrayRef<int64_t> list : lists)
    llvm::append_range(all, list);
  return all;
}

static Shape getSizes(Value tensor, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(
      dims, [&](int64_t dim) { return getShape(tensor)[dim]; });
}

/// `tensor` with the dimensions `batch` first, then new ones of the sizes
/// `repeats`, and then one that merges each list of `merged`.
static Value arrange(ImplicitLocOpBuilder &b, Value tensor,
                     ArrayRef<int64_t> batch, ArrayRef<int64_t> repeats,
                     ArrayRef<Shape> merged) {
  Shape shape = join({getSizes(tensor, batch), repeats}), flat = shape,
        loops(getRank(tensor));
  for (auto [loop, dim] : llvm::enumerate(batch))
    loops[dim] = loop;
  for (const Shape &dims : merged) {
    flat.push_back(llvm::product_of(getSizes(tensor, dims)));
    for (int64_t dim : dims) {
      loops[dim] = shape.size();
      shape.push_back(getShape(tensor)[dim]);
    }
  }
  return buildReshape(
      b,
      buildRearrangement(
          b, shape,
          {tensor, getProjection(b.getContext(), shape.size(), loops)}),
      flat);
}

/// The sizes as i32, for each point of `batch`, and for `scale` rows in place
/// of each.
static Value convertSizes(SourceOp &op, ArrayRef<int64_t> batch, int64_t rows,
                          int64_t scale) {
  ImplicitLocOpBuilder &b = op.b;
  Value sizes = op.operands[2];
  Type type = getElementTypeOrSelf(sizes);
  if (type.isInteger(32) && scale == 1 &&
      getRank(sizes) == std::ssize(batch) + 1)
    return sizes;
  AffineMap map = AffineMap::getMinorIdentityMap(
      batch.size() + 1, getRank(sizes), b.getContext());
  return buildElementwise(
      b, join({batch, getShape(sizes).back()}), b.getI32Type(), {{sizes, map}},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Type wide = at.getI64Type();
        Value size = convertScalar(at, x[0], isUnsigned(op.op->getOperand(2)),
                                   wide, false);
        size = arith::MinSIOp::create(at, size, buildNumber(at, wide, rows));
        size = arith::MaxSIOp::create(at, size, buildNumber(at, wide, 0));
        size = arith::MulIOp::create(at, size, buildNumber(at, wide, scale));
        return arith::TruncIOp::create(at, at.getI32Type(), size);
      });
}

/// From the batch, `numSummed` dimensions to sum over, the groups and a matrix,
/// to the groups, the batch and the matrix.
static Value putGroupsFirst(ImplicitLocOpBuilder &b, Value matrices,
                            int64_t numSummed) {
  int64_t rank = getRank(matrices), groups = rank - 3;
  AffineMap map =
      getProjection(b.getContext(), rank,
                    join({groups,
                          llvm::to_vector(llvm::seq(groups - numSummed)),
                          {rank - 2, rank - 1}}));
  Shape shape(map.compose(getShape(matrices)));
  if (numSummed == 0)
    return buildRearrangement(b, shape, {matrices, inversePermutation(map)});
  Value zeros =
      buildSplat(b, shape, b.getZeroAttr(getElementTypeOrSelf(matrices)));
  return buildGeneric(b, rank, {matrices}, {{zeros, map}},
                      [](ImplicitLocOpBuilder &at, ValueRange x) -> Values {
                        return {
                            buildCombination(at, Combiner::Sum, x[1], x[0])};
                      })
      .getResult(0);
}

Values spmd::convertRaggedDot(SourceOp &op) {
  auto getDims = [&](unsigned side, StringRef kind) {
    return op.getDims(("ragged_dot_dimension_numbers." +
                       Twine(side ? "rhs_" : "lhs_") + kind + "_dimensions")
                          .str(),
                      getRank(op.operands[side]));
  };
  std::array<Shape, 2> batch{getDims(0, "batching"), getDims(1, "batching")},
      summed{getDims(0, "contracting"), getDims(1, "contracting")};
  Shape ragged = getDims(0, "ragged"), group = getDims(1, "group");
  if (!op.expect(ragged.size() == 1, "one ragged dimension"))
    return {};
  // Groups of a batch dimension change nothing.
  if (llvm::is_contained(batch[0], ragged[0]))
    return buildDot(op, batch, summed);

  Value lhs = op.operands[0], rhs = op.operands[1], sizes = op.operands[2];
  bool sumsRows = llvm::is_contained(summed[0], ragged[0]);
  std::array<Shape, 2> free{
      getOtherDims(getRank(lhs), batch[0], summed[0]),
      getOtherDims(getRank(rhs), join({batch[1], group}), summed[1])};
  // The dimensions before the ragged one have sizes of their own.
  ArrayRef<int64_t> rows = sumsRows ? summed[0] : free[0];
  size_t numOuter = llvm::find(rows, ragged[0]) - rows.begin();
  Shape outer = join({batch[0], rows.take_front(numOuter)}),
        outerSizes = getSizes(lhs, outer);
  Shape shape = join({getSizes(lhs, batch[0]), getSizes(lhs, free[0]),
                      getSizes(rhs, free[1])});
  if (!op.expect(getRank(sizes) > 0 &&
                     isa<IntegerType>(getElementTypeOrSelf(sizes)) &&
                     (getRank(sizes) == 1 ||
                      getShape(sizes).drop_back() == ArrayRef(outerSizes)),
                 "integer sizes for each index of the dimensions before the "
                 "ragged one"))
    return {};
  int64_t numGroups = getShape(sizes).back();
  if (sumsRows)
    shape.insert(shape.begin(), numGroups);
  op.expect(getSizes(lhs, batch[0]) == getSizes(rhs, batch[1]) &&
                getSizes(lhs, summed[0]) == getSizes(rhs, summed[1]) &&
                getRank(lhs) ==
                    std::ssize(join({batch[0], summed[0], free[0]})) &&
                getRank(rhs) ==
                    std::ssize(join({batch[1], summed[1], free[1], group})),
            "paired dimensions of one size, each named once");
  op.expect(getSizes(rhs, group) == Shape(!sumsRows, numGroups),
            "a dimension for the groups, unless the ragged one is contracted");
  op.expect(shape == op.getShape(),
            "a result of the batch and free dimensions");
  op.expect(!op.getElementType().isInteger(1), "numbers");
  ProductPrecision precision(op);
  if (!op.ok())
    return {};

  ImplicitLocOpBuilder &b = op.b;
  Type type = precision.accumulatorType;
  bool staysNarrow = isa<FloatType>(getElementTypeOrSelf(lhs)) &&
                     getElementTypeOrSelf(lhs) == getElementTypeOrSelf(rhs);
  for (auto [side, operand] : llvm::enumerate(std::array{&lhs, &rhs}))
    if (!staysNarrow)
      *operand = convertTensor(b, *operand, isUnsigned(op.op->getOperand(side)),
                               type, isUnsigned(op.op->getResult(0)));
  // The terms of a split sum could overflow in f16 where the sum does not.
  if (type.isF16())
    type = b.getF32Type();
  Shape inner(rows.drop_front(numOuter));
  int64_t scale = llvm::product_of(getSizes(lhs, ArrayRef(inner).drop_front()));
  sizes = convertSizes(op, outerSizes, getShape(lhs)[ragged[0]], scale);
  lhs = arrange(b, lhs, outer, {}, {inner, sumsRows ? free[0] : summed[0]});
  bool isTransposed = !sumsRows && !summed[1].empty() && !free[1].empty() &&
                      summed[1].front() > free[1].back();
  Shape result = outerSizes;
  if (sumsRows) {
    ArrayRef<int64_t> own = summed[1];
    rhs = arrange(b, rhs, join({batch[1], own.take_front(numOuter)}), {},
                  {Shape(own.drop_front(numOuter)), free[1]});
    result.append({numGroups, getShape(lhs).back(), getShape(rhs).back()});
  } else {
    result.append({getShape(lhs).drop_back().back(),
                   llvm::product_of(getSizes(rhs, free[1]))});
    rhs = arrange(b, rhs, batch[1], ArrayRef(outerSizes).take_back(numOuter),
                  {group, isTransposed ? free[1] : summed[1],
                   isTransposed ? summed[1] : free[1]});
  }
  Value product =
      GroupedMatmulOp::create(b, RankedTensorType::get(result, type), lhs, rhs,
                              sizes, Value(), isTransposed, IntegerAttr());
  if (precision.forbidsTf32)
    product.getDefiningOp()->setAttr(kFullPrecisionAttr, b.getUnitAttr());
  if (sumsRows)
    product = putGroupsFirst(b, product, numOuter);
  return {convertTensor(b, buildReshape(b, product, shape),
                        /*fromUnsigned=*/false, op.getElementType(),
                        isUnsigned(op.op->getResult(0)))};
}
