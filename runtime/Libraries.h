//===- Libraries.h - Load libraries at run time -----------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_LIBRARIES_H
#define SPMD_RUNTIME_LIBRARIES_H

#include <filesystem>
#include <string>

namespace spmd_runtime {

/// A shared library, which is never closed.
class Library {
public:
  /// If it fails, the message names `what` and gives `advice`.
  Library(const std::string &path, const std::string &what,
          const std::string &advice);

  /// For one that the Debian package `package` holds or lets load.
  static Library fromPackage(const std::string &path, const std::string &what,
                             const char *package, bool isGlobal = false);

  /// Null if there is no such symbol.
  void *find(const char *symbol) const;
  template <typename T>
  T *get(const char *symbol) const {
    return reinterpret_cast<T *>(require(symbol));
  }

private:
  Library(const std::string &path, int flags);
  void *require(const char *symbol) const;

  std::string path;
  void *handle;
};

/// The first file called `name` in or under the folders of `searchPath`, or
/// else just `name`, for the dynamic linker to find.
std::string findLibrary(const std::string &name, const char *searchPath);

/// Where the runtime itself was loaded from.
std::filesystem::path getRuntimeFolder();

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_LIBRARIES_H
