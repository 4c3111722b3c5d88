//===- Check.cpp - Hold a run against the evaluator -----------------------===//

#include "Spmd/Execution/Check.h"
#include "Orders.h"
#include "Spmd/Tensors/Difference.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::spmd;

static std::string describe(const Executable::Result &have,
                            const HostTensor &want) {
  return have.replicasAgree ? describeDifference(have.tensor, want)
                            : "the devices that hold copies of it disagree";
}

/// The relative error allowed, by the narrowest float that `function` computes
/// in.
static double findTolerance(func::FuncOp function) {
  double tolerance = getTolerance(DType::F64);
  function.walk([&](Operation *op) {
    for (Type type : op->getOperandTypes()) {
      if (auto real = dyn_cast<FloatType>(getElementTypeOrSelf(type)))
        tolerance = std::max(
            tolerance,
            getTolerance(getTensorSpec(RankedTensorType::get({}, real)).dtype));
    }
  });
  return tolerance;
}

/// Unrolls the counted loops of both functions, the outer ones first, for as
/// long as that leaves them quick to compile. Each iteration can then be
/// observed.
static void unrollLoops(func::FuncOp reference, func::FuncOp local) {
  int64_t room = 4000;
  for (bool isChanged = true; std::exchange(isChanged, false);) {
    auto shards = llvm::to_vector(local.getOps<scf::ForOp>());
    for (scf::ForOp loop : llvm::to_vector(reference.getOps<scf::ForOp>())) {
      auto *shard = llvm::find_if(shards, [&](scf::ForOp other) {
        return other->getAttr(kIdAttr) == loop->getAttr(kIdAttr);
      });
      std::optional<int64_t> trips = getTripCount(loop);
      int64_t size = loop.getBody()->getOperations().size();
      if (shard == shards.end() || !trips || *trips == 0 ||
          *trips > room / size)
        continue;
      room -= *trips * size;
      isChanged |=
          succeeded(loopUnrollFull(loop)) && succeeded(loopUnrollFull(*shard));
      shards.erase(shard);
    }
  }
}

/// Runs `module` with every intermediate that it shares with `whole` as a
/// further result, and reports the first that is wrong.
static void locateMismatch(ModuleOp module, ModuleOp whole, StringRef entry,
                           ArrayRef<HostTensor> inputs,
                           const SpmdOptions &options) {
  bool isOpaque = !module || getForm(module) == Form::Lowered;
  OwningOpRef<ModuleOp> probe = (isOpaque ? whole : module).clone();
  if (failed(prepare(whole)) ||
      (getForm(*probe) == Form::Whole && failed(partitionWithDefaults(*probe))))
    return;
  func::FuncOp reference = *findEntry(whole, entry),
               local = *findEntry(*probe, entry);
  if (hasOrders(local) != hasOrders(reference))
    return (void)emitError(
        reference.getLoc(),
        "a balanced program has other ops than its "
        "reference; check each against itself to find the op");
  unrollLoops(reference, local);
  // The copies that unrolling makes of an op share its id.
  DenseMap<Attribute, SmallVector<Operation *, 1>> shards, originals;
  for (Operation &op : local.front())
    if (op.hasAttr(kIdAttr) && op.hasAttr(kShardingAttr))
      shards[op.getAttr(kIdAttr)].push_back(&op);
  for (Operation &op : reference.front())
    if (op.hasAttr(kIdAttr))
      originals[op.getAttr(kIdAttr)].push_back(&op);
  auto getRun = [&](Operation *op) -> size_t {
    ArrayRef<Operation *> runs = originals[op->getAttr(kIdAttr)];
    return llvm::find(runs, op) - runs.begin();
  };

  Builder b(whole.getContext());
  Mesh mesh = Mesh::of(*probe);
  size_t first = local.getNumResults();
  SmallVector<std::pair<Operation *, HostTensor>, 0> expected;
  auto observe = [&](OpResult result, const HostTensor &tensor) {
    Attribute id = result.getOwner()->getAttr(kIdAttr);
    if (!id || shards[id].size() != originals[id].size())
      return;
    Operation *shard = shards[id][getRun(result.getOwner())];
    unsigned i = result.getResultNumber();
    if (i >= shard->getNumResults())
      return;
    auto sharding = dyn_cast<ShardingAttr>(
        shard->getAttrOfType<ArrayAttr>(kShardingAttr)[i]);
    Value value = shard->getResult(i);
    if (!sharding || getRank(value) != getRank(result) ||
        mesh.resolve(sharding, getRank(result))
                .getLocalType(result.getType()) != value.getType())
      return;
    local.front().back().insertOperands(local.getNumResults(), value);
    (void)local.insertResult(
        local.getNumResults(), value.getType(),
        b.getDictionaryAttr({{kShardingAttr, sharding},
                             {kGlobalAttr, TypeAttr::get(result.getType())}}));
    expected.push_back({result.getOwner(), tensor});
  };
  if (failed(evaluateForUser(reference, inputs, {.observe = observe})))
    return;
  auto executable = Executable::compile(*probe, entry, options);
  if (failed(executable) || failed((*executable)->setArguments(inputs)) ||
      failed((*executable)->runStep()))
    return;
  auto results = (*executable)->getResults();
  if (failed(results))
    return;
  double tolerance = findTolerance(reference);
  for (auto [have, want] :
       llvm::zip(llvm::drop_begin(*results, first), expected)) {
    if (have.replicasAgree &&
        !Difference(have.tensor, want.second).exceeds(tolerance))
      continue;
    InFlightDiagnostic error = emitError(want.first->getLoc());
    error << "'" << want.first->getName() << "' is the first op that differs";
    if (size_t runs = originals[want.first->getAttr(kIdAttr)].size(); runs > 1)
      error << ", in iteration " << getRun(want.first) + 1 << " of " << runs;
    error << ": " << describe(have, want.second);
    return;
  }
  emitError(reference.front().back().getLoc())
      << (isOpaque
              ? "no op differs when the reference is compiled afresh, and a "
                "lowered module "
                "cannot be probed; check the module from before lowering"
              : "every op before this return is right, so the results go wrong "
                "on their way to it");
}

FailureOr<double> spmd::checkResults(ModuleOp module, ModuleOp given,
                                     StringRef entry,
                                     ArrayRef<HostTensor> inputs,
                                     ArrayRef<Executable::Result> results,
                                     const SpmdOptions &options) {
  OwningOpRef<ModuleOp> whole = given.clone();
  FailureOr<func::FuncOp> reference = findEntry(*whole, entry);
  if (failed(reference))
    return failure();
  reference->setPublic();
  if (failed(isolateProgram(*whole)) || failed(verifySupported(*reference)))
    return failure();
  auto matches = [](Type stored, DictionaryAttr attrs,
                    const HostTensor &tensor) {
    Type type = getUserType(stored, attrs);
    return getTensorSpec(type) == tensor.getSpec() ||
           getTensorSpec(type, true) == tensor.getSpec();
  };
  if (!llvm::equal(llvm::seq(reference->getNumArguments()), inputs,
                   [&](unsigned i, const HostTensor &tensor) {
                     return matches(reference->getArgumentTypes()[i],
                                    reference->getArgAttrDict(i), tensor);
                   }) ||
      !llvm::equal(llvm::seq(reference->getNumResults()), results,
                   [&](unsigned i, const Executable::Result &result) {
                     return matches(reference->getResultTypes()[i],
                                    reference->getResultAttrDict(i),
                                    result.tensor);
                   }))
    return emitError(reference->getLoc(),
                     "the reference takes or returns other tensors than the "
                     "program that ran");

  FailureOr<std::vector<HostTensor>> expected =
                                         evaluateForUser(*reference, inputs),
                                     exact;
  if (failed(expected))
    return failure();
  double tolerance = findTolerance(*reference), greatest = 0;
  for (auto [i, have, want] : llvm::enumerate(results, *expected)) {
    Difference difference(have.tensor, want);
    // Where terms cancel, rounding alone can pass the tolerance. How far the
    // evaluator is from exact arithmetic says how much to allow for that.
    if (difference.exceeds(tolerance) && failed(exact))
      exact = evaluateForUser(*reference, inputs, {.rounds = false});
    double noise = succeeded(exact) ? Difference(want, (*exact)[i]).error : 0;
    if (have.replicasAgree && !difference.exceeds(tolerance, noise)) {
      greatest = std::max(greatest, difference.getRelative());
      continue;
    }
    emitError(reference->getLoc())
        << "check failed for result " << i << ": " << describe(have, want);
    locateMismatch(module, *whole, entry, inputs, options);
    return failure();
  }
  return greatest;
}
