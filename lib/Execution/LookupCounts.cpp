//===- LookupCounts.cpp - Count lookups on sample inputs ------------------===//

#include "Spmd/Execution/LookupCounts.h"
#include "Spmd/Balance/Balance.h"
#include "Spmd/Evaluator/Evaluator.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// How many lookups each element of an index makes: several, if the op's other
/// indices vary where it does not.
static int64_t countRepeats(IndexUse use) {
  SmallVector<AffineMap> maps = getLookupMaps(use.op);
  Value loops = cast<LookupOpInterface>(use.op).getRows().front();
  int64_t repeats = 1;
  for (auto [loop, size] : llvm::enumerate(getShape(loops))) {
    auto varies = [&](AffineMap map) { return usesLoop(map, loop); };
    if (!varies(maps[use.index + 1]) &&
        llvm::any_of(llvm::drop_begin(maps), varies))
      repeats *= size;
  }
  return repeats;
}

/// Leaves `function` with only what `probes` need, and returns the numbers of
/// the arguments that remain.
static SmallVector<size_t> prune(func::FuncOp function,
                                 const DenseSet<Operation *> &probes) {
  Block &body = function.front();
  DenseSet<Operation *> kept{&body.back()};
  for (Operation *probe : probes)
    kept.insert(body.findAncestorOpInBlock(*probe));
  body.back().setOperands({});
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !kept.contains(&op))
      op.erase();
  SmallVector<size_t> needed;
  for (BlockArgument argument : body.getArguments())
    if (!argument.use_empty())
      needed.push_back(argument.getArgNumber());
  body.eraseArguments(
      [](BlockArgument argument) { return argument.use_empty(); });
  return needed;
}

FailureOr<std::vector<int64_t>>
spmd::tallyLookups(ModuleOp given, StringRef entry, int64_t argument,
                   ArrayRef<std::string> samples, NoteFn note) {
  OwningOpRef<ModuleOp> module = given.clone();
  if (failed(isolateProgram(*module)) || failed(prepare(*module)))
    return failure();
  FailureOr<func::FuncOp> function = findEntry(*module, entry);
  if (failed(function))
    return failure();
  std::vector<TensorSpec> specs;
  for (auto [i, type] : llvm::enumerate(function->getArgumentTypes())) {
    if (function->getArgAttr(i, kOrderAttr))
      return emitError(function->getLoc(), "the program is balanced already; "
                                           "count on it as it was before");
    specs.push_back(
        getTensorSpec(type, function->getArgAttr(i, kUnsignedAttr) != nullptr));
  }
  FailureOr<ShardedTable> table = ShardedTable::find(*function, argument);
  if (failed(table))
    return failure();
  if (table->lookups.empty())
    return emitError(function->getLoc(), "so there are no lookups to count");

  std::vector<int64_t> counts(table->getNumRows());
  DenseMap<Operation *, int64_t> repeats;
  EvaluatorOptions options;
  for (IndexUse use : table->lookups) {
    OpBuilder b(use.op);
    auto probe = BarrierOp::create(b, use.op->getLoc(),
                                   getLookupIndices(use.op)[use.index].get());
    repeats[probe] = countRepeats(use);
    options.probes.insert(probe);
  }
  options.observe = [&](OpResult probe, const HostTensor &indices) {
    int64_t weight = repeats.lookup(probe.getOwner());
    for (int64_t i : llvm::seq(indices.getSpec().getNumElements()))
      if (uint64_t row = indices.getAsInteger(i); row < counts.size())
        counts[row] += weight;
  };
  SmallVector<size_t> needed = prune(*function, options.probes);
  for (const std::string &sample : samples) {
    llvm::Expected<std::vector<HostTensor>> inputs =
        readSomeArguments(sample, specs, needed, note);
    if (!inputs)
      return emitError(UnknownLoc::get(given.getContext()),
                       toString(inputs.takeError()));
    if (failed(evaluate(*function, *inputs, options)))
      return failure();
  }
  return counts;
}
