//===- ReductionOps.cpp - Convert products, reductions and sorts ----------===//

#include "Importer.h"

using namespace mlir;
using namespace mlir::spmd;

Value spmd::buildProduct(SourceOp &op, unsigned numLoops, Access lhs,
                         Access rhs, ArrayRef<int64_t> shape) {
  ProductPrecision precision(op);
  lhs.tensor = precision.roundOperand(op.b, 0, lhs.tensor);
  rhs.tensor = precision.roundOperand(op.b, 1, rhs.tensor);
  Type type = precision.accumulatorType;
  Value zeros = buildSplat(op.b, shape, op.b.getZeroAttr(type));
  AffineMap outer =
      op.b.getMultiDimIdentityMap(numLoops).getMajorSubMap(shape.size());
  if (shape.empty())
    outer = AffineMap::get(numLoops, 0, op.b.getContext());
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange x) -> Values {
    auto widen = [&](unsigned i) {
      return convertScalar(b, x[i], isUnsigned(op.op->getOperand(i)), type,
                           isUnsigned(op.op->getResult(0)));
    };
    Value p = widen(0), q = widen(1);
    if (isa<FloatType>(type))
      return {arith::AddFOp::create(b, x[2], arith::MulFOp::create(b, p, q))};
    if (type.isInteger(1))
      return {arith::OrIOp::create(b, x[2], arith::AndIOp::create(b, p, q))};
    return {arith::AddIOp::create(b, x[2], arith::MulIOp::create(b, p, q))};
  };
  Operation *product =
      buildGeneric(op.b, numLoops, {lhs, rhs}, {{zeros, outer}}, body);
  if (precision.forbidsTf32)
    product->setAttr(kFullPrecisionAttr, op.b.getUnitAttr());
  return convertTensor(op.b, product->getResult(0), /*fromUnsigned=*/false,
                       op.getElementType(), isUnsigned(op.op->getResult(0)));
}

Values spmd::buildDot(SourceOp &op, std::array<Shape, 2> batch,
                      std::array<Shape, 2> summed) {
  if (!op.expect(batch[0].size() == batch[1].size() &&
                     summed[0].size() == summed[1].size(),
                 "as many batch and contracting dimensions on each side"))
    return {};
  std::array<Shape, 2> loops{Shape(getRank(op.operands[0]), -1),
                             Shape(getRank(op.operands[1]), -1)};
  Shape sizes;
  auto addLoop = [&](std::optional<int64_t> lhs, std::optional<int64_t> rhs) {
    int64_t size = getShape(op.operands[!lhs])[lhs ? *lhs : *rhs];
    for (auto [side, dim] : llvm::enumerate(std::array{lhs, rhs}))
      if (dim)
        op.expect(std::exchange(loops[side][*dim], sizes.size()) < 0 &&
                      getShape(op.operands[side])[*dim] == size,
                  "paired dimensions of one size, each named once");
    sizes.push_back(size);
  };
  for (auto [lhs, rhs] : llvm::zip(batch[0], batch[1]))
    addLoop(lhs, rhs);
  for (int64_t dim : getOtherDims(loops[0].size(), batch[0], summed[0]))
    addLoop(dim, std::nullopt);
  for (int64_t dim : getOtherDims(loops[1].size(), batch[1], summed[1]))
    addLoop(std::nullopt, dim);
  op.expect(sizes == op.getShape(),
            "a result of the batch and free dimensions");
  for (auto [lhs, rhs] : llvm::zip(summed[0], summed[1]))
    addLoop(lhs, rhs);
  if (!op.ok())
    return {};
  auto access = [&](unsigned side) {
    return Access(op.operands[side],
                  getProjection(op.b.getContext(), sizes.size(), loops[side]));
  };
  return {buildProduct(op, sizes.size(), access(0), access(1), op.getShape())};
}

static Values convertDotGeneral(SourceOp &op) {
  auto getDims = [&](StringRef kind) -> std::array<Shape, 2> {
    std::string suffix = kind.str() + "_dimensions";
    return {op.getDims("dot_dimension_numbers.lhs_" + suffix,
                       getRank(op.operands[0])),
            op.getDims("dot_dimension_numbers.rhs_" + suffix,
                       getRank(op.operands[1]))};
  };
  return buildDot(op, getDims("batching"), getDims("contracting"));
}

static Values convertDot(SourceOp &op) {
  int64_t rank = getRank(op.operands[0]);
  if (!op.expect(rank > 0 && getRank(op.operands[1]) > 0,
                 "vectors or matrices"))
    return {};
  return buildDot(op, {}, {Shape{rank - 1}, Shape{0}});
}

/// Whether the body is one op that a collective can apply too.
static bool hasPlainCombiner(ReduceOp op) {
  Block &body = op.getRegion().front();
  Value yielded = body.getTerminator()->getOperand(0);
  return op.getInputs().size() == 1 && body.getOperations().size() == 2 &&
         matchCombiner(yielded, body.getArgument(0)) &&
         matchCombiner(yielded, body.getArgument(1));
}

static Values convertReduce(SourceOp &op) {
  auto [inputs, inits] = op.getInputsAndInits();
  int64_t rank = getRank(op.operands[0]);
  Shape dims = op.getDims("dimensions", rank);
  if (!op.ok() || !op.expectCombiner(0, inputs))
    return {};
  AffineMap kept =
      getProjection(op.b.getContext(), rank, getOtherDims(rank, dims));
  Shape shape(kept.compose(getShape(inputs[0])));
  auto types = llvm::map_to_vector(inputs, [&](Value input) -> Type {
    return cast<RankedTensorType>(input.getType()).clone(shape);
  });
  auto reduce = ReduceOp::create(op.b, types, inputs, inits, dims);
  op.buildBody(reduce, inputs.getTypes());
  if (!hasPlainCombiner(reduce)) {
    reduce->setDiscardableAttr(kCommutativeAttr, op.b.getUnitAttr());
    return reduce.getResults();
  }

  Operation *generic = buildGeneric(
      op.b, rank, {inputs[0]},
      {{buildRearrangement(op.b, shape, inits[0]), kept}},
      [&](ImplicitLocOpBuilder &b, ValueRange x) {
        return inlineBody(b, reduce.getRegion().front(), {x[1], x[0]});
      });
  reduce.erase();
  return generic->getResults();
}

static Values convertSort(SourceOp &op) {
  int64_t rank = getRank(op.operands[0]);
  int64_t dim = op.getInt("dimension", -rank, rank - 1, -1);
  SmallVector<Type> pairs;
  for (Value input : op.operands)
    pairs.append(2, input.getType());
  if (!op.ok() || !op.expectRegion(0, pairs, op.b.getI1Type(), /*scalar=*/true))
    return {};
  TypeRange types = ValueRange(op.operands).getTypes();
  dim = (dim + rank) % rank;
  // Only a sort that stands for a top-k has this.
  Shape shape(getShape(op.operands[0]));
  shape[dim] = op.getInt(kKeptAttr, 0, shape[dim], shape[dim]);
  auto resultTypes = llvm::map_to_vector(types, [&](Type type) -> Type {
    return cast<RankedTensorType>(type).clone(shape);
  });
  auto sort = SortOp::create(op.b, resultTypes, op.operands, dim);
  op.buildBody(sort, types, /*interleaved=*/true);
  return sort.getResults();
}

static Values convertTopK(SourceOp &op) {
  Value input = op.operands[0];
  Shape shape(getShape(input));
  if (!op.expect(!shape.empty(), "an input of rank 1 or more"))
    return {};
  ImplicitLocOpBuilder &b = op.b;
  Type type = getElementTypeOrSelf(input), i32 = b.getI32Type();
  Value positions = buildIota(b, shape, i32, shape.size() - 1);
  shape.back() = op.getInt("k", 0, shape.back());
  auto sort = SortOp::create(b,
                             TypeRange{RankedTensorType::get(shape, type),
                                       RankedTensorType::get(shape, i32)},
                             ValueRange{input, positions}, shape.size() - 1);
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&sort.getRegion(), {}, {type, i32, type, i32},
                              SmallVector<Location>(4, b.getLoc()));
  Value first = body->getArgument(0), second = body->getArgument(2);
  if (isa<FloatType>(type)) {
    first = buildTotalOrderKey(b, first);
    second = buildTotalOrderKey(b, second);
  }
  auto greater = isUnsigned(op.op->getOperand(0)) ? arith::CmpIPredicate::ugt
                                                  : arith::CmpIPredicate::sgt;
  YieldOp::create(b,
                  arith::CmpIOp::create(b, greater, first, second).getResult());
  return sort.getResults();
}

void spmd::addReductionConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.dot"] = {2, 2, 1, 0, convertDot};
  all["stablehlo.dot_general"] = {2, 2, 1, 0, convertDotGeneral};
  all["stablehlo.reduce"] = {2, any, any, 1, convertReduce};
  all["stablehlo.sort"] = {1, any, any, 1, convertSort};
  all["chlo.ragged_dot"] = {3, 3, 1, 0, convertRaggedDot};
  all["chlo.top_k"] = {1, 1, 2, 0, convertTopK};
}
