//===- CountColumns.cpp - Find the columns of a table of counts -----------===//

#include "CountColumns.h"
#include "Messages.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace mlir::spmd {

using Columns = SmallVector<size_t, 1>;

static constexpr StringRef kIndexWords[] = {"id",  "index",  "idx",
                                            "row", "column", "col"};
/// A title that is just one of these can only mean the counts.
static constexpr StringRef kCountWords[] = {"count",      "frequency", "freq",
                                            "nnz",        "nonzero",   "lookup",
                                            "occurrence", "cnt"};
/// These may as well mean something else.
static constexpr StringRef kVagueWords[] = {"hit", "n", "total", "use",
                                            "weight"};

static bool isAnyOf(StringRef word, ArrayRef<StringRef> words) {
  word.consume_back_insensitive("s");
  return any_of(
      words, [&](StringRef known) { return word.equals_insensitive(known); });
}

static bool hasAnyOf(StringRef title, ArrayRef<StringRef> words) {
  SmallVector<StringRef> parts;
  SplitString(title, parts, " _-.#()");
  return any_of(parts, [&](StringRef part) { return isAnyOf(part, words); });
}

static bool mayBeCountTitle(StringRef title) {
  return hasAnyOf(title, kCountWords) || hasAnyOf(title, kVagueWords);
}

bool isIndexTitle(StringRef title) {
  return hasAnyOf(title, kIndexWords) && !mayBeCountTitle(title);
}

static std::optional<size_t> findNamed(ArrayRef<StringRef> titles,
                                       StringRef name) {
  for (auto [column, title] : enumerate(titles))
    if (!name.empty() && title.equals_insensitive(name))
      return column;
  if (size_t number;
      !name.getAsInteger(10, number) && number - 1 < titles.size())
    return number - 1;
  return std::nullopt;
}

Expected<std::optional<ColumnChoice>> chooseColumns(ArrayRef<StringRef> titles,
                                                    ArrayRef<bool> isNumeric,
                                                    CountColumns named) {
  std::optional<size_t> count = findNamed(titles, named.count),
                        index = findNamed(titles, named.index);
  if ((!count && !named.count.empty()) || (!index && !named.index.empty()))
    return std::nullopt;
  auto select = [&](function_ref<bool(size_t)> keep) {
    return filter_to_vector<1>(seq(titles.size()), keep);
  };

  Columns indices = select([&](size_t i) {
    return index ? i == index
                 : i != count && isNumeric[i] && isIndexTitle(titles[i]);
  });
  // A column that is titled as counts stays one even if its first is mistyped.
  Columns counts = select([&](size_t i) {
    return count
               ? i == count
               : !is_contained(indices, i) &&
                     (mayBeCountTitle(titles[i]) ||
                      (isNumeric[i] && !indices.empty() && !titles[i].empty()));
  });
  Columns likely = select([&](size_t i) {
    return is_contained(counts, i) && hasAnyOf(titles[i], kCountWords);
  });
  if (likely.size() == 1 && isAnyOf(titles[likely[0]], kCountWords))
    counts = likely;
  if (counts.size() > 1)
    return makeError(
        "the counts could be in the column {0}; name one with column=",
        join(map_range(counts, [&](size_t i) { return quote(titles[i]); }),
             " or "));
  if (counts.empty())
    return std::nullopt;
  if (indices.empty())
    indices = select([&](size_t i) { return i != counts[0] && isNumeric[i]; });
  if (indices.empty() && !count)
    return std::nullopt;
  return ColumnChoice{counts[0], indices};
}

} // namespace mlir::spmd
