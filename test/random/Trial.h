//===- Trial.h - Compile one random program and check it --------*- C++ -*-===//

#ifndef SPMD_TEST_RANDOM_TRIAL_H
#define SPMD_TEST_RANDOM_TRIAL_H

#include "Writer.h"

#include "llvm/Support/JSON.h"

namespace mlir::spmd::generator {

struct TrialOptions {
  bool minimizes = false;
  /// Plants a bug: takes the last all-reduce out of the per-device program.
  bool dropsAllReduce = false;
  const char *backend = "cpu";
  /// First reorders a sharded dimension of an argument, by random counts.
  bool balances = false;
  /// A folder for the exported module, its arguments and its results, if any.
  StringRef exportFolder;
};

/// A program and a way to compile it, all drawn from one seed.
class Trial {
public:
  Trial(uint64_t seed, TrialOptions options);
  /// Prints the program, under comments that say how it is compiled.
  void print(raw_ostream &os) const;
  /// Explains a failure in diagnostics. `scratch` is a folder to write in.
  LogicalResult run(MLIRContext &context, StringRef scratch);

  /// The name that locations give the program.
  std::string name;
  // What `run` met.
  bool hasDroppedAllReduce = false, wasRefusedBudget = false,
       wasBalanced = false, wasSplitInTime = false, wasRecomputed = false,
       hasAttention = false, hasRing = false;
  int64_t numCalls = 0;

private:
  using Module = OwningOpRef<ModuleOp>;
  /// Runs `passes` on a copy of `module`, verifying the IR after each.
  Module transform(ModuleOp module, const Twine &passes);
  Module reorder(ModuleOp whole);
  /// Applies `rewrite`, which trades time for memory.
  Module save(ModuleOp whole);
  Module partition(ModuleOp whole);
  Module minimize(ModuleOp whole, const std::string &common);
  LogicalResult writeExport(ModuleOp local, ArrayRef<HostTensor> results);
  FailureOr<llvm::json::Value> getReport(ModuleOp local);

  TrialOptions options;
  uint64_t seed;
  Program program;
  /// Empty for none.
  std::string cluster;
  /// The pass that trades time for memory, or empty for none.
  std::string rewrite;
  bool formsRings;
  bool hasMesh;
  /// Of the peak under propagation; 0 stands for no budget.
  int64_t budgetPercent;
  std::string scratch;
};

} // namespace mlir::spmd::generator

#endif // SPMD_TEST_RANDOM_TRIAL_H
