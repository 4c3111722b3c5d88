//===- Server.h - Compile for another process -------------------*- C++ -*-===//
//
// The Python package keeps one of these running, so that a small function costs
// no start of a process, and no LLVM of ours meets a framework's own. Each
// request and each answer is a line of JSON. docs/running.md has their fields.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TOOLS_SHARD_RUN_SERVER_H
#define SPMD_TOOLS_SHARD_RUN_SERVER_H

namespace mlir::spmd {

/// Answers the requests on the standard input, until that ends.
void serve();

} // namespace mlir::spmd

#endif // SPMD_TOOLS_SHARD_RUN_SERVER_H
