//===- Importer.cpp - Convert a block, op by op ---------------------------===//

#include "Importer.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Utils/Program.h"
#include "Syntax.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

static const TensorConverters &getTensorConverters() {
  static const TensorConverters converters = [] {
    TensorConverters all;
    addShapeConverters(all);
    addReductionConverters(all);
    addConvolutionConverter(all);
    addPoolingConverters(all);
    addIndexingConverters(all);
    addControlConverters(all);
    addAttentionConverters(all);
    addOpaqueConverters(all);
    addManualConverters(all);
    return all;
  }();
  return converters;
}

ArrayRef<StringRef> spmd::getImportedOps() {
  static const SmallVector<StringRef> names = [] {
    SmallVector<StringRef> all{"sdy.mesh", "sdy.return", "stablehlo.return"};
    llvm::append_range(all, getSplitOps());
    llvm::append_range(all, getTensorConverters().keys());
    llvm::append_range(all, getScalarConverters().keys());
    llvm::sort(all);
    all.erase(llvm::unique(all), all.end());
    return all;
  }();
  return names;
}

bool spmd::isSourceOp(Operation *op) {
  return llvm::is_contained({"stablehlo", "chlo", "sdy"},
                            op->getName().getDialectNamespace());
}

LogicalResult spmd::verifyTensorTypes(TypeRange types, Location loc) {
  for (Type type : types) {
    if (failed(verifySupportedType(type, loc)))
      return failure();
    if (!isa<RankedTensorType>(type) || getElementTypeOrSelf(type).isIndex())
      return emitError(loc) << "expected a tensor of numbers, not " << type;
  }
  return success();
}

/// Checks the operands of an elementwise op, whose result types are checked
/// once it is converted.
static bool expectScalarOperands(SourceOp &source,
                                 const ScalarConverter &converter) {
  Operation *op = source.op;
  if (!source.expect(op->getNumOperands() == converter.numOperands &&
                         op->getNumResults() == 1 && op->getNumRegions() == 0,
                     Twine(converter.numOperands) + " operands and one result"))
    return false;
  Type type = getElementTypeOrSelf(op->getOperands().back());
  int kind = isa<FloatType>(type) ? ScalarConverter::Float
             : type.isInteger(1)  ? ScalarConverter::Bool
                                  : ScalarConverter::Integer;
  source.expect(converter.kinds & kind, "operands of another element type");
  bool isSelect = op->getName().getStringRef() == "stablehlo.select";
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    source.expect(getElementTypeOrSelf(operand) ==
                      (isSelect && i == 0 ? source.b.getI1Type() : type),
                  "operands of one element type");
    source.expect(getShape(operand) == source.getShape() ||
                      (converter.numOperands == 3 && getRank(operand) == 0),
                  "operands of the result's shape");
  }
  return source.ok();
}

static Value convertScalars(SourceOp &source, const ScalarConverter &converter,
                            ImplicitLocOpBuilder &b, ValueRange values) {
  Type type = source.getElementType();
  Type accurate = getAccurateType(source, type);
  Values operands(values);
  if (accurate != type)
    for (Value &operand : operands)
      operand = convertScalar(b, operand, false, accurate, false);
  Value result =
      converter.convert({source, b, operands, accurate,
                         isUnsigned(source.op->getOperands().back())});
  if (result && accurate != type)
    result = convertScalar(b, result, false, type, false);
  if (source.expect(result && result.getType() == type,
                    "a result of another element type"))
    return result;
  return buildNumber(b, type, 0);
}

static Values convertTensorOp(SourceOp &source) {
  Operation *op = source.op;
  StringRef name = op->getName().getStringRef();
  if (op->hasAttr(kSignatureAttr))
    return convertOpaque(source);
  auto found = getTensorConverters().find(name);
  auto scalar = getScalarConverters().find(name);
  // Only a bitcast has both, and it is elementwise unless it changes the rank.
  if (scalar != getScalarConverters().end() &&
      (found == getTensorConverters().end() || op->getNumOperands() != 1 ||
       op->getNumResults() != 1 ||
       getRank(op->getOperand(0)) == source.getRank())) {
    if (!expectScalarOperands(source, scalar->second))
      return {};
    SmallVector<Access> inputs(source.operands.begin(), source.operands.end());
    return {buildElementwise(
        source.b, source.getShape(), source.getElementType(), inputs,
        [&](ImplicitLocOpBuilder &b, ValueRange values) {
          return convertScalars(source, scalar->second, b, values);
        })};
  }
  if (found == getTensorConverters().end()) {
    source.reject(describeUnsupportedOp(name, /*target=*/nullptr));
    return {};
  }
  const TensorConverter &converter = found->second;
  auto matches = [](unsigned count, unsigned wanted) {
    return wanted == TensorConverter::kAny || count == wanted;
  };
  source.expect(op->getNumOperands() >= converter.minOperands &&
                    op->getNumOperands() <= converter.maxOperands,
                "another number of operands");
  source.expect(matches(op->getNumResults(), converter.numResults),
                Twine(converter.numResults) + " results");
  source.expect(matches(op->getNumRegions(), converter.numRegions),
                Twine(converter.numRegions) + " regions");
  return source.ok() ? converter.convert(source) : Values();
}

static LogicalResult convertOp(Operation *op, OpBuilder &builder,
                               IRMapping &mapping) {
  // Inlining leaves these for the shardings of a called function.
  if (auto pin = dyn_cast<ConstraintOp>(op)) {
    Value input = mapping.lookupOrNull(pin.getInput());
    if (!input)
      return emitError(op->getLoc(),
                       "expected an operand that is defined before it");
    mapping.map(pin.getResult(), ConstraintOp::create(builder, op->getLoc(),
                                                      input, pin.getSharding())
                                     .getResult());
    return success();
  }
  if (!isSourceOp(op))
    return emitError(op->getLoc())
           << "'" << op->getName() << "' cannot be mixed with StableHLO";
  if (failed(verifyTensorTypes(op->getResultTypes(), op->getLoc())))
    return failure();
  ImplicitLocOpBuilder b(op->getLoc(), builder);
  SourceOp source(op, b, mapping);
  Values results = source.ok() ? convertTensorOp(source) : Values();
  if (!source.expect(results.size() == op->getNumResults(),
                     Twine(results.size()) + " results"))
    return failure();
  auto shardings = op->getAttrOfType<ArrayAttr>(kShardyAttr);
  for (auto [i, result] : llvm::enumerate(results)) {
    if (result.getType() != source.getType(i))
      return emitError(op->getLoc())
             << "'" << op->getName() << "' has a result of type "
             << op->getResult(i).getType() << "; expected " << result.getType();
    if (shardings && i < shardings.size() && isa<ShardingAttr>(shardings[i]))
      result =
          ConstraintOp::create(b, result, cast<ShardingAttr>(shardings[i]));
    mapping.map(op->getResult(i), result);
  }
  return success();
}

/// Makes `op` write to the first empty tensor of its type. One for each op
/// would be a third of all that the later passes walk.
static void shareDestination(Operation &op, DenseMap<Type, Value> &empties) {
  auto empty = dyn_cast_or_null<tensor::EmptyOp>(op.getPrevNode());
  if (!empty || !empty->hasOneUse() || *empty->user_begin() != &op)
    return;
  Value first = empties.try_emplace(empty.getType(), empty).first->second;
  if (first == empty)
    return;
  empty.replaceAllUsesWith(first);
  empty.erase();
}

FailureOr<Values> spmd::convertBlock(Block &block, ValueRange arguments,
                                     OpBuilder &b, IRMapping &mapping) {
  mapping.map(block.getArguments(), arguments);
  DenseMap<Type, Value> empties;
  for (Operation &op : llvm::drop_end(block)) {
    if (failed(convertOp(&op, b, mapping)))
      return failure();
    if (b.getInsertionPoint() != b.getBlock()->begin())
      shareDestination(*std::prev(b.getInsertionPoint()), empties);
  }
  ImplicitLocOpBuilder at(block.back().getLoc(), b);
  SourceOp terminator(&block.back(), at, mapping);
  if (!terminator.ok())
    return failure();
  return terminator.operands;
}

FailureOr<Values> spmd::convertScalarBlock(Block &block, ValueRange arguments,
                                           OpBuilder &builder,
                                           IRMapping &mapping) {
  IRMapping scalars;
  scalars.map(block.getArguments(), arguments);
  for (Operation &op : block) {
    ImplicitLocOpBuilder b(op.getLoc(), builder);
    if (failed(verifyTensorTypes(op.getResultTypes(), op.getLoc())))
      return failure();
    // Values from outside the body are usually constants.
    for (Value operand : op.getOperands()) {
      Value tensor = mapping.lookupOrNull(operand);
      if (scalars.contains(operand) || !tensor || getRank(tensor) != 0)
        continue;
      if (TypedAttr splat = getSplatValue(tensor))
        scalars.map(operand, arith::ConstantOp::create(b, splat).getResult());
      else
        scalars.map(
            operand,
            tensor::ExtractOp::create(b, tensor, ValueRange()).getResult());
    }
    SourceOp source(&op, b, scalars);
    if (source.ok() && &op == &block.back())
      return source.operands;
    if (!source.expect(op.getNumResults() == 1 && source.getRank() == 0,
                       "one result of rank 0, as it stands in a body"))
      return failure();

    StringRef name = op.getName().getStringRef();
    auto converter = getScalarConverters().find(name);
    auto constant =
        dyn_cast_or_null<DenseElementsAttr>(source.getAttr("value"));
    Value result;
    if (converter != getScalarConverters().end()) {
      if (expectScalarOperands(source, converter->second))
        result = convertScalars(source, converter->second, b, source.operands);
    } else if (name.ends_with(".constant") && constant &&
               constant.getType() == op.getResult(0).getType()) {
      result = arith::ConstantOp::create(
          b,
          constant.bitcast(source.getElementType()).getSplatValue<TypedAttr>());
    } else if (source.expect(llvm::is_contained(
                                 {"stablehlo.reshape",
                                  "stablehlo.broadcast_in_dim", "sdy.reshard",
                                  "sdy.sharding_constraint", "spmd.constraint"},
                                 name) &&
                                 op.getOperandTypes() == op.getResultTypes(),
                             "an elementwise op, as it stands in a body")) {
      result = source.operands.front();
    }
    if (!source.ok())
      return failure();
    scalars.map(op.getResult(0), result);
  }
  llvm_unreachable("a body ends in a return");
}
