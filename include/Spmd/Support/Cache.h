//===- Cache.h - What earlier runs have compiled ----------------*- C++ -*-===//
//
// An entry is one file, which is named by a hash of its key and of the program
// that made it. It is renamed into place whole, so processes need no lock, and
// it ends with a checksum. One that is missing or damaged is simply made again.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SUPPORT_CACHE_H
#define SPMD_SUPPORT_CACHE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::spmd {

class Cache {
public:
  using Contents = std::vector<std::string>;

  /// One that keeps nothing.
  Cache() = default;
  explicit Cache(std::string folder) : folder(std::move(folder)) {}
  /// In the folder that SPMD_CACHE names, unless that is "off". By default it
  /// is `shard-opt` in the user's cache folder.
  static Cache fromEnvironment();

  explicit operator bool() const { return !folder.empty(); }

  /// `key` must have all that the contents depend on, but for this program.
  std::optional<Contents> find(llvm::ArrayRef<llvm::StringRef> key) const;
  /// Does nothing if the folder cannot be written.
  void store(llvm::ArrayRef<llvm::StringRef> key,
             const Contents &contents) const;

private:
  std::string getPath(llvm::ArrayRef<llvm::StringRef> key) const;

  std::string folder;
};

/// The path, size and time of a file, which stand for its contents in a key.
std::string describeFile(llvm::StringRef path);

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_CACHE_H
