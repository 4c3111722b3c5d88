//===- Prepare.cpp - Normalize a program for planning ---------------------===//

#include "Spmd/Transforms/Prepare.h"
#include "Normalizations.h"
#include "Spmd/Dialect/Upgrade.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

static LogicalResult verifyAliases(func::FuncOp function) {
  DenseSet<unsigned> aliased;
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    std::optional<unsigned> result = getTiedResult(function, i);
    if (result && (*result >= function.getNumResults() ||
                   function.getResultTypes()[*result] != type ||
                   !aliased.insert(*result).second))
      return emitError(function.getLoc())
             << "argument " << i << " aliases result " << *result
             << "; expected a result of type " << type
             << " that no other argument aliases";
  }
  return success();
}

LogicalResult spmd::verifySupported(Operation *root) {
  auto function = cast<func::FuncOp>(root);
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    if (failed(verifySupportedType(type, function.getLoc())))
      return failure();
    if (!isa<RankedTensorType>(type))
      return emitError(function.getLoc())
             << "@" << function.getName() << " takes or returns " << type
             << "; pass it as a tensor of rank 0";
  }
  if (function->hasAttr(kPerDeviceAttr) &&
      failed(verifyBoundaryHas(function, kGlobalAttr)))
    return failure();
  DenseSet<Type> checked;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && isTensor(constant) &&
        !isa<DenseIntOrFPElementsAttr>(constant.getValue()) &&
        !isElidedConstant(op) &&
        (failed(verifySupportedType(constant.getType(), op->getLoc())) ||
         !getElementBytes(cast<ElementsAttr>(constant.getValue()))))
      return emitError(
          op->getLoc(),
          "this constant's elements are not all in the file, as a dense list");
    for (Type type : op->getResultTypes()) {
      // What is no tensor is the same on every device, whatever it is.
      if ((!isa<TensorType>(type) && isForeign(op)) ||
          !checked.insert(type).second)
        continue;
      if (failed(verifySupportedType(type, op->getLoc())))
        return failure();
      if (!getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat())
        return emitError(op->getLoc())
               << "expected signless integers, as linalg has them, not "
               << type;
    }
    auto generic = dyn_cast<linalg::GenericOp>(op);
    return generic && !function->hasAttr(kPerDeviceAttr) ? verifyBounds(generic)
                                                         : success();
  });
  return walk.wasInterrupted() ? failure() : verifyAliases(function);
}

void spmd::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    // No supported op on tensors has an effect, and asking is slow.
    if (op.use_empty() && !op.hasTrait<OpTrait::IsTerminator>() &&
        (isa<linalg::GenericOp>(op) || isMemoryEffectFree(&op))) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        eraseDeadOps(nested);
  }
}

void spmd::normalizeAnnotations(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
  b.setInsertionPointAfter(op);
  if (!op->getRawDictionaryAttrs().empty())
    for (StringRef name : {kGroupAttr, kIdAttr, kInlinedAttr, kStrategyAttr})
      op->removeDiscardableAttr(name);
  if (Attribute shardings = op->removeDiscardableAttr(kShardingAttr))
    for (auto [result, attr] :
         llvm::zip(op->getResults(), cast<ArrayAttr>(shardings)))
      if (auto sharding = dyn_cast<ShardingAttr>(attr)) {
        auto pin = ConstraintOp::create(b, result, sharding);
        result.replaceAllUsesExcept(pin, pin);
      }
  if (auto reshard = dyn_cast<ReshardOp>(op)) {
    reshard.replaceAllUsesWith(
        ConstraintOp::create(b, reshard.getInput(), reshard.getSharding())
            .getResult());
    op->erase();
  } else if (auto pin = dyn_cast<ConstraintOp>(op); pin && pin->use_empty()) {
    pin.getInput().replaceUsesWithIf(pin, [&](OpOperand &use) {
      Operation *user = op->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return user && op->isBeforeInBlock(user);
    });
  }
}

static LogicalResult prepareFunction(func::FuncOp function) {
  walkProgram(function.front(), normalizeAnnotations);
  carryRowCounters(function);
  if (failed(normalizeOps(function)))
    return failure();
  simplify(function);
  assignOrigins(function);

  Builder b(function.getContext());
  StringAttr idName = b.getStringAttr(kIdAttr);
  int32_t id = 0;
  walkProgram(function.front(), [&](Operation *op) {
    if (op->getNumOperands() != 0 && llvm::any_of(op->getResults(), isTensor))
      op->setDiscardableAttr(idName, b.getI32IntegerAttr(id++));
  });
  return success();
}

static bool isFresh(func::FuncOp function) {
  return !function->hasAttr(kPlannedAttr) && !function->hasAttr(kPerDeviceAttr);
}

/// Leaves the ops that the evaluator knows too.
static LogicalResult legalize(ModuleOp module) {
  module.getContext()
      ->loadDialect<linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                    SpmdDialect, tensor::TensorDialect>();
  if (failed(inlineCalls(module)) || failed(convertShardAnnotations(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    upgradeAttributes(function);
    if (!isFresh(function))
      continue;
    if (failed(convertUpstreamOps(function)))
      return failure();
    resolveShapes(function);
  }
  return success();
}

LogicalResult spmd::isolateProgram(ModuleOp module) {
  if (module.getOps<func::FuncOp>().empty())
    return success();
  dropWholeProgram(module);
  if (failed(legalize(module)))
    return failure();
  // Only an op that cannot be run could still refer to one.
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (!isa<func::FuncOp, MeshOp, ModuleOp>(op) && op.use_empty())
      op.erase();
  return success();
}

LogicalResult spmd::prepare(ModuleOp module, MeshAttr mesh) {
  for (Operation &op : *module.getBody())
    if ((isa<ModuleOp>(op) && &op != getWholeProgram(module)) ||
        op.getName().getDialectNamespace() == "llvm")
      return emitError(op.getLoc())
             << "expected the functions of a tensor program directly in the "
             << "module, not '" << op.getName() << "'";
  if (failed(legalize(module)) || failed(unifyMeshes(module, mesh)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(verifySupported(function)) ||
        (isFresh(function) && failed(prepareFunction(function))))
      return failure();
  return success();
}

LogicalResult spmd::verifyTotalBytes(func::FuncOp function) {
  double total = 0;
  auto count = [&](TypeRange types) {
    for (Type type : types)
      total += isa<RankedTensorType>(type) ? getNumBytes(type) : 0;
  };
  count(function.getArgumentTypes());
  walkProgram(function.front(),
              [&](Operation *op) { count(op->getResultTypes()); });
  if (total > kMaxTotalBytes)
    return emitError(function.getLoc())
           << "the tensors of @" << function.getName()
           << " pass the limit of 2^62 bytes in all";
  return success();
}
