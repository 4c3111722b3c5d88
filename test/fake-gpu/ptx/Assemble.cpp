//===- Assemble.cpp - Having ptxas judge a module -------------------------===//

#include "ptx/Syntax.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace llvm;
using namespace fakegpu;

Error ptx::assemble(const Module &module, StringRef text) {
  // ptxas lets one through if it is never called.
  if (!module.externalFunctions.empty())
    return createStringError("the module declares the external function '" +
                             module.externalFunctions.front() + "'");
  ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
  if (!ptxas)
    return createStringError("FAKE_GPU_ASSEMBLE needs ptxas in PATH");

  SmallString<64> folder;
  std::error_code error = sys::fs::createUniqueDirectory("fake-gpu", folder);
  scope_exit removeFolder([&, exists = !error] {
    if (exists)
      std::ignore = sys::fs::remove_directories(folder);
  });
  std::string input = (folder + "/module.ptx").str();
  std::string output = (folder + "/cubin").str(), log = (folder + "/log").str();
  if (!error)
    error = sys::writeFileWithEncoding(input, text);
  if (error)
    return createStringError("cannot write a file for ptxas: " +
                             error.message());

  for (StringRef target : {"sm_80", "sm_90"}) {
    std::string problem;
    if (sys::ExecuteAndWait(
            *ptxas, {*ptxas, "-arch", target, "-o", output, input},
            /*Env=*/std::nullopt, {"", log, log},
            /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem) == 0)
      continue;
    if (auto printed = MemoryBuffer::getFile(log))
      problem += (*printed)->getBuffer().rtrim();
    return createStringError("ptxas fails for " + target + ": " + problem);
  }
  return Error::success();
}
