//===- ProgramText.cpp - Read a program's file ----------------------------===//

#include "Spmd/Dialect/Spmd.h"
#include "Spmd/Import/Import.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::MemoryBuffer;

/// MLIR's parser recurses once for each open bracket, without a limit.
static llvm::Error checkNesting(StringRef name, StringRef text) {
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (text.substr(i).starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (text.substr(i).starts_with("->")) {
      ++i;
    } else if (StringRef(")]}>").contains(c)) {
      depth = std::max<int64_t>(depth - 1, 0);
    } else if (StringRef("([{<").contains(c) && ++depth > kMaxNesting) {
      return llvm::createStringError(
          llvm::formatv("{0}:{1}: brackets nest past the limit of {2}", name,
                        text.take_front(i).count('\n') + 1, kMaxNesting));
    }
  }
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<MemoryBuffer>>
spmd::cleanProgramText(std::unique_ptr<MemoryBuffer> file) {
  std::string name = file->getBufferIdentifier().str();
  StringRef text = file->getBuffer();
  if (isBytecode(*file)) {
    if (!text.take_front(64).contains("StableHLO"))
      return file;
    return llvm::createStringError(
        name + ": portable StableHLO bytecode is not supported; save the text "
               "of 'lowered.as_text()' or 'exported.mlir_module()' instead");
  }
  // The magic number of bytecode, inside a FlatBuffer.
  if (text.take_front(8).contains('\0') && text.contains("ML\xEFR"))
    return llvm::createStringError(
        name + ": a serialized jax.export is not supported; save the text of "
               "'jax.export.deserialize(data).mlir_module()' instead");
  if (text.starts_with("HloModule"))
    return llvm::createStringError(
        name + ": this is XLA's HLO; save the StableHLO of "
               "'jax.jit(f).lower(...).as_text()', before 'compile()'");

  std::string converted;
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()})) {
    if (text.size() % 2 != 0 ||
        !llvm::convertUTF16ToUTF8String({text.data(), text.size()}, converted))
      return llvm::createStringError(name + ": the UTF-16 text is damaged");
    file = MemoryBuffer::getMemBufferCopy(converted, name);
  } else if (text.consume_front("\xEF\xBB\xBF")) {
    file = MemoryBuffer::getMemBufferCopy(text, name);
  }
  if (file->getBuffer().trim().empty())
    return llvm::createStringError(name + ": the file is empty");
  if (llvm::Error error = checkNesting(name, file->getBuffer()))
    return error;
  return file;
}

llvm::Expected<std::unique_ptr<MemoryBuffer>>
spmd::readProgramText(StringRef path) {
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return llvm::createStringError("cannot read " + path + ": " +
                                   file.getError().message());
  return cleanProgramText(std::move(*file));
}
