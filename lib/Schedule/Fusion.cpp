//===- Fusion.cpp - Which ops share a kernel ------------------------------===//

#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// An optimizer updates three or four tensors for each weight. With many more
/// streams of stores, a kernel gets slower again.
static constexpr size_t kMaxGroupResults = 6;

/// Whether the owner of `operand` reads it at the position that it computes.
static bool isReadInPlace(OpOperand &operand) {
  auto generic = dyn_cast<GenericOp>(operand.getOwner());
  if (!generic)
    return getStorage(operand.getOwner()) == Storage::Reshape;
  return generic.getMatchingIndexingMap(&operand) ==
             generic.getIndexingMapMatchingResult(generic->getResult(0)) &&
         getShape(operand.get()) == getShape(generic.getResult(0));
}

FusionGroup::FusionGroup(ValueRange wanted, function_ref<bool(Value)> isStored)
    : values(wanted) {
  // A value is visited again if it turns out to be read out of place.
  llvm::SmallDenseMap<Value, bool, 16> isAlwaysAligned;
  auto visit = [&](auto &self, Value value, bool isAligned) -> void {
    auto [known, isNew] = isAlwaysAligned.try_emplace(value, isAligned);
    if (!isTensor(value) || (!isNew && (isAligned || !known->second)))
      return;
    known->second = isAligned;
    if (isStored(value)) {
      if (isNew)
        inputs.push_back({value, isAligned});
      return;
    }
    if (isNew)
      ops.push_back(value.getDefiningOp());
    // A kernel loads all the inputs of a body, whether it uses them or not.
    auto generic = value.getDefiningOp<GenericOp>();
    for (OpOperand &operand : value.getDefiningOp()->getOpOperands())
      if (isRead(operand) || (generic && generic.isDpsInput(&operand)))
        self(self, operand.get(), isAligned && isReadInPlace(operand));
  };
  for (Value value : values)
    visit(visit, value, true);
  for (Input &input : inputs)
    input.isAligned = isAlwaysAligned.at(input.value);
}

Fusion::Fusion(Block &body) : body(body), inlined(chooseInlinedValues(body)) {}

/// A lookup is counted where it stands, so nothing moves past one. A GEMM may
/// do the work of an accumulation.
static bool canShareKernel(Operation *op) {
  return getStorage(op) == Storage::Elementwise &&
         !isa<LookupOpInterface>(op) && !op->hasAttr(kAccumulatesAttr) &&
         getNumBytes(op->getResult(0).getType()) != 0;
}

SmallVector<Value, 1> Fusion::growGroup(Operation *first, bool decides) const {
  SmallVector<Value, 1> results{first->getResult(0)};
  if (!canShareKernel(first))
    return results;
  auto getInputs = [&](Value result) {
    return FusionGroup(result,
                       [&](Value value) {
                         return value != result && !isInlined(value);
                       })
        .inputs;
  };
  Attribute number = decides ? nullptr : first->getDiscardableAttr(kGroupAttr);
  // What the kernel has at hand at each position, so that a member saves a
  // load.
  SmallVector<Value> atHand;
  auto addAligned = [&](ArrayRef<FusionGroup::Input> inputs) {
    for (auto [value, isAligned] : inputs)
      if (isAligned)
        atHand.push_back(value);
  };
  for (Operation *next = first->getNextNode();
       results.size() < kMaxGroupResults; next = next->getNextNode()) {
    if (isInlined(next) && !isa<LookupOpInterface>(next))
      continue;
    if (!canShareKernel(next) ||
        getShape(next->getResult(0)) != getShape(results[0]) ||
        (!decides && next->getDiscardableAttr(kGroupAttr) != number))
      break;
    if (results.size() == 1)
      addAligned(getInputs(results[0]));
    SmallVector<FusionGroup::Input, 0> inputs = getInputs(next->getResult(0));
    bool isLegal = true, savesLoad = false;
    for (auto [value, isAligned] : inputs) {
      bool isResult = llvm::is_contained(results, value);
      isLegal &= isAligned || !isResult;
      savesLoad |= isAligned && (isResult || llvm::is_contained(atHand, value));
    }
    if (!isLegal || !(number || savesLoad))
      break;
    results.push_back(next->getResult(0));
    addAligned(inputs);
  }
  return results;
}

SmallVector<Value, 1> Fusion::getGroupResults(Operation *first) const {
  return growGroup(first, /*decides=*/false);
}

SmallVector<Value, 1> Fusion::getEscaping(ArrayRef<Value> results) const {
  return llvm::filter_to_vector<1>(results, [&](Value result) {
    if (result == results.back())
      return true;
    llvm::SetVector<Operation *> readers(llvm::from_range, result.getUsers());
    for (size_t i = 0; i < readers.size(); ++i) {
      Operation *reader = readers[i];
      // A lookup also reads its indices where it is counted.
      if (isInlined(reader) && !isa<LookupOpInterface>(reader))
        readers.insert_range(reader->getUsers());
      else if (reader->getNumResults() != 1 ||
               !llvm::is_contained(results, reader->getResult(0)))
        return true;
    }
    return false;
  });
}

void Fusion::record() const {
  Builder b(body.getParentOp());
  StringAttr inlinedName = b.getStringAttr(kInlinedAttr),
             groupName = b.getStringAttr(kGroupAttr);
  DenseMap<Value, int64_t> groups;
  int64_t numGroups = 0;
  walkProgram(body, [&](Operation *op) {
    // Splats and empty tensors are always inlined.
    if (op->getNumOperands() == 0 || !isInlinable(op))
      return;
    if (isInlined(op))
      return op->setDiscardableAttr(inlinedName, b.getUnitAttr());
    if (!groups.contains(op->getResult(0))) {
      for (Value result : growGroup(op, /*decides=*/true))
        groups[result] = numGroups;
      ++numGroups;
    }
    op->removeDiscardableAttr(inlinedName);
    op->setDiscardableAttr(groupName,
                           b.getI64IntegerAttr(groups.at(op->getResult(0))));
  });
}

bool Fusion::isSparseProduct(GenericOp op) const {
  AffineMap result = op.getIndexingMapsArray().back();
  return llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
    auto gather = input->get().getDefiningOp<GatherOp>();
    AffineMap map = op.getMatchingIndexingMap(input);
    if (!gather || !isInlined(gather.getResult()) || !map.isPermutation())
      return false;
    // Its reduced loops pick the rows, and do not run along them.
    AffineMap table = getLookupMaps(gather).front().replaceDimsAndSymbols(
        map.getResults(), {}, map.getNumDims(), gather.getIndices().size());
    return op.getNumReductionLoops() != 0 &&
           llvm::all_of(llvm::seq(map.getNumDims()), [&](unsigned loop) {
             return usesLoop(result, loop) || !usesLoop(table, loop);
           });
  });
}
