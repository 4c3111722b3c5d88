//===- Program.h - What holds for a whole program ---------------*- C++ -*-===//

#ifndef SPMD_UTILS_PROGRAM_H
#define SPMD_UTILS_PROGRAM_H

#include "Spmd/Dialect/Spmd.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::spmd {

/// The most ops that a function may have once its calls are inlined.
constexpr int64_t kMaxOps = 20'000'000;

/// Checks that tensors of `type` are static, within the limits, and of an
/// element type that can be run.
LogicalResult verifySupportedType(Type type, Location loc);

/// Whether `op` is a constant whose elements were left out of the file. Such a
/// program can be planned and reported, but not run.
bool isElidedConstant(Operation *op);
LogicalResult verifyNoElidedConstants(Operation *root);

/// Checks that every argument and result of a per-device `function` has the
/// attribute `name`.
LogicalResult verifyBoundaryHas(func::FuncOp function, StringRef name);

/// Drops them unless there are no others.
void dropPrivateFunctions(ModuleOp module);
/// Inlines every call, and then does that. Recursion is an error.
LogicalResult inlineCalls(ModuleOp module);

/// The function called `name`. If that is empty: `main`, or else the only
/// public function.
FailureOr<func::FuncOp> findEntry(ModuleOp module, StringRef name);

/// The nested module with the planned functions that those of `module` were
/// partitioned from, or null if it was not kept.
ModuleOp getWholeProgram(ModuleOp module);
void dropWholeProgram(ModuleOp module);

/// Absent unless `function` was planned by cost.
std::optional<int64_t> getMemoryBudget(func::FuncOp function);

/// The result that replaces argument `index`, if any.
std::optional<unsigned> getAliasedResult(func::FuncOp function, unsigned index);

/// The result that must have the sharding of argument `index`, if any.
std::optional<unsigned> getTiedResult(func::FuncOp function, unsigned index);

/// Values that control flow gives one identity: whatever flows into any of
/// `sources` comes out of all the `targets`.
struct Carried {
  SmallVector<OpOperand *, 2> sources;
  SmallVector<Value, 2> targets;
};

/// Whether `op` is a sequential loop or a branch. A host's op is none, since
/// the passes never enter one.
bool isControlFlow(Operation *op);
/// The blocks of a loop or a branch. Any other op has none.
SmallVector<Block *, 2> getNestedBlocks(Operation *op);
/// Within each, what enters `op` comes first and what leaves it comes last.
SmallVector<Carried> getCarried(Operation *op);

/// How often a region of a loop or branch runs each time its op does, if known.
std::optional<int64_t> getTripCount(Operation *op);

/// If `op` is a loop whose trip count a pipeline's schedule gives, the op that
/// looks that up.
ActionOp getTripAction(Operation *op);
/// As `getTripCount`, but for such a loop, the mean over all stages and ticks.
std::optional<double> getMeanTripCount(Operation *op);
/// Whether `op` is the loop over the ticks of a pipeline.
bool isTickLoop(Operation *op);
/// The values that `op` reads, from its regions too.
llvm::SetVector<Value> getInputs(Operation *op);

/// Visits the ops of `block` in order, entering loops and branches but not the
/// scalar bodies of tensor ops. `visit` may erase the op that it is given, and
/// sees a loop or branch after its contents.
void walkProgram(Block &block, function_ref<void(Operation *)> visit);

/// Whether `user` is in a loop that `value` comes from outside of.
bool isReadInLoop(Value value, Operation *user);

} // namespace mlir::spmd

#endif // SPMD_UTILS_PROGRAM_H
