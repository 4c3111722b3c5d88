//===- Counts.cpp - Files of how often each row is used -------------------===//

#include "Spmd/Tensors/Counts.h"
#include "CountList.h"
#include "Messages.h"
#include "Npy.h"
#include "Spmd/Support/Text.h"
#include "Spmd/Support/WriteFile.h"
#include "Zip.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace llvm;

namespace mlir::spmd {

Error CountList::add(std::optional<double> row, double count) {
  int64_t numRows = std::ssize(counts);
  if (!std::isfinite(count))
    return makeError("the count {0} is not a number", count);
  if (count < 0)
    return makeError("the count {0} is negative", format("%g", count));
  if (!row && numGiven == numRows)
    return makeError("this is count {0}, but the dimension has {1} rows",
                     numGiven + 1, numRows);
  if (row && !(*row >= 0 && *row < double(numRows) && *row == std::floor(*row)))
    return makeError(
        "there is no row {0}; the dimension has {1}, counted from 0",
        format("%.15g", *row), numRows);
  int64_t index = row ? int64_t(*row) : numGiven;
  if (isGiven[index])
    return makeError("row {0} has a count already; expected an index and then "
                     "its count, or a header that names them",
                     index);
  isGiven[index] = true;
  counts[index] = count;
  lastRow = std::max(lastRow, index);
  hasRows |= row.has_value();
  ++numGiven;
  return Error::success();
}

Expected<std::vector<double>> CountList::finish(NoteFn note) && {
  int64_t numRows = std::ssize(counts);
  // A list of only the rows that were seen has gaps. One with none is cut
  // short.
  if (numGiven < numRows && numGiven == lastRow + 1)
    return makeError(
        "the counts end after {0} rows, but the dimension has {1}{2}", numGiven,
        numRows,
        hasRows ? "; if the rest are unused, list the last with 0" : "");
  if (none_of(counts, [](double count) { return count > 0; }))
    return makeError("all the counts are zero");
  if (numGiven < numRows)
    note(formatv("{0} of {1} rows are not listed, and count as zero",
                 numRows - numGiven, numRows));
  return std::move(counts);
}

static Expected<std::vector<double>> readArray(const SharedBytes &file,
                                               int64_t numRows, NoteFn note) {
  Expected<StoredTensor> stored = readNpy(file);
  if (!stored)
    return stored.takeError();
  const TensorSpec &spec = stored->spec;
  int64_t size = spec.getNumElements();
  bool isList = size == numRows && is_contained(spec.shape, numRows);
  if (stored->isUntyped ||
      (!isList && (spec.shape.size() != 2 || spec.shape[1] != 2)))
    return makeError("it is {0}; expected {1} counts, or pairs of an index and "
                     "a count",
                     spec.str(), numRows);
  Expected<SharedBytes> bytes = stored->fetch();
  if (!bytes)
    return bytes.takeError();
  HostTensor array(spec);
  stored->copy(bytes->start.get(), 0, size, array.data());

  CountList list(numRows);
  for (int64_t i : seq(isList ? size : size / 2))
    if (Error error = isList ? list.add(std::nullopt, array.getAsDouble(i))
                             : list.add(array.getAsDouble(2 * i),
                                        array.getAsDouble(2 * i + 1)))
      return addContext("at index " + Twine(i), std::move(error));
  return std::move(list).finish(note);
}

Expected<std::vector<double>> readCounts(StringRef path, int64_t numRows,
                                         NoteFn note, CountColumns columns) {
  Expected<SharedBytes> file = mapFile(path);
  if (!file)
    return addContext("cannot read counts from '" + path + "'",
                      file.takeError());
  auto noteOfFile = [&](const Twine &text) { note(path + ": " + text); };
  StringRef text = file->str();
  if (isNpy(text)) {
    if (!columns.count.empty() || !columns.index.empty())
      return makeError("{0}: a .npy file has no columns to name", path);
    Expected<std::vector<double>> counts =
        readArray(*file, numRows, noteOfFile);
    return counts ? std::move(counts) : addContext(path, counts.takeError());
  }
  std::string storage;
  if (Error error = readText(text, storage).moveInto(text))
    return addContext(path, std::move(error));
  if (isZip(text) || text.take_front(4096).contains('\0'))
    return makeError(
        "{0}: not .npy, CSV or text; save the counts as one of those", path);
  return parseCounts(path, text, numRows, noteOfFile, columns);
}

Error writeCounts(StringRef path, ArrayRef<int64_t> counts) {
  return writeFile(path, [&](raw_ostream &os) {
    if (path.ends_with_insensitive(".npy"))
      os << makeNpyHeader({DType::I64, {std::ssize(counts)}})
         << StringRef(reinterpret_cast<const char *>(counts.data()),
                      counts.size() * sizeof(int64_t));
    else
      for (int64_t count : counts)
        os << count << "\n";
    return Error::success();
  });
}

} // namespace mlir::spmd
