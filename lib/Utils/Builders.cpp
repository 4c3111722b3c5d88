//===- Builders.cpp - Build linalg programs -------------------------------===//

#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::spmd;

Value spmd::buildSplat(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                       TypedAttr value) {
  auto type = RankedTensorType::get(shape, value.getType());
  if (type.getNumElements() == 0)
    return buildEmpty(b, shape, value.getType());
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, value));
}

Value spmd::buildEmpty(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                       Type type) {
  return tensor::EmptyOp::create(b, shape, type);
}

Value spmd::buildNumber(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, APInt(64, value).zextOrTrunc(width)));
}

AffineMap spmd::getProjection(MLIRContext *context, unsigned numLoops,
                              ArrayRef<int64_t> loops) {
  auto results = llvm::map_to_vector(
      loops, [&](int64_t loop) { return getAffineDimExpr(loop, context); });
  return AffineMap::get(numLoops, 0, results, context);
}

linalg::GenericOp spmd::buildGeneric(ImplicitLocOpBuilder &b, unsigned numLoops,
                                     ArrayRef<Access> inputs,
                                     ArrayRef<Access> outputs, BodyFn body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs)) {
    tensors.push_back(access.tensor);
    if (access.map)
      maps.push_back(access.map);
    else if (getRank(access.tensor) == 0)
      maps.push_back(AffineMap::get(numLoops, 0, b.getContext()));
    else
      maps.push_back(b.getMultiDimIdentityMap(numLoops));
  }
  auto iterators = llvm::map_to_vector(llvm::seq(numLoops), [&](unsigned loop) {
    return usesLoop(maps.back(), loop) ? utils::IteratorType::parallel
                                       : utils::IteratorType::reduction;
  });
  ValueRange inits = ValueRange(tensors).drop_front(inputs.size());
  return linalg::GenericOp::create(
      b, inits.getTypes(), ValueRange(tensors).take_front(inputs.size()), inits,
      maps, iterators,
      [&](OpBuilder &nested, Location loc, ValueRange arguments) {
        ImplicitLocOpBuilder inner(loc, nested);
        linalg::YieldOp::create(inner, body(inner, arguments));
      });
}

Value spmd::buildElementwise(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                             Type type, ArrayRef<Access> inputs,
                             ElementFn element) {
  return buildGeneric(b, shape.size(), inputs, {buildEmpty(b, shape, type)},
                      [&](ImplicitLocOpBuilder &inner, ValueRange arguments) {
                        return SmallVector<Value>{
                            element(inner, arguments.drop_back())};
                      })
      .getResult(0);
}

Value spmd::buildFloatCast(ImplicitLocOpBuilder &b, Value input, Type type) {
  if (getElementTypeOrSelf(input) == type)
    return input;
  if (auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(input)))
    return buildSplat(b, getShape(input),
                      b.getFloatAttr(type, splat.getValueAsDouble()));
  return buildElementwise(b, getShape(input), type, {input},
                          [&](ImplicitLocOpBuilder &at, ValueRange x) {
                            return convertScalarToDtype(at, at.getLoc(), x[0],
                                                        type, false);
                          });
}

Value spmd::buildTotalOrderKey(ImplicitLocOpBuilder &b, Value value) {
  using namespace arith;
  unsigned width = value.getType().getIntOrFloatBitWidth();
  Type type = b.getIntegerType(width);
  Value bits = b.createOrFold<BitcastOp>(type, value);
  Value magnitude = buildNumber(b, type, llvm::maxIntN(width));
  Value flipped = XOrIOp::create(b, bits, magnitude);
  Value isNegative =
      CmpIOp::create(b, CmpIPredicate::slt, bits, buildNumber(b, type, 0));
  return SelectOp::create(b, isNegative, flipped, bits);
}

Value spmd::buildRearrangement(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                               Access input) {
  if (TypedAttr splat = getSplatValue(input.tensor))
    return buildSplat(b, shape, splat);
  if (shape == getShape(input.tensor) && (!input.map || input.map.isIdentity()))
    return input.tensor;
  return buildElementwise(
      b, shape, getElementTypeOrSelf(input.tensor), input,
      [](ImplicitLocOpBuilder &, ValueRange elements) { return elements[0]; });
}

Value spmd::buildIota(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                      Type type, int64_t dim) {
  return buildElementwise(
      b, shape, type, {},
      [&](ImplicitLocOpBuilder &inner, ValueRange) -> Value {
        Value index = linalg::IndexOp::create(inner, dim);
        if (isa<IntegerType>(type))
          return arith::IndexCastOp::create(inner, type, index);
        Type integer = dim < (int64_t)shape.size() && shape[dim] <= INT32_MAX
                           ? inner.getI32Type()
                           : inner.getI64Type();
        return arith::SIToFPOp::create(
            inner, type, arith::IndexCastOp::create(inner, integer, index));
      });
}

Value spmd::buildReshape(ImplicitLocOpBuilder &b, Value input,
                         ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(input.getType());
  ArrayRef<int64_t> source = type.getShape();
  if (source == shape)
    return input;
  if (TypedAttr splat = getSplatValue(input))
    return buildSplat(b, shape, splat);
  if (type.getNumElements() == 0)
    return buildEmpty(b, shape, type.getElementType());

  // Pair the shortest runs of dimensions that have the same product.
  SmallVector<ReassociationIndices> collapsed, expanded;
  Shape middle;
  int64_t i = 0, j = 0, sourceRank = source.size(), rank = shape.size();
  while (i < sourceRank && j < rank) {
    collapsed.push_back({i});
    expanded.push_back({j});
    int64_t have = source[i++], want = shape[j++];
    while (have != want) {
      if (have < want) {
        collapsed.back().push_back(i);
        have *= source[i++];
      } else {
        expanded.back().push_back(j);
        want *= shape[j++];
      }
    }
    middle.push_back(have);
  }
  // Only unit dimensions are left.
  for (; i < sourceRank && !middle.empty(); ++i)
    collapsed.back().push_back(i);
  for (; j < rank && !middle.empty(); ++j)
    expanded.back().push_back(j);

  if (middle.size() != source.size())
    input = tensor::CollapseShapeOp::create(b, type.clone(middle), input,
                                            collapsed);
  if (middle.size() != shape.size())
    input =
        tensor::ExpandShapeOp::create(b, type.clone(shape), input, expanded);
  return input;
}

static SmallVector<OpFoldResult> getIndexAttrs(Builder &b, size_t rank,
                                               ArrayRef<int64_t> values,
                                               int64_t otherwise) {
  return llvm::map_to_vector(llvm::seq(rank), [&](size_t dim) -> OpFoldResult {
    return b.getIndexAttr(values.empty() ? otherwise : values[dim]);
  });
}

Value spmd::buildExtractSlice(ImplicitLocOpBuilder &b, Value input,
                              ArrayRef<int64_t> sizes, ArrayRef<int64_t> starts,
                              ArrayRef<int64_t> steps) {
  if (sizes == getShape(input))
    return input;
  if (TypedAttr splat = getSplatValue(input))
    return buildSplat(b, sizes, splat);
  if (llvm::is_contained(sizes, 0))
    return buildEmpty(b, sizes, getElementTypeOrSelf(input));
  size_t rank = sizes.size();
  return tensor::ExtractSliceOp::create(
      b, input, getIndexAttrs(b, rank, starts, 0),
      getIndexAttrs(b, rank, sizes, 0), getIndexAttrs(b, rank, steps, 1));
}

Value spmd::buildInsertSlice(ImplicitLocOpBuilder &b, Value input, Value dest,
                             ArrayRef<int64_t> starts,
                             ArrayRef<int64_t> steps) {
  ArrayRef<int64_t> sizes = getShape(input);
  if (sizes == getShape(dest))
    return input;
  if (llvm::is_contained(sizes, 0))
    return dest;
  size_t rank = sizes.size();
  return tensor::InsertSliceOp::create(
      b, input, dest, getIndexAttrs(b, rank, starts, 0),
      getIndexAttrs(b, rank, sizes, 0), getIndexAttrs(b, rank, steps, 1));
}

SmallVector<Value> spmd::inlineBody(OpBuilder &b, Block &body,
                                    ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

Value spmd::buildOverwrite(ImplicitLocOpBuilder &b, Value table,
                           ValueRange indices, Value update, ArrayAttr maps) {
  auto scatter =
      ScatterOp::create(b, table.getType(), table, indices, update, maps);
  OpBuilder::InsertionGuard guard(b);
  Type type = getElementTypeOrSelf(table);
  Block *body = b.createBlock(&scatter.getRegion(), {}, {type, type},
                              {b.getLoc(), b.getLoc()});
  YieldOp::create(b, body->getArgument(1));
  return scatter.getResult(0);
}

Value spmd::buildCombination(ImplicitLocOpBuilder &b, Combiner combiner,
                             Value x, Value y) {
  using enum arith::AtomicRMWKind;
  // By combiner. True is the greater boolean, though it is -1 as a number.
  static constexpr arith::AtomicRMWKind floats[] = {addf, maximumf, minimumf,
                                                    mulf},
                                        integers[] = {addi, maxs, mins, muli},
                                        booleans[] = {addi, ori, andi, andi};
  const auto &kinds = isa<FloatType>(x.getType()) ? floats
                      : x.getType().isInteger(1)  ? booleans
                                                  : integers;
  return arith::getReductionOp(kinds[int(combiner)], b, b.getLoc(), x, y);
}

template <typename OpT>
static void updateSlice(OpT op, Value part, Value whole) {
  Shape strides(op.getStaticStrides());
  // One row could have had any stride.
  for (auto [stride, size, full] :
       llvm::zip(strides, getShape(part), getShape(whole)))
    stride = size == full ? 1 : stride;
  op.setStaticSizes(getShape(part));
  op.setStaticStrides(strides);
}

void spmd::updateSpelledSizes(Operation *op) {
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    expand.setStaticOutputShape(getShape(expand));
  else if (auto extract = dyn_cast<tensor::ExtractSliceOp>(op))
    updateSlice(extract, extract, extract.getSource());
  else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    updateSlice(insert, insert.getSource(), insert);
}

Value spmd::buildSlice(ImplicitLocOpBuilder &b, Value tensor, unsigned dim,
                       int64_t start, int64_t size) {
  Shape sizes(getShape(tensor)), starts(sizes.size());
  sizes[dim] = size;
  starts[dim] = start;
  return buildExtractSlice(b, tensor, sizes, starts);
}

Value spmd::buildSum(ImplicitLocOpBuilder &b, Value x, Value y) {
  return buildElementwise(b, getShape(x), getElementTypeOrSelf(x), {x, y},
                          [](ImplicitLocOpBuilder &at, ValueRange terms) {
                            return buildCombination(at, Combiner::Sum, terms[0],
                                                    terms[1]);
                          });
}
