//===- Profile.h - Where a step's time went ---------------------*- C++ -*-===//

#ifndef SPMD_TOOLS_SHARD_RUN_PROFILE_H
#define SPMD_TOOLS_SHARD_RUN_PROFILE_H

#include "llvm/Support/JSON.h"

namespace mlir::spmd {

/// The cost model's seconds for a step.
struct ModelledStep {
  std::string cluster;
  /// `exposed` is the communication that compute does not hide.
  double compute, communication, exposed;
};

class Profile {
public:
  /// From what `spmdProfileStep` gives.
  explicit Profile(llvm::StringRef trace);

  double getSeconds() const;
  void print(llvm::raw_ostream &os, const llvm::json::Value &counters,
             const std::optional<ModelledStep> &model) const;

  std::string trace;

private:
  struct Times {
    double compute = 0, communication = 0, waiting = 0;
  };
  std::vector<Times> ranks;
};

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_PROFILE_H
