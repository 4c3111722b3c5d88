//===- WriteFile.cpp - Write a file whole, or not at all ------------------===//

#include "Spmd/Support/WriteFile.h"

#include "Spmd/Support/Errors.h"
#include "Spmd/Support/OutputFiles.h"

using namespace llvm;

Error mlir::spmd::writeFile(StringRef path,
                            function_ref<Error(raw_ostream &)> write) {
  // The shell may have opened the standard output to append to a file.
  if (path == "-" || path == "/dev/stdout")
    return write(outs());

  OutputFiles files;
  std::optional<Error> content;
  Error error = files.add(path, [&](raw_ostream &os) { content = write(os); });
  if (content && *content) {
    consumeError(std::move(error));
    return std::move(*content);
  }
  if (!error)
    error = files.commit();
  if (!error)
    return Error::success();
  return addContext("cannot write '" + path + "'", std::move(error));
}
