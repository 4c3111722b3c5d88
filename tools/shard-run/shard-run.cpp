//===- shard-run.cpp - Compile a module and run it ------------------------===//

#include "Driver.h"
#include "Spmd/Execution/Check.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::spmd;
namespace cl = llvm::cl;

static const cl::cat category(getRunCategory());
static cl::opt<std::string> programPath(cl::Positional, cl::Required,
                                        cl::desc("<module or library>"),
                                        category);
static cl::opt<std::string>
    entry("entry", cl::value_desc("name"), category,
          cl::desc("The function to run (main, or the only public one)"));
static cl::opt<bool> check("check", category,
                           cl::desc("Compare with the unpartitioned program"));
static cl::opt<std::string> referencePath(
    "reference", cl::value_desc("file"), category,
    cl::desc("The unpartitioned program, if the module is past that stage"));
static cl::opt<std::string> compiledPath(
    "compile", cl::value_desc("file"), category,
    cl::desc("Write a shared library for the back end, and run nothing"));
static cl::opt<std::string> processor(
    "processor", cl::value_desc("x86-64[-v2|-v3|-v4]"), category,
    cl::desc("What the library may need (all that this machine has)"));

template <typename T>
static T orExit(FailureOr<T> value) {
  if (failed(value))
    exitWithFailure();
  return std::move(*value);
}

static OwningOpRef<ModuleOp> load(StringRef path, llvm::SourceMgr &sources,
                                  MLIRContext &context) {
  std::unique_ptr<llvm::MemoryBuffer> text = orFail(readProgramText(path));
  llvm::SourceMgr own;
  own.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(*text), SMLoc());
  sources.AddNewSourceBuffer(std::move(text), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(own, &context);
  if (!module || failed(importStableHlo(*module)) || failed(verify(*module)))
    exitWithFailure();
  return module;
}

static bool isLibrary(StringRef path) {
  llvm::file_magic magic;
  return llvm::sys::fs::is_regular_file(path) &&
         !llvm::identify_magic(path, magic) &&
         magic == llvm::file_magic::elf_shared_object;
}

/// Refuses flags that would otherwise do nothing, in silence.
static void checkFlags() {
  checkPath(referencePath);
  checkPath(compiledPath);
  if (!referencePath.empty() && !check)
    fail("--reference is used only by --check; add that");
  if (compiledPath.empty() && !processor.empty())
    fail("--processor is used only by --compile; add that");
  if (compiledPath.empty())
    return;
  for (const auto &[name, flag] : cl::getRegisteredOptions())
    if (flag->getNumOccurrences() &&
        !llvm::is_contained({"backend", "compile", "entry", "processor"}, name))
      fail("--compile runs nothing, so it takes no --" + name);
  if (!llvm::is_contained({"", "cpu", "mpi", "cuda"}, getBackendName()))
    fail("there is no back end '" + getBackendName() +
         "'; there are 'cpu', 'mpi' and 'cuda'");
  if (isLibrary(programPath))
    fail(programPath + " is compiled already");
}

static void run(llvm::SourceMgr &sources, MLIRContext &context) {
  setTask("compiling");
  OwningOpRef<ModuleOp> module, named;
  if (!isLibrary(programPath))
    module = load(programPath, sources, context);
  if (!compiledPath.empty()) {
    if (failed(compileLibrary(*module, entry, getBackendName(), processor,
                              compiledPath)))
      exitWithFailure();
    return;
  }
  if (!referencePath.empty())
    named = load(referencePath, sources, context);
  ModuleOp reference = named ? *named : *module;
  if (check && (!reference || getStage(reference) != Stage::Whole))
    fail("--check needs the program from before it was partitioned; name it "
         "with --reference=FILE");

  JitProgram compiled =
      module ? orExit(JitProgram::compile(*module, entry, getBackendName()))
             : JitProgram{&loadLibrary(programPath)};
  RunExtras extras;
  if (reference)
    extras.indexBound = findIndexBound(reference);
  if (check)
    extras.check = [&](ArrayRef<HostTensor> inputs,
                       ArrayRef<Session::Result> results) {
      SpmdOptions options = getRuntimeOptions();
      options.poison = true;
      if (compiled.program->kernels)
        options.backend = "cuda";
      return orExit(
          checkResults(*module, reference, entry, inputs, results, options));
    };
  runProgram(*compiled.program, extras);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  parseFlags(argc, argv, "shard-run",
             "runs a module from any stage of shard-opt on its ranks");
  checkFlags();
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHloSyntax(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  run(sources, context);
}
