//===- Zip.h - The part of the zip format that .npz uses --------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_ZIP_H
#define SPMD_LIB_TENSORS_ZIP_H

#include "SharedBytes.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::spmd {

bool isZip(llvm::StringRef contents);

/// What an archive's directory says of one file.
struct ZipMember {
  SharedBytes archive;
  llvm::StringRef name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t checksum = 0;
  uint64_t compressedSize = 0;
  uint64_t size = 0;
  uint64_t headerOffset = 0;

  /// The first `length` bytes, or all `size` if that is fewer. Inflates no more
  /// than it returns, and copies nothing from a member that is not compressed.
  llvm::Expected<SharedBytes> readPrefix(uint64_t length) const;
};

llvm::Expected<std::vector<ZipMember>>
readZipDirectory(const SharedBytes &archive);

/// Writes uncompressed members without seeking. It always uses zip64, so that
/// large archives take the same path as the small ones in tests.
class ZipWriter {
public:
  explicit ZipWriter(llvm::raw_ostream &os) : os(os), start(os.tell()) {}

  /// Adds a member that holds `pieces` end to end.
  void add(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> pieces);
  void finish();

private:
  uint64_t getOffset() const { return os.tell() - start; }

  llvm::raw_ostream &os;
  uint64_t start;
  std::string directory;
  uint64_t numMembers = 0;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_ZIP_H
