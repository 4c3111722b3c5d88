//===- shard-launch.cpp - Run a compiled library --------------------------===//

#include "Driver.h"

#include "llvm/Support/InitLLVM.h"

using namespace mlir::spmd;
namespace cl = llvm::cl;

static cl::opt<std::string> libraryPath(cl::Positional, cl::Required,
                                        cl::desc("<library>"),
                                        cl::cat(getRunCategory()));
static cl::opt<bool> check("check", cl::ReallyHidden);

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  parseFlags(argc, argv, "shard-launch",
             "runs a library that shard-run --compile wrote");
  if (check)
    fail("--check needs the compiler; use shard-run, or --expect with the "
         "results of a run that passed it");
  runProgram(loadLibrary(libraryPath), {});
}
