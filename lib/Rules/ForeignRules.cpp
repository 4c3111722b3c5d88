//===- ForeignRules.cpp - Rules that a host compiler gives ----------------===//

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Foreign.h"

using namespace mlir;
using namespace mlir::spmd;

static InFlightDiagnostic emitRuleError(Operation *op) {
  return emitError(op->getLoc())
         << "the sharding rule of '" << op->getName() << "' ";
}

static LogicalResult verifyTensors(Operation *op, const ShardingRule &rule,
                                   ArrayRef<TensorRule> tensors,
                                   TypeRange types, StringRef kind) {
  if (tensors.size() != types.size())
    return emitRuleError(op) << "describes " << tensors.size() << " " << kind
                             << "s; the op has " << types.size();
  for (auto [i, tensor, type] : llvm::enumerate(tensors, types)) {
    Shape shape = llvm::map_to_vector(
        tensor.dims, [](const DimRule &dim) { return dim.size; });
    if (tensor.type != dyn_cast<RankedTensorType>(type) ||
        shape != (tensor.type ? tensor.type.getShape() : ArrayRef<int64_t>()))
      return emitRuleError(op) << "gives " << kind << " " << i
                               << " another type or shape than " << type;
    llvm::SmallDenseSet<unsigned> used;
    for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
      auto fail = [&] {
        return emitRuleError(op) << "gives dimension " << position << " of "
                                 << kind << " " << i << " ";
      };
      double size = 1;
      for (unsigned factor : dim.factors) {
        if (factor >= rule.factors.size())
          return fail() << "factor " << factor << ", but has only "
                        << rule.factors.size() << " factors";
        if (!used.insert(factor).second)
          return fail() << "factor " << factor << ", which that tensor has "
                        << "already; leave a diagonal whole";
        size *= rule.factors[factor].size;
      }
      if (dim.kind != DimRule::Plain &&
          (dim.factors.size() != 1 || dim.step == 0 || dim.extent < 1))
        return fail() << "a window or place without one factor, a step and "
                      << "an extent";
      // A summarized dimension may be shorter, as that of a top-k is.
      if (dim.kind == DimRule::Plain && !dim.factors.empty() &&
          rule.factors[dim.factors[0]].kind != Factor::Summarized &&
          size != dim.size)
        return fail() << "factors of size " << int64_t(std::min(size, 1e18))
                      << "; expected " << dim.size;
    }
  }
  return success();
}

LogicalResult spmd::verifyShardingRule(Operation *op) {
  ShardingRule rule = getShardingRule(op);
  for (auto [i, factor] : llvm::enumerate(rule.factors))
    if (factor.size < 0)
      return emitRuleError(op) << "gives factor " << i << " a negative size";
  for (ArrayRef<unsigned> set : rule.linearSets)
    for (unsigned operand : set)
      if (operand >= op->getNumOperands() || !isTensor(op->getOperand(operand)))
        return emitRuleError(op) << "calls it linear in operand " << operand
                                 << ", which is not one of its tensors";
  if (!(rule.flops >= 0 && rule.instructions >= 0))
    return emitRuleError(op) << "gives it work that is negative or no number";
  if ((rule.isLibraryCall || rule.flops != 0) && !rule.isProduct &&
      (op->getNumOperands() == 0 || op->getNumResults() == 0 ||
       !isTensor(op->getOperand(0)) || !isTensor(op->getResult(0))))
    return emitRuleError(op)
           << "gives it FLOPs or a library call, but its first operand "
           << "and result are not both there and tensors";
  if (rule.isProduct &&
      (op->getNumOperands() < 2 || op->getNumResults() == 0 ||
       !llvm::all_of(op->getOperands().take_front(2), isTensor) ||
       !isTensor(op->getResult(0))))
    return emitRuleError(op) << "calls it a product, but its first two "
                             << "operands and its first result are not all "
                             << "there and tensors";
  return success(succeeded(verifyTensors(op, rule, rule.operands,
                                         op->getOperandTypes(), "operand")) &&
                 succeeded(verifyTensors(op, rule, rule.results,
                                         op->getResultTypes(), "result")));
}

SmallVector<Value> LocalBuilder::buildDefault() {
  auto require = [&](bool holds, StringRef what) {
    if (!holds && !std::exchange(hasFailed, true))
      emitError(op->getLoc())
          << "'" << op->getName() << "' is split along " << what
          << ", so it needs a 'buildLocal' of its own";
  };
  bool isPadded = false;
  for (auto [i, factor] : llvm::enumerate(rule.factors)) {
    require(!isSplit(i) || factor.kind != Factor::Summarized,
            "a summarized factor");
    isPadded |= factor.kind == Factor::Reduced && isUneven(i);
  }
  for (const TensorRule &tensor : rule.operands)
    for (const DimRule &dim : tensor.dims)
      require(getDimAxes(dim, strategy).empty() ||
                  (dim.kind == DimRule::Plain && !tensor.isTable),
              "a window, a place or a table");
  require(!isPadded || (rule.isProduct && rule.combiner == Combiner::Sum),
          "a reduced factor whose blocks have padding");
  for (auto [i, tensor] : llvm::enumerate(rule.operands))
    if (isPadded && tensor.type)
      fillPadding(
          i, buildSplat(b, {}, b.getZeroAttr(tensor.type.getElementType())));
  return cloneOp();
}
