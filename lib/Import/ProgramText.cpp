//===- ProgramText.cpp - Read a program's file ----------------------------===//

#include "Spmd/Dialect/Spmd.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Support/Errors.h"
#include "Spmd/Support/Text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::MemoryBuffer;

static constexpr int64_t kMaxResults = 1'000'000;

/// MLIR's parser recurses once for each open bracket, and makes room for N
/// results on seeing `%x#N`, both without a limit.
static llvm::Error checkLimits(StringRef name, StringRef text) {
  auto refuse = [&](size_t position, StringRef what, int64_t limit) {
    return llvm::createStringError(
        llvm::formatv("{0}:{1}: {2} past the limit of {3}", name,
                      text.take_front(position).count('\n') + 1, what, limit));
  };
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    switch (text[i]) {
    case '"':
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
      break;
    case '/':
      if (text.substr(i).starts_with("//"))
        i = std::min(text.find_first_of("\r\n", i), text.size());
      break;
    case '-':
      i += text.substr(i).starts_with("->");
      break;
    case ')':
    case ']':
    case '}':
    case '>':
      depth = std::max<int64_t>(depth - 1, 0);
      break;
    case '(':
    case '[':
    case '{':
    case '<':
      if (++depth > kMaxNesting)
        return refuse(i, "brackets nest", kMaxNesting);
      break;
    case '#': {
      StringRef digits = text.substr(i + 1).take_while(llvm::isDigit);
      if (uint64_t number = 0;
          !digits.getAsInteger(10, number) && number > kMaxResults)
        return refuse(i, "a result's number is", kMaxResults);
      break;
    }
    default:
      break;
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

  std::string storage;
  if (llvm::Error error = readText(text, storage).moveInto(text))
    return addContext(name, std::move(error));
  if (text.data() != file->getBufferStart())
    file = MemoryBuffer::getMemBufferCopy(text, name);
  if (file->getBuffer().trim().empty())
    return llvm::createStringError(name + ": the file is empty");
  if (llvm::Error error = checkLimits(name, file->getBuffer()))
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
