//===- Library.cpp - Compile a module ahead of time -----------------------===//

#include "Linker.h"
#include "MachineCode.h"
#include "Spmd/Support/WriteFile.h"
#include "spmd/Digest.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::createStringError;
using llvm::Error;

/// The processors of level 1 to 4.
static constexpr StringLiteral kLevels[] = {"x86-64", "x86-64-v2", "x86-64-v3",
                                            "x86-64-v4"};

llvm::Expected<Machine> Machine::getForLibrary(StringRef processor,
                                               bool isForGpus) {
  llvm::Expected<Machine> machine = getHost();
  if (!machine)
    return machine;
  llvm::orc::JITTargetMachineBuilder &host = machine->target;
  auto has = [&](StringRef feature) {
    return llvm::is_contained(host.getFeatures().getFeatures(), feature);
  };
  int64_t level = llvm::find(kLevels, processor) - kLevels + 1;
  // For a GPU, the host only queues work.
  if (processor.empty())
    level = isForGpus ? 1 : has("+avx512vl") ? 4 : has("+avx2") ? 3 : 1;
  bool isX86 = host.getTargetTriple().isX86_64();
  if (level > std::ssize(kLevels) || (!isX86 && !processor.empty()))
    return createStringError("there is no processor '" + processor +
                             "'; on x86, there are " +
                             llvm::join(ArrayRef(kLevels), ", "));
  host.setCPU(isX86 ? kLevels[level - 1].str() : "generic").setFeatures("");
  if (isX86)
    host.setCodeModel(llvm::CodeModel::Medium);
  machine->level = level;
  return machine;
}

Error spmd::writeLibrary(const Objects &objects, StringRef path) {
  SmallString<128> folder;
  if (std::error_code status =
          llvm::sys::fs::createUniqueDirectory("spmd", folder))
    return createStringError("cannot make a temporary folder: " +
                             status.message());
  llvm::scope_exit removeFolder(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::vector<std::string> inputs;
  for (const std::string &object : objects) {
    inputs.push_back((folder + "/" + Twine(inputs.size()) + ".o").str());
    if (Error error = writeScratchFile(inputs.back(), object))
      return error;
  }
  std::string library = (folder + "/step.so").str();
  // The built-in linker forks, and its child must find LLVM's locks free.
  if (std::lock_guard lock(getWarmUpMutex());
      Error error = linkLibrary(inputs, library))
    return error;
  auto bytes = llvm::MemoryBuffer::getFile(library);
  if (!bytes)
    return llvm::errorCodeToError(bytes.getError());
  return writeFile(path, [&](raw_ostream &os) {
    StringRef contents = (*bytes)->getBuffer();
    spmd_runtime::DigestTrailer trailer{spmd_runtime::computeDigest(contents)};
    os << contents;
    os.write(reinterpret_cast<const char *>(&trailer), sizeof(trailer));
    return Error::success();
  });
}
