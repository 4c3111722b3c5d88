//===- Zip.h - The archives of .npz files, through libzip -------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_ZIP_H
#define SPMD_LIB_TENSORS_ZIP_H

#include "SharedBytes.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::spmd {

bool isZip(llvm::StringRef contents);

struct ZipArchive;

/// One file of an archive, which it keeps open.
struct ZipMember {
  std::shared_ptr<ZipArchive> archive;
  uint64_t index = 0;
  llvm::StringRef name;
  uint64_t size = 0;

  /// The first `length` bytes, or all `size` if that is fewer. Inflates no more
  /// than it returns, and maps a member that is not compressed.
  llvm::Expected<SharedBytes> readPrefix(uint64_t length) const;
};

llvm::Expected<std::vector<ZipMember>>
readZipDirectory(const SharedBytes &file);

/// A member to write, which holds `header` and then `data`.
struct NewZipMember {
  std::string name, header;
  llvm::StringRef data;
};

/// Writes an uncompressed archive. If `os` is not a regular file, the archive
/// is first put together in memory.
llvm::Error writeZip(llvm::raw_fd_ostream &os,
                     llvm::ArrayRef<NewZipMember> members);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_ZIP_H
