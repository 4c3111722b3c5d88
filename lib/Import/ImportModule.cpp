//===- ImportModule.cpp - Convert functions and their signatures ----------===//

#include "Importer.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Syntax.h"
#include "TorchOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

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
  } else if (op->getParentOp() == module && isSourceOp(op)) {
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
               return isSourceOp(op) ? WalkResult::interrupt()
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
