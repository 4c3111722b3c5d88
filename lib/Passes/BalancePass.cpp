//===- BalancePass.cpp - Balance a table by a file of counts --------------===//

#include "PassSupport.h"
#include "Spmd/Balance/Balance.h"
#include "Spmd/Tensors/Counts.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDBALANCEPASS
#include "Spmd/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;

namespace {
struct BalancePass
    : FalliblePass<BalancePass, spmd::impl::SpmdBalancePassBase> {
  using FalliblePass::FalliblePass;
  LogicalResult run(ModuleOp module);
};
} // namespace

LogicalResult BalancePass::run(ModuleOp module) {
  if (argument == -1 || counts.empty())
    return emitError(module.getLoc(), "expected --spmd-balance=\"argument=N "
                                      "counts=FILE\"");
  if ((!cluster.empty() && failed(recordCluster(module, cluster))) ||
      failed(prepare(module)))
    return failure();
  FailureOr<Cluster> devices = Cluster::of(module);
  FailureOr<func::FuncOp> function = findEntry(module, entry);
  if (failed(devices) || failed(function))
    return failure();
  FailureOr<ShardedTable> table = ShardedTable::find(*function, argument);
  if (failed(table) || table->lookups.empty())
    return table;

  // These messages name their own file and line.
  Location nowhere = UnknownLoc::get(&getContext());
  llvm::Expected<std::vector<double>> read =
      readCounts(counts, table->getNumRows(),
                 [&](const Twine &note) { emitRemark(nowhere, note); },
                 {column, indexColumn});
  if (!read)
    return emitError(nowhere, toString(read.takeError()));
  if (failed(balance(*table, *read, *devices)))
    return failure();
  return prepare(module);
}
