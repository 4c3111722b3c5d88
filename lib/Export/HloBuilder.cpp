//===- HloBuilder.cpp - Build StableHLO ops -------------------------------===//

#include "HloBuilder.h"
#include "Spmd/Utils/Structured.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::spmd;

std::string spmd::spellList(ArrayRef<int64_t> values) {
  return llvm::interleaved_array(values);
}

bool spmd::isHlo(Operation *op, StringRef name) {
  StringRef own = op ? op->getName().getStringRef() : "";
  return own.consume_front("stablehlo.") && own == name;
}

static Shape orElse(ArrayRef<int64_t> values, size_t rank, int64_t otherwise) {
  return values.empty() ? Shape(rank, otherwise) : Shape(values);
}

Operation *HloBuilder::emit(StringRef name, ValueRange operands,
                            TypeRange results, ArrayRef<NamedAttribute> attrs,
                            unsigned numRegions) {
  OperationState state(
      getLoc(), (Twine(name.contains('.') ? "" : "stablehlo.") + name).str(),
      operands, results, attrs);
  for (unsigned i = 0; i < numRegions; ++i)
    state.addRegion();
  return OpBuilder::create(state);
}

Value HloBuilder::emit(StringRef name, ValueRange operands,
                       ArrayRef<int64_t> shape, Type type,
                       ArrayRef<NamedAttribute> attrs) {
  Type result = RankedTensorType::get(shape, getElementTypeOrSelf(type));
  return emit(name, operands, TypeRange(result), attrs)->getResult(0);
}

Attribute HloBuilder::spell(const Twine &text, StringRef dialect) {
  return OpaqueAttr::get(getStringAttr(dialect), text.str(), getNoneType());
}

void HloBuilder::fill(Region &region, TypeRange types, RegionFn body,
                      StringRef terminator) {
  InsertionGuard guard(*this);
  Location loc = getLoc();
  Block *block =
      createBlock(&region, {}, types, SmallVector<Location>(types.size(), loc));
  Values results = body(block->getArguments());
  setLoc(loc);
  emit(terminator, results, TypeRange());
}

void HloBuilder::fillCombiner(Region &region, Type type, Combiner combiner) {
  Type scalar = RankedTensorType::get({}, getElementTypeOrSelf(type));
  fill(region, {scalar, scalar},
       [&](ValueRange x) { return Values{combine(combiner, x[0], x[1])}; });
}

Type HloBuilder::convertType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = getElementTypeOrSelf(type);
  return RankedTensorType::get(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                               element.isIndex() ? getI64Type() : element);
}

Value HloBuilder::constant(ElementsAttr elements) {
  ShapedType type = elements.getShapedType();
  return emit("constant", {}, type.getShape(), type, {{"value", elements}});
}

Value HloBuilder::splat(TypedAttr value, ArrayRef<int64_t> shape) {
  if (value.getType().isIndex())
    value = getI64IntegerAttr(cast<IntegerAttr>(value).getInt());
  auto type = RankedTensorType::get({}, value.getType());
  return broadcast(constant(DenseElementsAttr::get(type, value)), shape);
}

Value HloBuilder::zeros(Type tensorType) {
  auto type = cast<RankedTensorType>(convertType(tensorType));
  return splat(getZeroAttr(type.getElementType()), type.getShape());
}

Value HloBuilder::integer(Type like, int64_t value) {
  Type type = getElementTypeOrSelf(like);
  if (isa<FloatType>(type))
    return real(type, value);
  return splat(getIntegerAttr(
      type, APInt(64, value).zextOrTrunc(type.getIntOrFloatBitWidth())));
}

Value HloBuilder::real(Type like, double value) {
  return splat(getFloatAttr(getElementTypeOrSelf(like), value));
}

Value HloBuilder::iota(ArrayRef<int64_t> shape, int64_t dim) {
  return emit("iota", {}, shape, getI64Type(),
              {{"iota_dimension", getI64IntegerAttr(dim)}});
}

Values HloBuilder::broadcastAlike(ValueRange operands) {
  ArrayRef<int64_t> shape;
  for (Value operand : operands)
    shape = shape.empty() ? getShape(operand) : shape;
  return llvm::map_to_vector(operands, [&](Value operand) {
    return getRank(operand) == 0 ? broadcast(operand, shape) : operand;
  });
}

Value HloBuilder::apply(StringRef name, ValueRange operands) {
  Values all = broadcastAlike(operands);
  return emit(name, all, TypeRange(all.back().getType()))->getResult(0);
}

Value HloBuilder::compare(StringRef direction, Value lhs, Value rhs) {
  Values all = broadcastAlike({lhs, rhs});
  return emit(
      "compare", all, getShape(all[0]), getI1Type(),
      {{"comparison_direction", spell("comparison_direction " + direction)}});
}

Value HloBuilder::select(Value condition, Value yes, Value no) {
  return apply("select", {condition, yes, no});
}

Value HloBuilder::combine(Combiner combiner, Value lhs, Value rhs) {
  static constexpr StringLiteral numbers[] = {"add", "maximum", "minimum",
                                              "multiply"},
                                 booleans[] = {"xor", "or", "and", "and"};
  bool isBoolean = getElementTypeOrSelf(lhs).isInteger(1);
  return apply((isBoolean ? booleans : numbers)[int(combiner)], {lhs, rhs});
}

Value HloBuilder::convert(Value value, Type type) {
  if (getElementTypeOrSelf(value) == getElementTypeOrSelf(type))
    return value;
  return emit("convert", value, getShape(value), type);
}

Value HloBuilder::bitcast(Value value, Type type) {
  if (getElementTypeOrSelf(value) == getElementTypeOrSelf(type))
    return value;
  return emit("bitcast_convert", value, getShape(value), type);
}

Value HloBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  if (getShape(value) == shape)
    return value;
  if (isHlo(value.getDefiningOp(), "reshape"))
    return reshape(value.getDefiningOp()->getOperand(0), shape);
  return emit("reshape", value, shape, value.getType());
}

Value HloBuilder::transpose(Value value, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return value;
  Shape shape = llvm::map_to_vector(
      order, [&](int64_t dim) { return getShape(value)[dim]; });
  return emit("transpose", value, shape, value.getType(),
              {{"permutation", getDenseI64ArrayAttr(order)}});
}

Value HloBuilder::broadcast(Value value, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> dims) {
  if (getShape(value) == shape)
    return value;
  return emit("broadcast_in_dim", value, shape, value.getType(),
              {{"broadcast_dimensions", getDenseI64ArrayAttr(dims)}});
}

/// Turns negative steps into positive ones from the other end. Returns the
/// dimensions that this reverses.
static Shape ascend(ArrayRef<int64_t> sizes, Shape &starts, Shape &steps) {
  Shape reversed;
  for (auto [dim, size, start, step] : llvm::enumerate(sizes, starts, steps)) {
    if (size <= 1)
      step = 1;
    if (step > 0)
      continue;
    start += (size - 1) * step;
    step = -step;
    reversed.push_back(dim);
  }
  return reversed;
}

Value HloBuilder::slice(Value value, ArrayRef<int64_t> sizes,
                        ArrayRef<int64_t> givenStarts,
                        ArrayRef<int64_t> givenSteps) {
  Shape starts = orElse(givenStarts, sizes.size(), 0),
        steps = orElse(givenSteps, sizes.size(), 1), limits;
  Shape reversed = ascend(sizes, starts, steps);
  for (auto [size, start, step] : llvm::zip(sizes, starts, steps))
    limits.push_back(start + (size - 1) * step + 1);
  if (sizes != getShape(value))
    value = emit("slice", value, sizes, value.getType(),
                 {{"start_indices", getDenseI64ArrayAttr(starts)},
                  {"limit_indices", getDenseI64ArrayAttr(limits)},
                  {"strides", getDenseI64ArrayAttr(steps)}});
  return reverse(value, reversed);
}

Value HloBuilder::sliceAlong(Value value, int64_t dim, int64_t size,
                             int64_t start, int64_t step) {
  Shape sizes(getShape(value)), starts(sizes.size()), steps(sizes.size(), 1);
  sizes[dim] = size;
  starts[dim] = start;
  steps[dim] = step;
  return slice(value, sizes, starts, steps);
}

Value HloBuilder::pad(Value value, Value padding, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> givenStarts,
                      ArrayRef<int64_t> givenSteps) {
  ArrayRef<int64_t> sizes = getShape(value);
  Shape starts = orElse(givenStarts, sizes.size(), 0),
        steps = orElse(givenSteps, sizes.size(), 1), highs, gaps;
  value = reverse(value, ascend(sizes, starts, steps));
  if (sizes == shape && starts == Shape(starts.size(), 0))
    return value;
  for (auto [size, whole, start, step] :
       llvm::zip(sizes, shape, starts, steps)) {
    highs.push_back(whole - start - (size - 1) * step - 1);
    gaps.push_back(step - 1);
  }
  return emit("pad", {value, padding}, shape, value.getType(),
              {{"edge_padding_low", getDenseI64ArrayAttr(starts)},
               {"edge_padding_high", getDenseI64ArrayAttr(highs)},
               {"interior_padding", getDenseI64ArrayAttr(gaps)}});
}

Value HloBuilder::grow(Value value, ArrayRef<int64_t> shape) {
  return pad(value, integer(value.getType(), 0), shape);
}

Value HloBuilder::reverse(Value value, ArrayRef<int64_t> dims) {
  if (dims.empty())
    return value;
  return emit("reverse", value, getShape(value), value.getType(),
              {{"dimensions", getDenseI64ArrayAttr(dims)}});
}

Value HloBuilder::concatenate(ValueRange values, int64_t dim) {
  if (values.size() == 1)
    return values[0];
  Shape shape(getShape(values[0]));
  for (Value value : values.drop_front())
    shape[dim] += getShape(value)[dim];
  return emit("concatenate", values, shape, values[0].getType(),
              {{"dimension", getI64IntegerAttr(dim)}});
}

/// StableHLO wants all the starts of a slice in one type.
Values HloBuilder::completeStarts(ArrayRef<Value> starts) {
  bool isNarrow = llvm::all_of(starts, [](Value start) {
    return !start || getElementTypeOrSelf(start).isInteger(32);
  });
  Type type = isNarrow ? getI32Type() : getI64Type();
  Value zero = integer(type, 0);
  return llvm::map_to_vector(
      starts, [&](Value start) { return start ? convert(start, type) : zero; });
}

Value HloBuilder::dynamicSlice(Value value, ArrayRef<Value> starts,
                               ArrayRef<int64_t> sizes) {
  if (sizes == getShape(value))
    return value;
  Values operands{value};
  operands.append(completeStarts(starts));
  return emit("dynamic_slice", operands, sizes, value.getType(),
              {{"slice_sizes", getDenseI64ArrayAttr(sizes)}});
}

Value HloBuilder::dynamicUpdateSlice(Value value, Value update,
                                     ArrayRef<Value> starts) {
  if (update.getType() == value.getType())
    return update;
  Values operands{value, update};
  operands.append(completeStarts(starts));
  return emit("dynamic_update_slice", operands, getShape(value),
              value.getType());
}

Value HloBuilder::reduce(Value value, ArrayRef<int64_t> dims,
                         Combiner combiner) {
  if (dims.empty())
    return value;
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(getShape(value)))
    if (!llvm::is_contained(dims, int64_t(dim)))
      shape.push_back(size);
  Type type = getElementTypeOrSelf(value);
  Operation *op =
      emit("reduce", {value, splat(getNeutralValue(combiner, type))},
           TypeRange(RankedTensorType::get(shape, type)),
           {{"dimensions", getDenseI64ArrayAttr(dims)}}, 1);
  fillCombiner(op->getRegion(0), type, combiner);
  return op->getResult(0);
}

Values HloBuilder::repeat(Value count, ValueRange inits, RegionFn body) {
  // XLA finds the trip count of a loop of this form.
  Values operands{integer(count.getType(), 0)};
  llvm::append_range(operands, inits);
  TypeRange types = ValueRange(operands).getTypes();
  Operation *loop = emit("while", operands, types, {}, 2);
  fill(loop->getRegion(0), types,
       [&](ValueRange x) { return Values{compare("LT", x[0], count)}; });
  fill(loop->getRegion(1), types, [&](ValueRange x) {
    Values next = body(x);
    next.insert(next.begin(), apply("add", x[0], 1));
    return next;
  });
  return loop->getResults().drop_front();
}

Values HloBuilder::repeat(int64_t count, ValueRange inits, RegionFn body) {
  if (count > 1)
    return repeat(index(count), inits, body);
  Values arguments{index(0)};
  llvm::append_range(arguments, inits);
  return count == 1 ? body(arguments) : Values(inits);
}
