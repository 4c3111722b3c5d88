//===- OutputFiles.h - Replace several files, or none -----------*- C++ -*-===//

#ifndef SPMD_SUPPORT_OUTPUTFILES_H
#define SPMD_SUPPORT_OUTPUTFILES_H

#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::spmd {

/// Files are written beside their destinations and renamed by `commit`. Unless
/// that succeeds, destinations stay as they were and nothing else is left.
///
/// TempFile does not serve: it holds a descriptor for each file, of which there
/// may be thousands, and it copies over the destination if renaming fails.
class OutputFiles {
public:
  using Writer = llvm::function_ref<void(llvm::raw_fd_ostream &)>;

  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// A device or a pipe cannot be replaced, and is written at once.
  llvm::Error add(llvm::StringRef path, Writer writer);
  /// Where the last file that was added waits, or "" if there is none.
  std::string getLastTemporary() const {
    return staged.empty() ? "" : staged.back().temporary;
  }
  llvm::Error commit();

private:
  struct StagedFile {
    std::string temporary, destination;
    /// Where the earlier file waits until the whole commit has succeeded.
    std::string backup;
    bool isInstalled = false;

    std::error_code install(bool keepsBackup);
    void rollBack() const;
  };
  std::vector<StagedFile> staged;
};

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_OUTPUTFILES_H
