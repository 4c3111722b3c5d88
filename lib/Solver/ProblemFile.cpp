//===- ProblemFile.cpp - Problems as JSON ---------------------------------===//
//
// Files hold tens of millions of integers, so they are read straight into
// vectors, without the tree of values that llvm::json would build.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Solver/ProblemFile.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

namespace {
using List = std::vector<int64_t>;

/// Reads JSON from left to right. The first error sticks and ends all loops.
class Reader {
public:
  explicit Reader(StringRef text) : text(text), rest(text) {}

  /// Calls `readValue` with each key. All of `required` must appear.
  void readObject(ArrayRef<StringRef> required,
                  function_ref<void(StringRef)> readValue) {
    SmallVector<StringRef> seen;
    readSequence('{', '}', [&] {
      StringRef key = readString();
      if (is_contained(seen, key))
        fail("key \"" + key + "\" appears twice");
      seen.push_back(key);
      expect(':');
      readValue(key);
    });
    for (StringRef key : required)
      if (!is_contained(seen, key))
        fail("key \"" + key + "\" is missing");
  }

  void readArray(function_ref<void()> readElement) {
    readSequence('[', ']', readElement);
  }

  StringRef readString() {
    expect('"');
    size_t size = 0;
    while (size < rest.size() && rest[size] != '"')
      size += rest[size] == '\\' ? 2 : 1;
    StringRef string = rest.take_front(size);
    rest = rest.substr(size);
    expect('"');
    return string;
  }

  int64_t readInteger() {
    skipSpace();
    int64_t value = 0;
    auto [end, status] = std::from_chars(rest.begin(), rest.end(), value);
    if (status != std::errc() || (end != rest.end() && *end == '.'))
      fail("expected an integer of at most 64 bits");
    else
      rest = rest.drop_front(end - rest.begin());
    return value;
  }

  List readList() {
    List list;
    readArray([&] { list.push_back(readInteger()); });
    return list;
  }

  std::pair<int64_t, int64_t> readPair() {
    List list = readList();
    if (list.size() == 2)
      return {list[0], list[1]};
    fail("expected 2 integers, but found " + Twine(list.size()));
    return {};
  }

  void rejectKey(StringRef key) { fail("unknown key \"" + key + "\""); }

  void fail(const Twine &message) {
    if (!error.empty())
      return;
    StringRef before = text.drop_back(rest.size());
    size_t column = before.size() - (before.rfind('\n') + 1);
    error = formatv("line {0}, column {1}: {2}", before.count('\n') + 1,
                    column + 1, message.str());
  }

  Error finish() {
    skipSpace();
    if (!rest.empty())
      fail("expected the end of the file");
    return error.empty() ? Error::success() : createStringError(error);
  }

private:
  void readSequence(char open, char close, function_ref<void()> readElement) {
    expect(open);
    if (consume(close))
      return;
    do
      readElement();
    while (error.empty() && consume(','));
    expect(close);
  }

  void skipSpace() {
    while (!rest.empty() && is_contained({' ', '\n', '\r', '\t'}, rest[0]))
      rest = rest.drop_front();
  }

  bool consume(char token) {
    skipSpace();
    if (!rest.starts_with(token))
      return false;
    rest = rest.drop_front();
    return true;
  }

  void expect(char token) {
    if (!consume(token))
      fail("expected '" + Twine(token) + "'");
  }

  StringRef text, rest;
  std::string error;
};
} // namespace

static void readNodes(Reader &reader, Problem &problem) {
  std::vector<std::pair<int64_t, int64_t>> intervals;
  std::vector<List> costs, usages;
  reader.readObject({"intervals", "costs", "usages"}, [&](StringRef key) {
    if (key == "intervals")
      reader.readArray([&] { intervals.push_back(reader.readPair()); });
    else if (key == "costs")
      reader.readArray([&] { costs.push_back(reader.readList()); });
    else if (key == "usages")
      reader.readArray([&] { usages.push_back(reader.readList()); });
    else
      reader.rejectKey(key);
  });
  if (!all_equal({intervals.size(), costs.size(), usages.size()}))
    return reader.fail(formatv("nodes have {0} intervals, {1} lists of costs "
                               "and {2} of usages; these must be equally many",
                               intervals.size(), costs.size(), usages.size()));
  for (auto [interval, cost, usage] : zip_equal(intervals, costs, usages))
    problem.nodes.push_back(
        {std::move(cost), std::move(usage), interval.first, interval.second});
}

static void readEdges(Reader &reader, Problem &problem) {
  std::vector<std::pair<unsigned, unsigned>> ends;
  auto readEnds = [&] {
    auto [from, to] = reader.readPair();
    if (!isUInt<32>(from) || !isUInt<32>(to))
      reader.fail(formatv("[{0}, {1}] is not a pair of nodes", from, to));
    ends.emplace_back(from, to);
  };
  std::vector<unsigned> matrices;
  DenseMap<ArrayRef<Cost>, unsigned> known;
  auto readMatrix = [&] {
    List entries = reader.readList();
    auto [it, isNew] = known.try_emplace(entries, known.size());
    // Moving a vector leaves its elements, and so the key, in place.
    if (isNew)
      problem.matrices.push_back(std::move(entries));
    matrices.push_back(it->second);
  };
  reader.readObject({"nodes", "costs"}, [&](StringRef key) {
    if (key == "nodes")
      reader.readArray(readEnds);
    else if (key == "costs")
      reader.readArray(readMatrix);
    else
      reader.rejectKey(key);
  });
  if (ends.size() != matrices.size())
    return reader.fail(formatv("edges have {0} pairs of nodes and {1} lists "
                               "of costs; these must be equally many",
                               ends.size(), matrices.size()));
  for (auto [pair, matrix] : zip_equal(ends, matrices))
    problem.edges.push_back({pair.first, pair.second, matrix});
}

Expected<Problem> solver::parseProblem(StringRef text) {
  Reader reader(text);
  Problem problem;
  auto readField = [&](StringRef key) {
    if (key == "nodes")
      readNodes(reader, problem);
    else if (key == "edges")
      readEdges(reader, problem);
    else if (key == "usage_limit")
      problem.usageLimit = reader.readInteger();
    else if (key == "name")
      reader.readString();
    else
      reader.rejectKey(key);
  };
  reader.readObject({"problem"}, [&](StringRef key) {
    if (key == "problem")
      reader.readObject({"nodes", "edges"}, readField);
    else
      reader.rejectKey(key);
  });
  if (Error error = reader.finish())
    return error;
  if (Error error = verify(problem))
    return error;
  return problem;
}
