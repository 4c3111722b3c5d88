//===- Executable.cpp - Compile a module and run it -----------------------===//

#include "Spmd/Execution/Executable.h"
#include "Jit.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Lowering/Lowering.h"
#include "Spmd/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "spmd/Manifest.h"

using namespace mlir;
using namespace mlir::spmd;

Stage spmd::getStage(ModuleOp module) {
  if (!module.getOps<LLVM::LLVMFuncOp>().empty())
    return Stage::Lowered;
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(kPerDeviceAttr))
      return Stage::PerDevice;
  return Stage::Whole;
}

static LogicalResult runPass(ModuleOp module, std::unique_ptr<Pass> pass) {
  PassManager passes(module.getContext());
  passes.addPass(std::move(pass));
  return passes.run(module);
}

LogicalResult spmd::partitionWithDefaults(ModuleOp module) {
  bool isPlanned =
      llvm::any_of(module.getOps<func::FuncOp>(),
                   [](func::FuncOp op) { return op->hasAttr(kPlannedAttr); });
  SpmdPipelinePassOptions options;
  if (!module->hasAttr(kClusterAttr))
    options.cluster = "host";
  return runPass(module, isPlanned ? createSpmdInsertCollectivesPass()
                                   : createSpmdPipelinePass(options));
}

/// Lowers `module`, and returns the name of its entry.
static FailureOr<std::string> lower(ModuleOp module, StringRef entry) {
  if (getStage(module) != Stage::Lowered) {
    FailureOr<func::FuncOp> function = findEntry(module, entry);
    if (failed(function))
      return failure();
    for (auto other : module.getOps<func::FuncOp>())
      other.setVisibility(other == *function
                              ? SymbolTable::Visibility::Public
                              : SymbolTable::Visibility::Private);
    if ((getStage(module) == Stage::Whole &&
         failed(partitionWithDefaults(module))) ||
        failed(runPass(module, createSpmdLowerPass())))
      return failure();
  }
  SmallVector<StringRef> names;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (StringRef name = function.getName(); name.consume_front(kStepPrefix))
      names.push_back(name);
  StringRef wanted = !entry.empty()      ? entry
                     : names.size() == 1 ? names[0]
                                         : "main";
  if (!llvm::is_contained(names, wanted))
    return emitError(module.getLoc())
           << "there is no lowered function @" << wanted
           << "; the module has: " << llvm::join(names, ", ");
  return wanted.str();
}

static TensorSpec getSpec(const spmd_runtime::Tensor &tensor) {
  using enum DType;
  constexpr DType types[][9] = {{Bool, I8, I16, I32, I64, F16, BF16, F32, F64},
                                {Bool, U8, U16, U32, U64, F16, BF16, F32, F64}};
  return {types[tensor.isUnsigned][int(tensor.type)],
          llvm::to_vector(tensor.shape)};
}

Executable::Executable(Location loc) : loc(loc) {}
Executable::~Executable() { spmdDestroySession(session); }

LogicalResult Executable::check(SpmdStatus status) {
  if (!status)
    return success();
  emitError(loc, spmdGetErrorMessage(status));
  spmdDestroyError(status);
  return failure();
}

FailureOr<std::unique_ptr<Executable>>
Executable::compile(ModuleOp given, StringRef entry,
                    const SpmdOptions &options) {
  OwningOpRef<ModuleOp> module = given.clone();
  FailureOr<std::string> name = lower(*module, entry);
  if (failed(name))
    return failure();
  std::unique_ptr<Executable> result(new Executable(given.getLoc()));
  llvm::orc::ExecutorAddr step, words;
  llvm::Error error = createJit(*module).moveInto(result->jit);
  if (!error)
    error = result->jit->lookup(kStepPrefix.str() + *name).moveInto(step);
  if (!error)
    error = result->jit->lookup(kManifestPrefix.str() + *name).moveInto(words);
  if (error)
    return emitError(given.getLoc(), toString(std::move(error)));

  result->program = {words.toPtr<const int64_t *>(),
                     step.toPtr<decltype(SpmdProgram::step)>()};
  if (failed(result->check(
          spmdCreateSession(&result->program, &options, &result->session))))
    return failure();
  spmd_runtime::Manifest manifest =
      *spmd_runtime::Manifest::decode(result->program.manifest);
  result->arguments = llvm::map_to_vector<0>(manifest.arguments, getSpec);
  result->results = llvm::map_to_vector<0>(manifest.results, getSpec);
  result->hasAliases =
      llvm::any_of(manifest.results, [](const spmd_runtime::Tensor &tensor) {
        return tensor.argument >= 0;
      });
  return result;
}

LogicalResult Executable::setArguments(ArrayRef<HostTensor> tensors) {
  for (auto [i, tensor] : llvm::enumerate(tensors))
    if (failed(check(spmdSetArgument(session, i, tensor.data()))))
      return failure();
  return success();
}

LogicalResult Executable::runStep() { return check(spmdRunStep(session)); }

FailureOr<std::vector<Executable::Result>> Executable::getResults() {
  std::vector<Result> all;
  for (auto [i, spec] : llvm::enumerate(results)) {
    HostTensor tensor(spec);
    int agree;
    if (failed(check(spmdGetResult(session, i, tensor.data(), &agree))))
      return failure();
    all.push_back({tensor, agree != 0});
  }
  return all;
}
