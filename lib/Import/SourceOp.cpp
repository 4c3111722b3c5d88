//===- SourceOp.cpp - Checked access to an op being imported --------------===//

#include "Importer.h"

using namespace mlir;
using namespace mlir::spmd;

Type spmd::getSignlessType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(getSignlessType(tensor.getElementType()));
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(), integer.getWidth());
  return type;
}

bool spmd::isUnsigned(Value original) {
  Type type = getElementTypeOrSelf(original);
  return type.isUnsignedInteger() || type.isInteger(1);
}

Attribute spmd::getSourceAttr(Operation *op, StringRef path) {
  auto [name, field] = path.split('.');
  auto properties =
      dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute());
  Attribute attr = properties && properties.contains(name)
                       ? properties.get(name)
                       : op->getDiscardableAttr(name);
  if (field.empty())
    return attr;
  auto fields = dyn_cast_or_null<DictionaryAttr>(attr);
  return fields ? fields.get(field) : Attribute();
}

SourceOp::SourceOp(Operation *op, ImplicitLocOpBuilder &b, IRMapping &mapping)
    : op(op), b(b), mapping(mapping) {
  for (Value operand : op->getOperands())
    expect(operands.emplace_back(lookup(operand)) != nullptr,
           "operands that are defined before it, and of rank 0 in a body");
}

RankedTensorType SourceOp::getType(unsigned result) const {
  return cast<RankedTensorType>(
      getSignlessType(op->getResult(result).getType()));
}

void SourceOp::reject(const Twine &message) {
  if (!std::exchange(broken, true))
    emitError(op->getLoc(), message);
}

bool SourceOp::expect(bool holds, const Twine &what) {
  if (!holds)
    reject("'" + op->getName().getStringRef() + "' expected " + what);
  return ok();
}

int64_t SourceOp::getInt(StringRef name, int64_t least, int64_t most,
                         std::optional<int64_t> value) {
  if (Attribute attr = getAttr(name)) {
    auto integer = dyn_cast<IntegerAttr>(attr);
    value = integer ? integer.getValue().trySExtValue() : std::nullopt;
  }
  return expect(value && *value >= least && *value <= most,
                "'" + name + "' to be from " + Twine(least) + " to " +
                    Twine(most))
             ? *value
             : least;
}

Shape SourceOp::readInts(StringRef name) {
  Attribute attr = getAttr(name);
  if (auto array = dyn_cast_or_null<DenseI64ArrayAttr>(attr))
    return Shape(array.asArrayRef());
  if (auto array = dyn_cast_or_null<DenseBoolArrayAttr>(attr))
    return Shape(array.asArrayRef());
  auto dense = dyn_cast_or_null<DenseIntElementsAttr>(attr);
  if (dense && dense.getElementType().isSignlessInteger(64) &&
      dense.size() <= 2 * kMaxRank)
    return Shape(dense.getValues<int64_t>());
  expect(!attr, "'" + name + "' to be a list of integers");
  return {};
}

Shape SourceOp::getInts(StringRef name, size_t count, int64_t least,
                        std::optional<int64_t> otherwise) {
  Shape values = readInts(name);
  if (values.empty() && otherwise)
    return Shape(count, *otherwise);
  expect(values.size() == count,
         "'" + name + "' to have " + Twine(count) + " values");
  for (int64_t value : values)
    expect(value >= least && value <= kMaxSize,
           "'" + name + "' to hold values from " + Twine(least) + " to 2^48");
  return ok() ? values : Shape(count, std::max<int64_t>(least, 0));
}

Shape SourceOp::getDims(StringRef name, int64_t rank) {
  Shape dims = readInts(name);
  for (int64_t dim : dims)
    if (!expect(dim >= 0 && dim < rank && llvm::count(dims, dim) == 1,
                "'" + name + "' to hold distinct dimensions below " +
                    Twine(rank)))
      return {};
  return dims;
}

Shape SourceOp::getPaddedShape(ArrayRef<int64_t> shape, ArrayRef<int64_t> lows,
                               ArrayRef<int64_t> highs,
                               ArrayRef<int64_t> steps) {
  Shape padded;
  double elements = 1;
  for (auto [size, low, high, step] : llvm::zip(shape, lows, highs, steps)) {
    __int128 length = low + high + (size ? __int128(size - 1) * step + 1 : 0);
    elements *= std::max(double(length), 1.0);
    padded.push_back(
        expect(length >= 0 && length <= kMaxSize && elements <= kMaxElements,
               "padding that leaves from 0 to 2^48 elements in a dimension, "
               "and at most 2^58 in all")
            ? length
            : 0);
  }
  return padded;
}

bool SourceOp::expectScalarFor(Value tensor, Value scalar) {
  return expect(scalar.getType() ==
                    RankedTensorType::get({}, getElementTypeOrSelf(tensor)),
                "an initial value of rank 0, of its input's element type");
}

void SourceOp::promoteForBody(unsigned first, unsigned count) {
  Region &body = op->getRegion(0);
  if (body.empty())
    return;
  for (auto [i, argument] :
       llvm::zip(llvm::seq(first, first + count), body.getArguments())) {
    Type from = getElementTypeOrSelf(operands[i]),
         to = getSignlessType(getElementTypeOrSelf(argument));
    if (to.isIntOrFloat() && isa<FloatType>(from) == isa<FloatType>(to) &&
        from.getIntOrFloatBitWidth() <= to.getIntOrFloatBitWidth())
      operands[i] = convertTensor(b, operands[i], isUnsigned(op->getOperand(i)),
                                  to, isUnsigned(argument));
  }
}

std::pair<ValueRange, ValueRange> SourceOp::getInputsAndInits() {
  promoteForBody(0, operands.size() / 2);
  promoteForBody(operands.size() / 2, operands.size() / 2);
  ValueRange inputs = ValueRange(operands).take_front(operands.size() / 2);
  ValueRange inits = ValueRange(operands).drop_front(inputs.size());
  expect(inputs.size() == inits.size(), "an initial value for each input");
  for (auto [input, init] : llvm::zip(inputs, inits)) {
    expect(spmd::getShape(input) == spmd::getShape(inputs[0]),
           "inputs of one shape");
    expectScalarFor(input, init);
  }
  return {inputs, inits};
}

bool SourceOp::expectRegion(unsigned index, TypeRange arguments,
                            TypeRange results, bool scalar) {
  Region &region = op->getRegion(index);
  if (!expect(region.hasOneBlock() && !region.front().empty() &&
                  region.front().back().getName().stripDialect() == "return",
              "a region of one block that ends in 'stablehlo.return'"))
    return false;
  auto matches = [&](Type have, Type want) {
    return getSignlessType(have) ==
           (scalar ? RankedTensorType::get({}, getElementTypeOrSelf(want))
                   : want);
  };
  return expect(llvm::equal(region.getArgumentTypes(), arguments, matches) &&
                    llvm::equal(region.front().back().getOperandTypes(),
                                results, matches),
                "a region whose arguments and results match its own");
}

Values SourceOp::inlineRegion(ImplicitLocOpBuilder &at, unsigned index,
                              ValueRange arguments) {
  FailureOr<Values> results =
      convertBlock(op->getRegion(index).front(), arguments, at, mapping);
  broken |= failed(results);
  return results.value_or(Values());
}

Values SourceOp::inlineScalarRegion(ImplicitLocOpBuilder &at, unsigned index,
                                    ValueRange arguments) {
  Block &body = op->getRegion(index).front();
  FailureOr<Values> results = convertScalarBlock(body, arguments, at, mapping);
  if (succeeded(results))
    return *results;
  broken = true;
  return llvm::map_to_vector(body.back().getOperandTypes(), [&](Type type) {
    return buildNumber(at, getSignlessType(getElementTypeOrSelf(type)), 0);
  });
}

void SourceOp::buildBody(Operation *target, TypeRange tensors,
                         bool interleaved) {
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&target->getRegion(0));
  size_t count = tensors.size();
  Values arguments(2 * count);
  for (size_t i : llvm::seq(2 * count))
    arguments[interleaved ? i % count * 2 + i / count : i] =
        body->addArgument(getElementTypeOrSelf(tensors[i % count]), b.getLoc());
  YieldOp::create(b, inlineScalarRegion(b, 0, arguments));
}

bool SourceOp::expectCombiner(unsigned region, ValueRange tensors) {
  SmallVector<Type> twice(tensors.getTypes());
  llvm::append_range(twice, tensors.getTypes());
  return expectRegion(region, twice, tensors.getTypes(), /*scalar=*/true);
}

Shape spmd::getOtherDims(int64_t rank, ArrayRef<int64_t> first,
                         ArrayRef<int64_t> second) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t dim) {
    return !llvm::is_contained(first, dim) && !llvm::is_contained(second, dim);
  });
}
