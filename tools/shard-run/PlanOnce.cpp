//===- PlanOnce.cpp - Plan once for all runs and processes ----------------===//

#include "PlanOnce.h"
#include "Driver.h"
#include "Spmd/Execution/Executable.h"
#include "Watch.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace mlir::spmd;

static OwningOpRef<ModuleOp> partition(ModuleOp module, StringRef entry) {
  OwningOpRef<ModuleOp> local = module.clone();
  return failed(partitionEntry(*local, entry)) ? nullptr : std::move(local);
}

static std::string shareFromFirstProcess(StringRef own, double timeout) {
  std::string shared;
  orFail(toError(spmdShareAmongProcesses(
      own.data(), own.size(), timeout,
      [](void *text, const void *data, int64_t bytes) {
        static_cast<std::string *>(text)->assign(
            static_cast<const char *>(data), bytes);
      },
      &shared)));
  return shared;
}

OwningOpRef<ModuleOp> spmd::planOnce(ModuleOp module, StringRef entry,
                                     const Cache &cache, bool isShared) {
  if (getForm(module) != Form::Whole || (!cache && !isShared))
    return partition(module, entry);
  std::string source = getBytecode(module);
  auto findOrMakePlan = [&]() -> std::string {
    const StringRef key[] = {"plan", source, entry};
    if (std::optional<Cache::Contents> known = cache.find(key))
      return known->front();
    OwningOpRef<ModuleOp> local = partition(module, entry);
    if (!local)
      exitWithFailure();
    std::string plan = getBytecode(*local);
    cache.store(key, {plan});
    return plan;
  };

  // A process that was given another program must not run the first one's.
  std::string label =
      llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(source))) +
      entry.str() + "\n";
  std::string labelled;
  if (isShared) {
    // Once all have come, planning may take any time.
    shareFromFirstProcess("", getRuntimeOptions().timeoutSeconds);
    labelled = shareFromFirstProcess(
        getLaunchedRank() == 0 ? label + findOrMakePlan() : "", INFINITY);
  }
  return parseSourceString<ModuleOp>(labelled.starts_with(label)
                                         ? labelled.substr(label.size())
                                         : findOrMakePlan(),
                                     module.getContext());
}
