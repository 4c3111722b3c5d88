//===- Importer.cpp - Convert a module, op by op --------------------------===//

#include "Importer.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Syntax.h"
#include "TorchOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::spmd;

static const TensorConverters &getTensorConverters() {
  static const TensorConverters converters = [] {
    TensorConverters all;
    addShapeConverters(all);
    addReductionConverters(all);
    addWindowConverters(all);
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

static bool isForeign(Operation *op) {
  return llvm::is_contained({"stablehlo", "chlo", "sdy"},
                            op->getName().getDialectNamespace());
}

static LogicalResult verifyTensorTypes(TypeRange types, Location loc) {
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
  if (!isForeign(op))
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

FailureOr<Values> spmd::convertBlock(Block &block, ValueRange arguments,
                                     OpBuilder &b, IRMapping &mapping) {
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : llvm::drop_end(block))
    if (failed(convertOp(&op, b, mapping)))
      return failure();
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

/// Renames the attributes of an argument or result of type `type`.
static FailureOr<DictionaryAttr> convertAttrs(DictionaryAttr attrs, Type type,
                                              Location loc) {
  NamedAttrList list(attrs);
  if (Attribute sharding = list.erase(kShardyAttr))
    list.set(kShardingAttr, sharding);
  auto legacy = dyn_cast_or_null<StringAttr>(list.erase("mhlo.sharding"));
  if (legacy && legacy.getValue().contains("devices"))
    return emitError(loc, "GSPMD's 'mhlo.sharding' is not supported; export "
                          "with jax_use_shardy_partitioner on");
  if (getElementTypeOrSelf(type).isUnsignedInteger())
    list.set(kUnsignedAttr, UnitAttr::get(loc.getContext()));
  return list.getDictionary(loc.getContext());
}

static LogicalResult convertSignatureAttrs(func::FuncOp function) {
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  for (auto [attrs, types] :
       {std::pair(&arguments, function.getArgumentTypes()),
        std::pair(&results, function.getResultTypes())}) {
    for (auto [dictionary, type] : llvm::zip(*attrs, types)) {
      FailureOr<DictionaryAttr> converted =
          convertAttrs(dictionary, type, function.getLoc());
      if (failed(converted))
        return failure();
      dictionary = *converted;
    }
  }
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
  return success();
}

/// JAX passes its tokens first. The effects keep their order without them.
static LogicalResult removeComplexAndTokens(func::FuncOp function) {
  auto findTokens = [](TypeRange types) {
    llvm::BitVector tokens;
    for (Type type : types)
      tokens.push_back(isToken(type));
    return tokens;
  };
  llvm::BitVector arguments = findTokens(function.getArgumentTypes()),
                  results = findTokens(function.getResultTypes());
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isToken(type) && failed(verifyTensorTypes(type, function.getLoc())))
      return failure();
  if (failed(splitComplexAndTokens(function.getBody())))
    return failure();
  if (arguments.none() && results.none())
    return success();
  for (unsigned i : llvm::seq(arguments.size()))
    for (StringRef name : {kAliasAttr, kTiedAttr})
      if (auto result = function.getArgAttrOfType<IntegerAttr>(i, name))
        function.setArgAttr(
            i, name,
            IntegerAttr::get(result.getType(),
                             result.getInt() - results.count()));
  // The body has lost its own already.
  Region body;
  body.takeBody(function.getBody());
  LogicalResult erased =
      success(succeeded(function.eraseArguments(arguments)) &&
              succeeded(function.eraseResults(results)));
  function.getBody().takeBody(body);
  return erased;
}

static LogicalResult convertFunction(func::FuncOp function) {
  if (failed(removeComplexAndTokens(function)))
    return failure();
  Region original;
  original.takeBody(function.getBody());
  OpBuilder b(function.getContext());
  function.setFunctionType(b.getFunctionType(
      llvm::map_to_vector(function.getArgumentTypes(), getSignlessType),
      llvm::map_to_vector(function.getResultTypes(), getSignlessType)));
  Block *entry = function.addEntryBlock();
  for (auto [argument, old] :
       llvm::zip(entry->getArguments(), original.getArguments()))
    argument.setLoc(old.getLoc());

  b.setInsertionPointToEnd(entry);
  IRMapping mapping;
  FailureOr<Values> results =
      convertBlock(original.front(), entry->getArguments(), b, mapping);
  if (failed(results))
    return failure();
  func::ReturnOp::create(b, original.front().back().getLoc(), *results);
  joinShardingGroups(function);
  return success();
}

/// Converts meshes, expands custom calls, and makes a composite a call of its
/// decomposition.
static LogicalResult convertSymbolOp(Operation *op, ModuleOp module,
                                     SymbolTable &symbols) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto getAttr = [&](StringRef name) { return getSourceAttr(op, name); };
  if (op->getName().getStringRef() == "sdy.mesh") {
    auto name = dyn_cast_or_null<StringAttr>(getAttr("sym_name"));
    auto mesh = dyn_cast_or_null<MeshAttr>(getAttr("mesh"));
    if (!name || !mesh || op->getParentOp() != module || op->getNumResults())
      return emitError(op->getLoc(), "expected a named mesh, in the module");
    MeshOp::create(b, name, mesh);
    op->erase();
  } else if (op->getName().getStringRef() == "stablehlo.composite") {
    if (isAttentionComposite(op))
      return success();
    auto name = dyn_cast_or_null<FlatSymbolRefAttr>(getAttr("decomposition"));
    auto callee = name ? module.lookupSymbol<func::FuncOp>(name) : nullptr;
    if (!callee ||
        callee.getFunctionType() !=
            b.getFunctionType(op->getOperandTypes(), op->getResultTypes()))
      return emitError(op->getLoc(),
                       "expected a decomposition of the same type");
    op->replaceAllUsesWith(func::CallOp::create(b, callee, op->getOperands()));
    op->erase();
  } else if (isa<ModuleOp, func::FuncOp>(op) && op != module &&
             (isa<ModuleOp>(op) || op->getParentOp() != module)) {
    return emitError(op->getLoc(), "expected functions directly in one module");
  } else if (op->getParentOp() == module && isForeign(op)) {
    return emitError(op->getLoc())
           << "expected '" << op->getName() << "' to be in a function";
  } else if (op->getName().getStringRef() == "stablehlo.custom_call") {
    return expandCustomCall(op, symbols);
  }
  return success();
}

/// JAX gives no line to functions, meshes and constants. Each takes that of the
/// next op with one, so that a message about it still points somewhere near.
static void fillLocations(ModuleOp module) {
  SmallVector<Operation *> waiting;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    // What is inlined gets the line of its call.
    if (auto function = op->getParentOfType<func::FuncOp>();
        function && !function.isPublic())
      return;
    if (!op->getLoc()->findInstanceOf<FileLineColLoc>())
      return waiting.push_back(op);
    for (Operation *earlier : waiting)
      earlier->setLoc(op->getLoc());
    waiting.clear();
  });
}

/// Whether `module` came from JAX, which may have left it without any op.
static bool needsImport(ModuleOp module) {
  return module->hasAttr("mhlo.num_partitions") ||
         module
             .walk([](Operation *op) {
               return isForeign(op) ? WalkResult::interrupt()
                                    : WalkResult::advance();
             })
             .wasInterrupted();
}

LogicalResult spmd::importStableHlo(ModuleOp module) {
  if (!needsImport(module))
    return hasTorchOps(module) ? importTorchOps(module) : success();
  module.getContext()
      ->loadDialect<linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                    SpmdDialect, tensor::TensorDialect>();
  module->removeAttr("mhlo.num_partitions");
  module->removeAttr("mhlo.num_replicas");
  fillLocations(module);
  SymbolTable symbols(module);
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    return convertSymbolOp(op, module, symbols);
  });
  if (walk.wasInterrupted())
    return failure();
  resolveShardyAttrs(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isDeclaration() && failed(convertSignatureAttrs(function)))
      return failure();
  if (failed(inlineCalls(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    if (failed(convertFunction(function)))
      return failure();
    // The module may be saved as it is now, without its locations.
    if (hasNameStacks(function))
      assignOrigins(function);
  }
  return success();
}

namespace {
struct ImportPass : PassWrapper<ImportPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ImportPass)

  StringRef getArgument() const override { return "spmd-import-stablehlo"; }
  StringRef getDescription() const override {
    return "Converts StableHLO and Shardy ops to linalg and spmd";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                    SpmdDialect, tensor::TensorDialect>();
  }
  void runOnOperation() override {
    if (!needsImport(getOperation()) && !hasTorchOps(getOperation()))
      return markAllAnalysesPreserved();
    if (failed(importStableHlo(getOperation())))
      signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> spmd::createImportPass() {
  return std::make_unique<ImportPass>();
}
