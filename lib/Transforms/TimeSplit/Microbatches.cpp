//===- Microbatches.cpp - Split the batch in time -------------------------===//

#include "Spmd/Support/Divisors.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"
#include "TimeLoop.h"

using namespace mlir;
using namespace mlir::spmd;

static SmallVector<Operation *> getUnits(func::FuncOp function) {
  return llvm::to_vector(
      llvm::make_pointer_range(function.front().without_terminator()));
}

std::optional<Batch> spmd::findBatch(func::FuncOp function) {
  SmallVector<Operation *> units = getUnits(function);
  if (llvm::any_of(units, hasForeignEffects))
    return std::nullopt;
  GeneratedValues generated(function.front());
  TimeScope scope(units, generated);
  std::optional<Batch> best;
  double most = 0;
  DenseSet<std::pair<Value, unsigned>> seen;
  // Data usually follows the weights, and its batch comes first. So of several
  // dimensions that cover the same work, the first one found is the batch.
  for (BlockArgument argument : llvm::reverse(function.getArguments())) {
    if (getTiedResult(function, argument.getArgNumber()))
      continue;
    for (auto [dim, size] : llvm::enumerate(getShape(argument))) {
      if (size < 2 || seen.contains({argument, dim}))
        continue;
      TimeAxis axis(scope, argument, dim, getLeastFactor(size));
      seen.insert_range(axis.getReached());
      // A sum in another order is not more work.
      constexpr double kClearGain = 1.01;
      if (axis.getReachedWork() <= kClearGain * most)
        continue;
      if (TimeLoop loop(axis); loop.work > kClearGain * most) {
        best = {argument.getArgNumber(), unsigned(dim), size};
        most = loop.work;
      }
    }
  }
  return best;
}

SmallVector<Operation *> spmd::findBatchOps(func::FuncOp function,
                                            Batch batch) {
  GeneratedValues generated(function.front());
  TimeScope scope(getUnits(function), generated);
  TimeAxis axis(scope, function.getArgument(batch.argument), batch.dim,
                getLeastFactor(batch.size));
  return llvm::to_vector(TimeLoop(axis).body);
}

static std::string describeObstacle(const TimeLoop &loop) {
  return "the loop over micro-batches stops at " +
         describe(getOrigin(loop.obstacle->getLoc())) +
         ", which mixes the examples of the batch";
}

std::string spmd::describeObstacle(func::FuncOp function) {
  if (auto reason = function->getAttrOfType<StringAttr>(kReasonAttr))
    return reason.str();
  std::optional<Batch> batch = findBatch(function);
  if (!batch || function->hasAttr(kMicrobatchesAttr))
    return "";
  GeneratedValues generated(function.front());
  TimeScope scope(getUnits(function), generated);
  TimeAxis axis(scope, function.getArgument(batch->argument), batch->dim,
                getLeastFactor(batch->size));
  TimeLoop loop(axis);
  return loop.obstacle ? ::describeObstacle(loop) : "";
}

bool spmd::splitBatch(func::FuncOp function, Batch batch, int64_t count) {
  GeneratedValues generated(function.front());
  TimeScope scope(getUnits(function), generated);
  // Only a real split can be followed through a reshape.
  TimeAxis axis(scope, function.getArgument(batch.argument), batch.dim,
                count > 1 ? count : getLeastFactor(batch.size));
  TimeLoop loop(axis);
  if (loop.body.empty())
    return false;
  Builder b(function.getContext());
  function->setAttr(kMicrobatchesAttr, b.getI64IntegerAttr(count));
  if (loop.obstacle)
    function->setAttr(kReasonAttr, b.getStringAttr(::describeObstacle(loop)));
  loop.build(
      count,
      withOrigin(function.getLoc(),
                 OriginAttr::get(b.getContext(), Phase::Forward,
                                 "loop over micro-batches", "",
                                 getSourceLine(loop.body.front()->getLoc()))));
  eraseDeadOps(function.front());
  return true;
}

LogicalResult spmd::splitIntoMicrobatches(func::FuncOp function, int64_t count,
                                          bool needsLoop) {
  auto refuse = [&] {
    return emitError(function.getLoc())
           << "cannot split @" << function.getName() << " into " << count
           << " micro-batches: ";
  };
  if (auto done = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr))
    return done.getInt() == count ? success()
                                  : refuse() << "it has been split into "
                                             << done.getInt() << " already";
  if (count == 1 && !needsLoop)
    return success();
  std::optional<Batch> batch = findBatch(function);
  if (!batch)
    return refuse() << "no argument has a dimension along which its ops can "
                       "run in parts";
  if (count < 1 || batch->size % count != 0 ||
      !splitBatch(function, *batch, count))
    return refuse() << "the batch is dimension " << batch->dim << " of "
                    << describe(function.getArgument(batch->argument))
                    << ", and its size of " << batch->size
                    << " cannot be divided so";
  if (auto reason = function->getAttrOfType<StringAttr>(kReasonAttr))
    emitRemark(function.getLoc(), reason.getValue());
  return success();
}
