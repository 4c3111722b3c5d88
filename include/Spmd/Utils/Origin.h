//===- Origin.h - What an op was in the user's program ----------*- C++ -*-===//
//
// An origin rides in a location, as the metadata of a fused one, since builders
// hand locations on and merging ignores them. MLIR prints no locations unless
// it is asked to, so a module that is saved has its origins as attributes.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_UTILS_ORIGIN_H
#define SPMD_UTILS_ORIGIN_H

#include "Spmd/Dialect/Spmd.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// The origin in `loc`, or null.
OriginAttr getOrigin(Location loc);
Location withOrigin(Location loc, OriginAttr origin);
/// Says what the ops at `loc` do together, such as "softmax".
Location withAction(Location loc, StringRef action);

/// Gives each op that has none an origin. Its phase comes from `spmd.phase`, or
/// from JAX's name stack, or else is forward if the loss depends on the op. The
/// loss is the first result that is a single float.
void assignOrigins(func::FuncOp function);
/// Whether the locations of `function` are those that JAX writes.
bool hasNameStacks(func::FuncOp function);

/// Copies origins and the names of arguments from locations to attributes.
void saveOrigins(ModuleOp module);
/// Moves those attributes, and `spmd.phase`, into locations.
void absorbOrigins(ModuleOp module);

/// The place in the user's own code that `loc` comes from, as "file:line", or
/// within a module of a model as "file:line in `module`".
std::string getSourceLine(Location loc);
/// The line and the module of such a place. The module may be empty.
std::pair<StringRef, StringRef> splitSource(StringRef source);
/// What the user calls `value`, such as "h" or "arg0"; it may be empty.
std::string getName(Value value);
/// For sentences: "the matmul at model.py:41", without the file's folder.
std::string describe(OriginAttr origin);
/// For sentences: "`h`", or "the result of the matmul at model.py:41".
std::string describe(Value value);

} // namespace mlir::spmd

#endif // SPMD_UTILS_ORIGIN_H
