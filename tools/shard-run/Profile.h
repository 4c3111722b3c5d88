//===- Profile.h - Where a step's time went ---------------------*- C++ -*-===//

#ifndef SPMD_TOOLS_SHARD_RUN_PROFILE_H
#define SPMD_TOOLS_SHARD_RUN_PROFILE_H

#include "Spmd/Launch/Session.h"
#include "llvm/Support/JSON.h"

namespace mlir::spmd {

/// The cost model's seconds for a step.
struct ModelledStep {
  /// `exposed` is the communication that compute does not hide.
  double compute, exposed;
};

class Profile {
public:
  /// Runs `count` steps, each after `prepare`. The one in the middle, by time,
  /// is neither cold nor disturbed.
  static Profile measure(Session &session, int count,
                         llvm::function_ref<void()> prepare);

  struct Times {
    double compute = 0, communication = 0, waiting = 0;
  };
  /// Over the ranks.
  Times getMean() const;
  void print(llvm::raw_ostream &os, const llvm::json::Value &counters,
             const std::optional<ModelledStep> &model) const;

  /// What `spmdProfileStep` gave.
  std::string trace;

private:
  explicit Profile(llvm::StringRef trace);
  double getSeconds() const;

  std::vector<Times> ranks;
};

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_PROFILE_H
