//===- CustomCalls.cpp - Custom calls that run no foreign code ------------===//

#include "Importer.h"
#include "Syntax.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::spmd;

/// A function with rules for XLA's partitioner. JAX wraps cuDNN's attention in
/// one.
static constexpr StringLiteral kPartitionedCall = "CustomSPMDPartitioning";

/// The op that a custom call of `target` stands for, if any.
static StringRef getEquivalentOp(StringRef target) {
  return llvm::StringSwitch<StringRef>(target)
      // Where a value lies, and in what layout, is ours to decide.
      .Cases({"annotate_device_placement", "LayoutConstraint", "MoveToDevice",
              "MoveToHost"},
             "stablehlo.reshape")
      .Case("AllocateBuffer", "stablehlo.constant")
      // The exact answer meets any target of recall.
      .Case("ApproxTopK", "stablehlo.sort")
      .Case("cpu_digamma_ffi", "chlo.digamma")
      .Case("cpu_lgamma_ffi", "chlo.lgamma")
      .Case("mhlo.erf", "chlo.erf")
      .Case("mhlo.tan", "stablehlo.tan")
      .Cases({"mhlo.topk", "TopK"}, "chlo.top_k")
      .Default("");
}

static func::FuncOp getCallee(Operation *call, SymbolTable &symbols) {
  auto called =
      dyn_cast_or_null<ArrayAttr>(getSourceAttr(call, "called_computations"));
  auto name = called && called.size() == 1
                  ? dyn_cast<FlatSymbolRefAttr>(called[0])
                  : nullptr;
  return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
}

static LogicalResult callDirectly(Operation *call, SymbolTable &symbols) {
  OpBuilder b(call);
  func::FuncOp callee = getCallee(call, symbols);
  if (callee.getFunctionType() !=
      b.getFunctionType(call->getOperandTypes(), call->getResultTypes()))
    return emitError(call->getLoc(),
                     "expected a called computation of the same type");
  callee.setPrivate();
  call->replaceAllUsesWith(
      func::CallOp::create(b, call->getLoc(), callee, call->getOperands()));
  call->erase();
  return success();
}

/// Its operands are the inputs and then their initial values, which a sort does
/// not need.
static LogicalResult describeTopKSort(Operation *call, SymbolTable &symbols,
                                      OperationState &sort) {
  func::FuncOp comparator = getCallee(call, symbols);
  auto config =
      dyn_cast_or_null<DictionaryAttr>(getSourceAttr(call, "backend_config"));
  if (!config)
    config = call->getAttrOfType<DictionaryAttr>("mhlo.backend_config");
  auto dim = config ? config.getAs<IntegerAttr>("reduction_dim") : nullptr;
  ArrayRef<int64_t> shape = getShape(call->getResult(0));
  if (!comparator || !comparator.getBody().hasOneBlock() || !dim ||
      dim.getValue().uge(shape.size()))
    return emitError(
        call->getLoc(),
        "expected ApproxTopK to name a comparator and a dimension");

  OpBuilder b(call->getContext());
  sort.operands.truncate(sort.operands.size() / 2);
  sort.addAttribute("dimension", dim);
  sort.addAttribute(kKeptAttr,
                    b.getI64IntegerAttr(shape[dim.getValue().getZExtValue()]));
  IRMapping mapping;
  Region *body = sort.addRegion();
  comparator.getBody().cloneInto(body, mapping);
  Operation &end = body->front().back();
  b.setInsertionPoint(&end);
  b.create(end.getLoc(), b.getStringAttr("stablehlo.return"),
           end.getOperands());
  end.erase();
  // JAX leaves it public, though it is no program of its own.
  comparator.setPrivate();
  return success();
}

LogicalResult spmd::expandCustomCall(Operation *op, SymbolTable &symbols) {
  auto target =
      dyn_cast_or_null<StringAttr>(getSourceAttr(op, "call_target_name"));
  if (target == kPartitionedCall && getCallee(op, symbols))
    return callDirectly(op, symbols);
  StringRef name = target ? getEquivalentOp(target) : "";
  auto type = op->getNumResults() != 0
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  if (name.empty() || !type || !type.hasStaticShape())
    return success();

  OpBuilder b(op);
  OperationState state(op->getLoc(), name, op->getOperands(),
                       op->getResultTypes());
  if (Attribute shardings = op->getDiscardableAttr(kShardyAttr))
    state.addAttribute(kShardyAttr, shardings);
  if (name == "stablehlo.sort" && failed(describeTopKSort(op, symbols, state)))
    return failure();
  if (name == "chlo.top_k" && type.getRank() != 0)
    state.addAttribute("k", b.getI64IntegerAttr(type.getShape().back()));
  if (name == "stablehlo.constant" && type.getElementType().isIntOrFloat())
    state.addAttribute("value", b.getZeroAttr(type));
  op->replaceAllUsesWith(b.create(state));
  op->erase();
  return success();
}
