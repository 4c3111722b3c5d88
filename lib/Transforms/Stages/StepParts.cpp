//===- StepParts.cpp - Cut a micro-batch into its parts -------------------===//

#include "StepParts.h"
#include "../Stacks.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::spmd;

void StepParts::classifyOps() {
  for (Operation &op : loop.getBody()->without_terminator()) {
    Part part = &op == layers.backward  ? EmbeddingGradient
                : &op == layers.forward ? Loss
                                        : Embedding;
    bool isOwnCheap = !hasMatmul(&op);
    for (Value input : getInputs(&op)) {
      part = std::max(part, getPart(input));
      isOwnCheap &= !isInside(input) || input == loop.getInductionVar() ||
                    isCheap(input.getDefiningOp());
    }
    parts[&op] = part;
    if (isOwnCheap && part == Embedding)
      cheapOps.insert(&op);
  }
}

static std::optional<Progression> matchCounter(scf::ForOp loop,
                                               unsigned number) {
  Value counter = loop.getRegionIterArg(number);
  std::optional<Shape> values =
      isTensor(counter) && loop.getResult(number).use_empty()
          ? foldInEachIteration(loop, counter)
          : std::nullopt;
  if (!values)
    return std::nullopt;
  Progression found{values->front(), (*values)[1] - values->front()};
  for (auto [i, value] : llvm::enumerate(*values))
    if (value != found.start + int64_t(i) * found.step)
      return std::nullopt;
  return found;
}

LayerCarries StepParts::describe(scf::ForOp layerLoop) const {
  LayerCarries carries{layerLoop};
  if (layerLoop == layers.forward && layers.backward)
    for (const Stack &stack : findStacks(layerLoop))
      carries.residuals.push_back(stack.result);
  for (auto [number, init] : llvm::enumerate(layerLoop.getInitArgs())) {
    ScatterOp write = getOnlyWrite(layerLoop, number);
    auto sum = dyn_cast<BlockArgument>(init);
    if (write && write->hasAttr(kAccumulatesAttr) && sum &&
        sum.getOwner()->getParentOp() == loop)
      carries.sums[number] = sum.getArgNumber() - 1;
    else if (std::optional<Progression> counter =
                 matchCounter(layerLoop, number))
      carries.counters[number] = *counter;
    else if (!llvm::is_contained(carries.residuals, number))
      carries.travelling.push_back(number);
  }
  return carries;
}

bool StepParts::collect(ValueRange roots, ArrayRef<Part> own,
                        ArrayRef<unsigned> allowed,
                        llvm::SetVector<Value> &passengers) const {
  llvm::SetVector<Value> needed(llvm::from_range, roots);
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    Operation *op = value.getDefiningOp();
    if (!isInside(value) || isCheap(op))
      continue;
    if (unsigned number = op ? 0 : cast<BlockArgument>(value).getArgNumber();
        !op) {
      if (number != 0 && !llvm::is_contained(allowed, number - 1))
        return false;
    } else if (op != layers.forward && op != layers.backward &&
               llvm::is_contained(own, getPart(value))) {
      needed.insert_range(getInputs(op));
    } else {
      passengers.insert(value);
    }
  }
  return true;
}

llvm::Error StepParts::findPassengers() {
  auto getNext = [&](Part part) {
    return llvm::map_to_vector(
        sums[part], [&](unsigned i) { return loop.getYieldedValues()[i]; });
  };
  auto getCaptured = [](scf::ForOp layerLoop) {
    llvm::SetVector<Value> captured;
    getUsedValuesDefinedAbove(layerLoop.getRegion(), captured);
    return captured.takeVector();
  };
  // What enters the loop, and so is made by the part before it.
  auto addEntering = [](SmallVector<Value> roots, LayerCarries &carries) {
    carries.passengers.remove_if(
        [&](Value value) { return value.getDefiningOp() == carries.loop; });
    llvm::append_range(roots, carries.passengers);
    for (unsigned number : carries.travelling)
      roots.push_back(carries.loop.getInitArgs()[number]);
    return roots;
  };

  bool isApart = true;
  SmallVector<Value> lossRoots = getNext(Loss);
  if (backward.loop) {
    isApart &=
        collect(getNext(EmbeddingGradient), {Embedding, EmbeddingGradient},
                sums[EmbeddingGradient], backward.passengers) &&
        collect(getCaptured(backward.loop), {}, {}, backward.passengers);
    for (unsigned number : forward.residuals)
      backward.passengers.remove(forward.loop.getResult(number));
    lossRoots = addEntering(lossRoots, backward);
  }
  llvm::SetVector<Value> none;
  isApart &= collect(lossRoots, {Loss}, sums[Loss], forward.passengers) &&
             collect(getCaptured(forward.loop), {}, {}, forward.passengers) &&
             collect(addEntering(getNext(Embedding), forward), {Embedding},
                     sums[Embedding], none);
  isApart &= llvm::all_of(loop.getResults(), isTensor);
  if (!isApart)
    return llvm::createStringError(
        "a micro-batch reads what the one before it computed");

  for (LayerCarries *carries : {&forward, &backward}) {
    SmallVector<Value> sent = addEntering({}, *carries);
    if (auto *scalar = llvm::find_if_not(sent, isTensor); scalar != sent.end())
      return llvm::createStringError(
          spmd::describe(*scalar) +
          " would go from stage to stage, and is not a tensor");
  }
  return llvm::Error::success();
}

llvm::Expected<StepParts> StepParts::get(func::FuncOp function) {
  StepParts step;
  auto count = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  for (scf::ForOp loop : function.getOps<scf::ForOp>()) {
    std::optional<LayerLoops> layers =
        count && getTripCount(loop) == count.getInt()
            ? LayerLoops::find(*loop.getBody())
            : std::nullopt;
    if (layers && (!step.loop || getTotalWork(loop) > getTotalWork(step.loop)))
      std::tie(step.loop, step.layers) = std::pair(loop, *layers);
  }
  if (auto reason = function->getAttrOfType<StringAttr>(kReasonAttr);
      reason && (!step.loop || !step.layers.backward))
    return llvm::createStringError(reason.getValue());
  if (!step.loop)
    return llvm::createStringError("it has no layers that repeat with weights "
                                   "of their own, under a scan or written out");

  step.classifyOps();
  step.forward = step.describe(step.layers.forward);
  if (step.layers.backward)
    step.backward = step.describe(step.layers.backward);
  for (auto [number, next] : llvm::enumerate(step.loop.getYieldedValues())) {
    auto sums = [&](const LayerCarries &carries) {
      return llvm::is_contained(llvm::make_second_range(carries.sums), number);
    };
    if (!sums(step.forward) && !sums(step.backward))
      step.sums[step.getPart(next)].push_back(number);
  }
  if (llvm::Error error = step.findPassengers())
    return error;
  return step;
}
