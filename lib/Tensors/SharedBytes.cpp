//===- SharedBytes.cpp - Bytes that keep their owner alive ----------------===//

#include "SharedBytes.h"

#include "Messages.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace mlir::spmd {

SharedBytes SharedBytes::slice(uint64_t offset, uint64_t length) const {
  StringRef part = str().substr(offset, length);
  return {{start, const_cast<char *>(part.data())}, part.size()};
}

Expected<SharedBytes> mapFile(StringRef path) {
  sys::fs::file_status status;
  if (std::error_code code = sys::fs::status(path, status))
    return errorCodeToError(code);
  // Opening a pipe can block, and a device may never end.
  if (!sys::fs::is_regular_file(status))
    return makeError("not a regular file");

  auto buffer = MemoryBuffer::getFile(path, /*IsText=*/false,
                                      /*RequiresNullTerminator=*/false);
  if (!buffer)
    return errorCodeToError(buffer.getError());
  std::shared_ptr<MemoryBuffer> owner = std::move(*buffer);
  return SharedBytes{{owner, const_cast<char *>(owner->getBufferStart())},
                     owner->getBufferSize()};
}

} // namespace mlir::spmd
