//===- TensorCatalog.cpp - The named tensors of a file --------------------===//

#include "TensorCatalog.h"

#include "Messages.h"

using namespace llvm;

namespace mlir::spmd {

void TensorCatalog::add(StringRef name, Reader reader, StringRef part) {
  if (contains(name))
    reader = [name = quote(name)] {
      return makeError("more than one tensor is named {0}", name);
    };
  entries[name] = {std::move(reader), part.str()};
}

StringRef TensorCatalog::getPart(StringRef name) const {
  auto entry = entries.find(name);
  return entry == entries.end() ? StringRef() : entry->second.part;
}

Expected<StoredTensor> TensorCatalog::read(StringRef name) const {
  if (auto entry = entries.find(name); entry != entries.end())
    return entry->second.reader();
  if (entries.empty())
    return makeError("it holds no tensors");
  std::string found = quoteList({entries.keys().begin(), entries.keys().end()});
  if (contains("result0") && !contains("arg0"))
    return makeError(
        "it holds results ({0}), not arguments, which are named arg0, arg1...",
        found);
  return makeError("no tensor is named {0}; found {1}", quote(name), found);
}

} // namespace mlir::spmd
