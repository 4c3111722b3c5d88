//===- ProgressLine.h - Show slow work on a terminal ------------*- C++ -*-===//

#ifndef SPMD_TOOLS_PROGRESSLINE_H
#define SPMD_TOOLS_PROGRESSLINE_H

#include "Spmd/Utils/Progress.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

namespace mlir::spmd {

/// Keeps one line of the standard error up to date, if that is a terminal.
inline void showProgressOnTerminal(MLIRContext &context) {
  if (!llvm::sys::Process::StandardErrIsDisplayed())
    return;
  setProgressCallback(context, whenSlow([](StringRef activity, double seconds) {
                        std::string line =
                            activity.empty()
                                ? ""
                                : llvm::formatv("compiling for {0:F0} s: {1}",
                                                seconds, activity)
                                      .str();
                        llvm::errs() << "\r\033[K" + line;
                      }));
  // A message gets a line of its own.
  context.getDiagEngine().registerHandler([&context](Diagnostic &) {
    reportProgress(context, "");
    return failure();
  });
}

} // namespace mlir::spmd

#endif // SPMD_TOOLS_PROGRESSLINE_H
