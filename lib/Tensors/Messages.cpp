//===- Messages.cpp - Pieces of error messages ----------------------------===//

#include "Messages.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace mlir::spmd {

std::string quote(StringRef text) {
  constexpr size_t maxLength = 100;
  std::string quoted;
  raw_string_ostream os(quoted);
  os << "'";
  printEscapedString(text.take_front(maxLength), os);
  os << (text.size() > maxLength ? "...'" : "'");
  return quoted;
}

std::string quoteList(std::vector<std::string> names) {
  constexpr size_t maxListed = 8;
  sort(names,
       [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  std::string list =
      join(map_range(ArrayRef(names).take_front(maxListed), quote), ", ");
  if (names.size() > maxListed)
    list += formatv(" and {0} more", names.size() - maxListed);
  return list;
}

} // namespace mlir::spmd
