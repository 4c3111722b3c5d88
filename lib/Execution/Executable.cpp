//===- Executable.cpp - Compile a module and run it -----------------------===//

#include "Spmd/Execution/Executable.h"
#include "MachineCode.h"
#include "Spmd/CodeGen/Lowering.h"
#include "Spmd/Passes.h"
#include "Spmd/Utils/ErrorFile.h"
#include "Spmd/Utils/Program.h"
#include "spmd/Manifest.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/BuryPointer.h"

using namespace mlir;
using namespace mlir::spmd;

Form spmd::getForm(ModuleOp module) {
  if (module.getOps<func::FuncOp>().empty() &&
      !module.getOps<LLVM::LLVMFuncOp>().empty())
    return Form::Lowered;
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(kPerDeviceAttr))
      return Form::PerDevice;
  return Form::Whole;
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

LogicalResult spmd::partitionEntry(ModuleOp module, StringRef entry) {
  FailureOr<func::FuncOp> function = findEntry(module, entry);
  if (failed(function))
    return failure();
  for (auto other : module.getOps<func::FuncOp>())
    other.setVisibility(other == *function ? SymbolTable::Visibility::Public
                                           : SymbolTable::Visibility::Private);
  return getForm(module) == Form::Whole ? partitionWithDefaults(module)
                                        : success();
}

/// Lowers `module`, and returns the symbol of its entry.
static FailureOr<std::string> lower(ModuleOp module, StringRef entry,
                                    StringRef backend) {
  if (getForm(module) != Form::Lowered &&
      (failed(partitionEntry(module, entry)) ||
       failed(runPass(
           module, createSpmdLowerPass({backend == "cuda" ? "cuda" : "cpu"})))))
    return failure();
  SmallVector<StringRef> names;
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (StringRef name = global.getName(); name.consume_front(kProgramPrefix))
      names.push_back(name);
  StringRef wanted = !entry.empty()      ? entry
                     : names.size() == 1 ? names[0]
                                         : "main";
  if (!llvm::is_contained(names, wanted))
    return emitError(module.getLoc())
           << "there is no lowered function @" << wanted
           << "; the module has: " << llvm::join(names, ", ");
  return (kProgramPrefix + wanted).str();
}

std::string spmd::getBytecode(ModuleOp module) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  // It fails only when it is asked for a version that it lacks.
  std::ignore = writeBytecodeToFile(module, os);
  return bytes;
}

std::string spmd::describeToolchain(StringRef backend) {
  llvm::Expected<Machine> host = Machine::getHost();
  return (host ? host->describe() : toString(host.takeError())) + " " +
         (backend == "cuda" ? "cuda " + describeFile(getLibdevicePath())
                            : "cpu");
}

static FailureOr<Objects> compileModule(ModuleOp given, StringRef entry,
                                        StringRef backend,
                                        const Machine &machine,
                                        const Cache &cache) {
  std::string bytecode = cache ? getBytecode(given) : "",
              toolchain = cache ? describeToolchain(backend) : "",
              target = machine.describe();
  const StringRef key[] = {"objects", bytecode, entry, toolchain, target};
  if (std::optional<Objects> known = cache.find(key))
    return std::move(*known);
  OwningOpRef<ModuleOp> module = given.clone();
  FailureOr<std::string> symbol = lower(*module, entry, backend);
  Objects objects;
  if (failed(symbol) ||
      failed(emitIfError(
          given.getLoc(),
          compileObjects(*module, *symbol, machine).moveInto(objects))))
    return failure();
  cache.store(key, objects);
  return objects;
}

LogicalResult spmd::compileLibrary(ModuleOp module, StringRef entry,
                                   StringRef backend, StringRef processor,
                                   StringRef path, const Cache &cache) {
  llvm::Expected<Machine> machine = Machine::getForLibrary(
      processor, getForm(module) == Form::Lowered
                     ? module.lookupSymbol(kPtxSymbol) != nullptr
                     : backend == "cuda");
  if (!machine)
    return emitIfError(module.getLoc(), machine.takeError());
  FailureOr<Objects> objects =
      compileModule(module, entry, backend, *machine, cache);
  if (failed(objects))
    return failure();
  return emitIfError(module.getLoc(), writeLibrary(*objects, path));
}

FailureOr<JitProgram> JitProgram::compile(ModuleOp module, StringRef entry,
                                          StringRef backend,
                                          const Cache &cache) {
  Location loc = module.getLoc();
  llvm::Expected<Machine> machine = Machine::getHost();
  if (!machine)
    return emitIfError(loc, machine.takeError());
  FailureOr<Objects> objects =
      compileModule(module, entry, backend, *machine, cache);
  JitProgram result;
  llvm::orc::ExecutorAddr address;
  if (failed(objects) ||
      failed(emitIfError(
          loc, createJit(*objects, *machine).moveInto(result.code))) ||
      failed(emitIfError(
          loc,
          result.code->lookup(spmd_runtime::kProgramSymbol).moveInto(address))))
    return failure();
  result.program = address.toPtr<const SpmdProgram *>();
  return result;
}

FailureOr<std::unique_ptr<Executable>>
Executable::compile(ModuleOp module, StringRef entry,
                    const SpmdOptions &options) {
  FailureOr<JitProgram> compiled =
      JitProgram::compile(module, entry, options.backend);
  if (failed(compiled))
    return failure();
  std::unique_ptr<Executable> result(
      new Executable(module.getLoc(), *compiled));
  if (failed(
          emitIfError(result->loc, Session::create(*compiled->program, options)
                                       .moveInto(result->session))))
    return failure();
  return result;
}

LogicalResult Executable::setArguments(ArrayRef<HostTensor> tensors) {
  return emitIfError(loc, session->setArguments(tensors));
}

LogicalResult Executable::runStep() {
  if (succeeded(emitIfError(loc, session->runStep())))
    return success();
  // A stalled rank may still be in the code.
  llvm::BuryPointer(new JitProgram(compiled));
  return failure();
}

FailureOr<std::vector<Executable::Result>> Executable::getResults() {
  std::vector<Result> results;
  if (failed(emitIfError(loc, session->getResults().moveInto(results))))
    return failure();
  return results;
}

FailureOr<StringRef> Executable::getCounters() {
  StringRef counters;
  if (failed(emitIfError(loc, session->getCounters().moveInto(counters))))
    return failure();
  return counters;
}
