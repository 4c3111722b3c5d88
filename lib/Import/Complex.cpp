//===- Complex.cpp - Split complex tensors, and drop tokens ---------------===//
//
// Arithmetic on complex numbers, and their movements, become those of their
// parts, which shard as any others do. Other ops are carried through to XLA.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"

using namespace mlir;
using namespace mlir::spmd;

bool spmd::isToken(Type type) {
  auto opaque = dyn_cast<OpaqueType>(type);
  return opaque && opaque.getTypeData() == "token";
}

ArrayRef<StringRef> spmd::getSplitOps() {
  static constexpr StringRef names[] = {
      "stablehlo.after_all", "stablehlo.complex", "stablehlo.create_token",
      "stablehlo.imag", "stablehlo.real"};
  return names;
}

static bool isComplex(Type type) {
  return isa<RankedTensorType>(type) &&
         isa<ComplexType>(getElementTypeOrSelf(type));
}

static bool isSplit(Type type) { return isComplex(type) || isToken(type); }

static SmallVector<Type> getPartTypes(TypeRange types) {
  SmallVector<Type> parts;
  for (Type type : types)
    if (isComplex(type))
      parts.append(
          2,
          cast<RankedTensorType>(type).clone(
              cast<ComplexType>(getElementTypeOrSelf(type)).getElementType()));
    else if (!isToken(type))
      parts.push_back(type);
  return parts;
}

static bool isAnyOf(Operation *op, ArrayRef<StringRef> names) {
  return llvm::is_contained(names, op->getName().stripDialect());
}

/// Whether `op` does the same to the real and to the imaginary parts.
static bool isPartwise(Operation *op) {
  if (isAnyOf(op, {"all_reduce", "reduce", "reduce_scatter", "reduce_window",
                   "scatter"}))
    return op->getNumResults() == 1 && op->getNumRegions() == 1 &&
           llvm::all_of(op->getRegion(0).getOps(), [](Operation &inner) {
             return isAnyOf(&inner, {"add", "return", "sharding_constraint"});
           });
  return op->getNumResults() == 1 && isAnyOf(op, {"add",
                                                  "all_gather",
                                                  "all_to_all",
                                                  "broadcast",
                                                  "broadcast_in_dim",
                                                  "collective_permute",
                                                  "concatenate",
                                                  "constraint",
                                                  "dynamic_slice",
                                                  "dynamic_update_slice",
                                                  "gather",
                                                  "negate",
                                                  "pad",
                                                  "reshape",
                                                  "reshard",
                                                  "reverse",
                                                  "select",
                                                  "sharding_constraint",
                                                  "slice",
                                                  "subtract",
                                                  "transpose"});
}

/// The parts of the function `name` of the parts `x`, or none if it is left to
/// XLA.
static Values expandFunction(StringRef name, ValueRange x,
                             ImplicitLocOpBuilder &b) {
  auto apply = [&](StringRef op, auto... operands) -> Value {
    return b
        .OpBuilder::create(b.getLoc(), b.getStringAttr("stablehlo." + op),
                           {operands...}, x[0].getType())
        ->getResult(0);
  };
  auto getSize = [&](Value re, Value im) {
    // No square can overflow this way, and zero needs no case of its own.
    Value p = apply("abs", re), q = apply("abs", im),
          larger = apply("maximum", p, q), lesser = apply("minimum", p, q);
    Value angle = apply("atan2", lesser, larger);
    return apply("divide", larger, apply("cosine", angle));
  };
  if (name == "exponential" && x.size() == 2) {
    Value size = apply("exponential", x[0]);
    return {apply("multiply", size, apply("cosine", x[1])),
            apply("multiply", size, apply("sine", x[1]))};
  }
  if (name == "abs" && x.size() == 2)
    return {getSize(x[0], x[1])};
  if (name == "log" && x.size() == 2)
    return {apply("log", getSize(x[0], x[1])), apply("atan2", x[1], x[0])};
  if (name != "divide" || x.size() != 4)
    return {};
  Value scale = apply("maximum", apply("abs", x[2]), apply("abs", x[3]));
  Value re = apply("divide", x[2], scale), im = apply("divide", x[3], scale);
  auto combine = [&](StringRef op, Value p, Value q) {
    return apply(op, apply("multiply", p, re), apply("multiply", q, im));
  };
  Value divisor = combine("add", x[2], x[3]);
  return {apply("divide", combine("add", x[0], x[1]), divisor),
          apply("divide", combine("subtract", x[1], x[0]), divisor)};
}

namespace {
class Splitter {
public:
  LogicalResult run(Region &body);

private:
  LogicalResult split(Block &block);
  /// The parts of all the results of `op`.
  FailureOr<Values> split(Operation *op, ImplicitLocOpBuilder &b);
  /// A copy of `op` that takes and gives parts, with its regions.
  Operation *flatten(Operation *op, ImplicitLocOpBuilder &b);
  /// A copy of `op` on part `part` of each operand, or for the second operand,
  /// on part `second`.
  Value cloneOnParts(Operation *op, ImplicitLocOpBuilder &b, unsigned part,
                     unsigned second);
  Values getParts(ValueRange values) const;
  void define(ValueRange originals, ValueRange all);

  DenseMap<Value, Values> parts;
  SmallVector<Operation *> replaced;
  SmallVector<Block *> blocks;
};
} // namespace

Values Splitter::getParts(ValueRange values) const {
  Values all;
  for (Value value : values)
    all.append(parts.lookup_or(value, Values{value}));
  return all;
}

void Splitter::define(ValueRange originals, ValueRange all) {
  for (Value original : originals) {
    size_t count = getPartTypes(original.getType()).size();
    if (isSplit(original.getType()))
      parts[original] = all.take_front(count);
    else
      original.replaceAllUsesWith(all.front());
    all = all.drop_front(count);
  }
}

Operation *Splitter::flatten(Operation *op, ImplicitLocOpBuilder &b) {
  OperationState state(op->getLoc(), op->getName(), getParts(op->getOperands()),
                       getPartTypes(op->getResultTypes()), op->getAttrs());
  if (auto properties =
          dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute()))
    state.addAttributes(properties.getValue());
  auto repeatForParts = [&](StringRef name, TypeRange types) {
    auto given = dyn_cast_or_null<ArrayAttr>(state.attributes.get(name));
    if (!given || given.size() != types.size() || types.empty())
      return;
    SmallVector<Attribute> all;
    for (auto [attr, type] : llvm::zip(given, types))
      all.append(getPartTypes(type).size(), attr);
    // That of a lone token still says where a callback runs.
    if (!all.empty() || name != kShardyAttr)
      state.attributes.set(name, b.getArrayAttr(all));
  };
  repeatForParts("in_shardings", op->getOperandTypes());
  repeatForParts("out_shardings", op->getResultTypes());
  repeatForParts(kShardyAttr, op->getResultTypes());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return b.OpBuilder::create(state);
}

Value Splitter::cloneOnParts(Operation *op, ImplicitLocOpBuilder &b,
                             unsigned part, unsigned second) {
  Operation *copy = b.clone(*op);
  for (OpOperand &use : copy->getOpOperands())
    if (isComplex(use.get().getType()))
      use.set(getParts(use.get())[use.getOperandNumber() == 1 ? second : part]);
  auto makeReal = [](ValueRange values) {
    for (Value value : values)
      if (isComplex(value.getType()))
        value.setType(getPartTypes(value.getType()).front());
  };
  copy->walk([&](Operation *inner) { makeReal(inner->getResults()); });
  for (Region &region : copy->getRegions())
    makeReal(region.getArguments());
  return copy->getResult(0);
}

FailureOr<Values> Splitter::split(Operation *op, ImplicitLocOpBuilder &b) {
  auto emit = [&](StringRef name, ValueRange operands, Type type,
                  ArrayRef<NamedAttribute> attrs = {}) -> Value {
    return b
        .OpBuilder::create(b.getLoc(), b.getStringAttr("stablehlo." + name),
                           operands, type, attrs)
        ->getResult(0);
  };
  if (isAnyOf(op, {"after_all", "create_token"}) &&
      llvm::all_of(op->getResultTypes(), isToken))
    return Values();
  if (isAnyOf(op, {"case", "if", "manual_computation", "optimization_barrier",
                   "return", "while"})) {
    Operation *copy = flatten(op, b);
    for (Region &region : copy->getRegions())
      for (Block &block : region)
        if (failed(split(block)))
          return failure();
    return Values(copy->getResults());
  }

  Values x = getParts(op->getOperands());
  SmallVector<Type> types = getPartTypes(op->getResultTypes());
  auto has = [&](size_t operands, size_t results) {
    return x.size() == operands && types.size() == results &&
           op->getNumResults() == 1 && isa<RankedTensorType>(types[0]) &&
           llvm::none_of(op->getOperandTypes(), isToken);
  };
  auto buildZeros = [&] {
    return emit("constant", {}, types[0], {{"value", b.getZeroAttr(types[0])}});
  };
  auto cloneOn = [&](unsigned part, unsigned second) {
    return cloneOnParts(op, b, part, second);
  };
  if (isAnyOf(op, {"complex"}) && has(2, 2) && x[0].getType() == types[0] &&
      x[1].getType() == types[0])
    return x;
  if (isAnyOf(op, {"real", "imag"}) && (has(1, 1) || has(2, 1)) &&
      x[0].getType() == types[0])
    return Values{isAnyOf(op, {"real"}) ? x[0]
                  : x.size() == 2       ? x[1]
                                        : buildZeros()};
  if (auto value =
          dyn_cast_or_null<DenseElementsAttr>(getSourceAttr(op, "value"));
      value && has(0, 2) && value.getType() == op->getResult(0).getType() &&
      isa<FloatType>(getElementTypeOrSelf(types[0]))) {
    std::array<SmallVector<APFloat>, 2> halves;
    for (const auto &element : value.getValues<std::complex<APFloat>>()) {
      halves[0].push_back(element.real());
      halves[1].push_back(element.imag());
      if (value.isSplat())
        break;
    }
    return llvm::map_to_vector(halves, [&](ArrayRef<APFloat> half) {
      return emit("constant", {}, types[0],
                  {{"value",
                    DenseElementsAttr::get(cast<ShapedType>(types[0]), half)}});
    });
  }
  if (isAnyOf(op, {"convert"}) && has(2, 1) &&
      !getElementTypeOrSelf(types[0]).isInteger(1))
    return Values{cloneOn(0, 0)};
  if (isAnyOf(op, {"convert"}) && (has(1, 2) || has(2, 2)))
    return Values{cloneOn(0, 0), x.size() == 2 ? cloneOn(1, 1) : buildZeros()};
  if (isAnyOf(op, {"compare"}) && has(4, 1)) {
    bool isEqual =
        getSourceAttr(op, "comparison_direction") == b.getStringAttr("EQ");
    return Values{
        emit(isEqual ? "and" : "or", {cloneOn(0, 0), cloneOn(1, 1)}, types[0])};
  }
  bool isProduct =
      isAnyOf(op, {"convolution", "dot", "dot_general", "multiply"});
  if (isProduct && has(4, 2))
    return Values{emit("subtract", {cloneOn(0, 0), cloneOn(1, 1)}, types[0]),
                  emit("add", {cloneOn(0, 1), cloneOn(1, 0)}, types[0])};
  if (isProduct ? has(3, 2) : isPartwise(op) && has(x.size(), 2))
    return Values{cloneOn(0, 0), cloneOn(1, 1)};

  if (!x.empty() && isComplex(op->getOperand(0).getType()) && !types.empty() &&
      has(x.size(), types.size()) &&
      llvm::all_of(x, [&](Value part) { return part.getType() == types[0]; }))
    if (Values result = expandFunction(op->getName().stripDialect(), x, b);
        result.size() == types.size())
      return result;

  if (!getScalarConverters().contains(op->getName().getStringRef()) &&
      !isAnyOf(op, {"cholesky", "custom_call", "fft", "triangular_solve"}))
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' is not supported on these complex numbers or "
           << "tokens; compute the real and imaginary parts as two tensors";
  Operation *copy = flatten(op, b);
  copy->setAttr(kSignatureAttr,
                TypeAttr::get(b.getFunctionType(op->getOperandTypes(),
                                                op->getResultTypes())));
  return Values(copy->getResults());
}

LogicalResult Splitter::split(Block &block) {
  blocks.push_back(&block);
  for (unsigned i = 0; i < block.getNumArguments(); ++i) {
    BlockArgument argument = block.getArgument(i);
    if (!isSplit(argument.getType()))
      continue;
    Values &own = parts[argument];
    for (Type type : getPartTypes(argument.getType()))
      own.push_back(block.insertArgument(++i, type, argument.getLoc()));
  }
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (llvm::none_of(op.getOperandTypes(), isSplit) &&
        llvm::none_of(op.getResultTypes(), isSplit) &&
        !isAnyOf(&op, {"imag", "real"})) {
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          if (failed(split(nested)))
            return failure();
      continue;
    }
    ImplicitLocOpBuilder b(op.getLoc(), &op);
    FailureOr<Values> results = split(&op, b);
    if (failed(results))
      return failure();
    define(op.getResults(), *results);
    replaced.push_back(&op);
  }
  return success();
}

LogicalResult Splitter::run(Region &body) {
  if (failed(split(body.front())))
    return failure();
  for (Operation *op : replaced)
    op->dropAllReferences();
  // Only a use before its definition is left, which no part has replaced.
  for (Value value : llvm::make_first_range(parts))
    if (!value.use_empty())
      return emitError(value.user_begin()->getLoc(),
                       "expected operands that are defined before it");
  for (Operation *op : replaced)
    op->erase();
  for (Block *block : blocks)
    block->eraseArguments(
        [](BlockArgument argument) { return isSplit(argument.getType()); });
  return success();
}

LogicalResult spmd::splitComplexAndTokens(Region &body) {
  return Splitter().run(body);
}
