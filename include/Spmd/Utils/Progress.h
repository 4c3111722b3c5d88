//===- Progress.h - Tell the host that work goes on -------------*- C++ -*-===//
//
// The passes never print their progress. A host that wants to show it gives the
// context a callback, which therefore serves textual pipelines too.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_UTILS_PROGRESS_H
#define SPMD_UTILS_PROGRESS_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/Twine.h"

#include <functional>

namespace mlir::spmd {

/// Takes what a pass is doing, such as "solving for the mesh x:4,y:8 (40%)", or
/// nothing once it has stopped. Any thread may call it, but only one at a time.
using ProgressCallback = std::function<void(StringRef activity)>;

/// Call it while no pass runs. An empty callback ends the calls.
void setProgressCallback(MLIRContext &context, ProgressCallback callback);
void reportProgress(MLIRContext &context, const Twine &activity);

/// Passes on to `show` a few calls a second, with the time so far, once work
/// has taken two seconds from now. It also passes on that such work has
/// stopped.
ProgressCallback
whenSlow(std::function<void(StringRef activity, double seconds)> show);

} // namespace mlir::spmd

#endif // SPMD_UTILS_PROGRESS_H
