//===- Library.cpp - Compile a module ahead of time -----------------------===//

#include "Linker.h"
#include "MachineCode.h"
#include "Spmd/CodeGen/Lowering.h"
#include "Spmd/Support/WriteFile.h"

#include "spmd/Digest.h"
#include "spmd/Manifest.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/FileUtilities.h"

using namespace mlir;
using llvm::createStringError;
using llvm::Error;

/// The processors of level 1 to 4.
static constexpr StringLiteral kLevels[] = {"x86-64", "x86-64-v2", "x86-64-v3",
                                            "x86-64-v4"};

/// Makes `host` one that other machines can stand in for, and returns its
/// level.
static llvm::Expected<int64_t>
chooseLevel(llvm::orc::JITTargetMachineBuilder &host, StringRef processor,
            bool isForGpus) {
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
  host.setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Medium);
  if (!isX86)
    host.setCodeModel(llvm::CodeModel::Small);
  return level;
}

static Error emitObject(llvm::Module &code, llvm::TargetMachine &machine,
                        StringRef path) {
  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr,
                                  llvm::CodeGenFileType::ObjectFile))
    return createStringError("LLVM cannot write object files for this machine");
  passes.run(code);
  return spmd::writeFile(path, [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  });
}

Error spmd::writeLibrary(ModuleOp module, StringRef symbol, StringRef processor,
                         StringRef path) {
  auto host = describeHost();
  if (!host)
    return host.takeError();
  auto level = chooseLevel(*host, processor, module.lookupSymbol(kPtxSymbol));
  if (!level)
    return level.takeError();
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  llvm::LLVMContext context;
  auto code = translate(module, context, **machine);
  if (!code)
    return code.takeError();
  (*code)->getNamedGlobal(symbol)->setName(spmd_runtime::kProgramSymbol);
  auto *word = llvm::Type::getInt64Ty(context);
  new llvm::GlobalVariable(
      **code, word, /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage,
      llvm::ConstantInt::get(word, *level), spmd_runtime::kProcessorSymbol);

  SmallString<128> object, library;
  std::error_code status =
      llvm::sys::fs::createTemporaryFile("spmd", "o", object);
  llvm::FileRemover removeObject(object);
  if (status ||
      (status = llvm::sys::fs::createTemporaryFile("spmd", "so", library)))
    return createStringError("cannot make a temporary file: " +
                             status.message());
  llvm::FileRemover removeLibrary(library);
  if (Error error = emitObject(**code, **machine, object))
    return error;
  if (Error error = linkLibrary(object, library))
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
