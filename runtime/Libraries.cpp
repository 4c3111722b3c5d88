//===- Libraries.cpp - Load libraries at run time -------------------------===//

#include "Libraries.h"
#include "Health.h"

#include <dlfcn.h>
#include <sstream>

using namespace spmd_runtime;
namespace fs = std::filesystem;

Library::Library(const std::string &path, int flags)
    : path(path), handle(dlopen(path.c_str(), RTLD_NOW | flags)) {}

static std::string describeFailure(const std::string &what) {
  return "cannot load " + what + " (" + dlerror() + ")";
}

Library::Library(const std::string &path, const std::string &what,
                 const std::string &advice)
    : Library(path, RTLD_LOCAL) {
  if (!handle)
    throw Failure(describeFailure(what) + "; " + advice);
}

Library Library::fromPackage(const std::string &path, const std::string &what,
                             const char *package, bool isGlobal) {
  Library library(path, isGlobal ? RTLD_GLOBAL : RTLD_LOCAL);
  if (!library.handle)
    throw MissingPackages(describeFailure(what), package);
  return library;
}

void *Library::find(const char *symbol) const { return dlsym(handle, symbol); }

void *Library::require(const char *symbol) const {
  if (void *address = find(symbol))
    return address;
  throw Failure(path + " has no " + symbol + ", so it may be too old");
}

std::string spmd_runtime::findLibrary(const std::string &name,
                                      const char *searchPath) {
  // This reaches nvidia/nccl/lib from Python's site-packages.
  constexpr int kMaxDepth = 3;
  std::istringstream folders(searchPath ? searchPath : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code code;
    if (fs::exists(fs::path(folder) / name, code))
      return fs::absolute(fs::path(folder) / name);
    for (fs::recursive_directory_iterator
             next(folder, fs::directory_options::skip_permission_denied, code),
         end;
         !code && next != end; next.increment(code)) {
      // A toolkit's stubs are only for linking.
      if (next.depth() >= kMaxDepth || next->path().filename() == "stubs")
        next.disable_recursion_pending();
      if (next->path().filename() == name)
        return fs::absolute(next->path());
    }
  }
  return name;
}

fs::path spmd_runtime::getRuntimeFolder() {
  Dl_info info;
  dladdr(reinterpret_cast<void *>(&getRuntimeFolder), &info);
  return fs::absolute(info.dli_fname).parent_path();
}
