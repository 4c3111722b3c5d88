//===- Purposes.cpp - What the tensors of a step are for ------------------===//

#include "Spmd/Report/Purposes.h"
#include "Spmd/Rules/Storage.h"

#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::spmd;

StringRef spmd::getName(Purpose purpose) {
  static constexpr StringLiteral names[] = {"weights", "gradients",
                                            "optimizer state", "activations"};
  return names[int(purpose)];
}

static bool hasPhase(Operation *op, Phase phase) {
  OriginAttr origin = getOrigin(op->getLoc());
  return origin && origin.getPhase() == phase;
}

/// Whether `value` has elements of its own, unlike a scalar or a fill.
static bool hasData(Value value) {
  return isTensor(value) && getNumElements(value) > 1 && !isUndefined(value) &&
         !getSplatValue(value);
}

static bool combinesElements(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic
             ? generic.getNumReductionLoops() != 0
             : isa<AttentionOp, GroupedMatmulOp, ReduceOp, RoutedMatmulOp>(op);
}

/// `argument`, and what is made of it alone, as by casts, slices and gathers.
static llvm::SetVector<Value> findCopies(BlockArgument argument) {
  llvm::SetVector<Value> copies;
  copies.insert(argument);
  for (size_t i = 0; i < copies.size(); ++i)
    for (Operation *user : copies[i].getUsers())
      if (user->getNumResults() == 1 && !isControlFlow(user) &&
          !combinesElements(user) &&
          llvm::all_of(user->getOpOperands(), [&](OpOperand &operand) {
            return copies.contains(operand.get()) || !hasData(operand.get()) ||
                   !isRead(operand) ||
                   (user->hasAttr(kKeepsOrderAttr) &&
                    operand.getOperandNumber() != 0 && isa<GatherOp>(user));
          }))
        copies.insert(user->getResult(0));
  return copies;
}

static bool isReadAsWeight(OpOperand &use) {
  if (isa<GroupedMatmulOp, RoutedMatmulOp>(use.getOwner()))
    return use.getOperandNumber() == 1;
  auto generic = dyn_cast<linalg::GenericOp>(use.getOwner());
  return generic ? use.getOperandNumber() == 1 && isContraction(generic)
                 : use.getOperandNumber() == 0 && isa<GatherOp>(use.getOwner());
}

/// For each argument, the result that is its next value or its gradient, if
/// any.
static SmallVector<Value> pairResults(func::FuncOp function) {
  auto getWholeType = [](Value value, TypeAttr global) {
    return global ? global.getValue() : value.getType();
  };
  SmallVector<Value> results(function.front().back().getOperands()),
      paired(function.getNumArguments());
  for (auto [i, result] : llvm::enumerate(paired))
    if (std::optional<unsigned> tied = getTiedResult(function, i))
      std::swap(result, results[*tied]);
  // The others are paired in order, so each list has its first result last.
  DenseMap<Type, SmallVector<Value>> unpaired;
  for (unsigned i : llvm::reverse(llvm::seq<unsigned>(results.size())))
    if (results[i])
      unpaired[getWholeType(results[i], function.getResultAttrOfType<TypeAttr>(
                                            i, kGlobalAttr))]
          .push_back(results[i]);
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    SmallVector<Value> &alike = unpaired[getWholeType(
        argument, function.getArgAttrOfType<TypeAttr>(i, kGlobalAttr))];
    if (!paired[i] && !alike.empty())
      paired[i] = alike.pop_back_val();
  }
  return paired;
}

void Purposes::markGradient(Value result, BlockArgument weight) {
  bool isUpdate = false;
  DenseSet<Value> passed;
  for (SmallVector<Value> worklist{result}; !worklist.empty();) {
    Value value = worklist.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!isTensor(value) || getNumElements(value) == 1 ||
        (op && hasData(value) && !isControlFlow(op) &&
         hasPhase(op, Phase::Forward)))
      continue;
    auto [entry, isNew] =
        entries.try_emplace(value, Entry{Purpose::Gradients, weight});
    isUpdate |= entry->second.purpose == Purpose::Weights;
    // The optimizer's next state lies between the gradient and the weight.
    if (!isNew && (entry->second.purpose != Purpose::OptimizerState ||
                   value == result || !passed.insert(value).second))
      continue;
    for (OpOperand *source : sources.lookup(value))
      worklist.push_back(source->get());
    if (!op || isControlFlow(op) || isa<AttentionOp>(op))
      continue;
    // Of a sum, only what it starts from is a gradient too.
    auto scatter = dyn_cast<ScatterOp>(op);
    llvm::append_range(worklist,
                       combinesElements(op) ? op->getOperands().take_back()
                       : scatter && llvm::any_of(scatter.getIndices(), hasData)
                           ? op->getOperands().take_front()
                           : op->getOperands());
  }
  if (isUpdate)
    entries[result] = {Purpose::Weights, weight};
}

Purposes::Purposes(func::FuncOp function) {
  bool isTraining = false;
  walkProgram(function.front(), [&](Operation *op) {
    isTraining |= combinesElements(op) && hasPhase(op, Phase::Backward);
    if (isControlFlow(op))
      for (const Carried &carried : getCarried(op))
        for (Value target : carried.targets)
          sources[target] = carried.sources;
  });
  SmallVector<Value> results = pairResults(function);
  for (auto [argument, result] : llvm::zip(function.getArguments(), results)) {
    llvm::SetVector<Value> copies = findCopies(argument);
    bool isForward = false, isWeight = false;
    for (Value copy : copies)
      for (OpOperand &use : copy.getUses()) {
        Operation *user = use.getOwner();
        if (user->getNumResults() != 0 &&
            !copies.contains(user->getResult(0)) &&
            hasPhase(user, Phase::Forward)) {
          isForward = true;
          isWeight |= isReadAsWeight(use);
        }
      }
    // The gradient of an output has that output's type, but is no state.
    bool isOutput = !isForward && result && result.getDefiningOp() &&
                    hasPhase(result.getDefiningOp(), Phase::Forward);
    bool isState = isTraining && result && !isOutput && !argument.use_empty();
    if (!isState && !isWeight)
      continue;
    Entry entry{isForward ? Purpose::Weights : Purpose::OptimizerState,
                argument};
    for (Value copy : copies)
      entries[copy] = entry;
    if (!isForward)
      entries[result] = entry;
  }
  for (auto [argument, result] : llvm::zip(function.getArguments(), results))
    if (isTraining && result && get(argument).purpose == Purpose::Weights)
      markGradient(result, argument);
}
