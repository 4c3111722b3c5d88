//===- CountsText.cpp - Counts as people save them ------------------------===//
//
// The first line of data settles the separator and the columns. What is above
// it is a title or a header:
//
//   5        0,5        token;id;count        [5, 0, 12]
//   0        2,12       "the";2;1.200
//
//===----------------------------------------------------------------------===//

#include "CountList.h"
#include "Messages.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>
#include <cmath>

using namespace llvm;

namespace mlir::spmd {

using Fields = SmallVector<StringRef, 4>;

static constexpr size_t kMostTitleLines = 20;
static constexpr StringRef kIndexTitles[] = {"id",  "index",  "idx",
                                             "row", "column", "col"};

static bool isBlank(char c) { return c == ' ' || c == '\t'; }

/// A space stands for any run of blanks.
static char findSeparator(StringRef line) {
  std::string bare;
  bool isQuoted = false;
  for (char c : line.trim(' '))
    if (!(isQuoted ^= c == '"'))
      bare += c;
  for (char separator : StringRef("\t;|,:"))
    if (StringRef(bare).contains(separator))
      return separator;
  return ' ';
}

/// Trims and unquotes the fields, and drops the empty ones at the end.
static void split(StringRef line, char separator, Fields &fields) {
  fields.clear();
  // A lone quote is a token of a vocabulary, and quotes nothing.
  bool mayQuote = line.count('"') % 2 == 0, isQuoted = false;
  for (size_t start = 0, end = 0; end <= line.size(); ++end) {
    if (end < line.size() &&
        ((isQuoted ^= mayQuote && line[end] == '"') ||
         (separator == ' ' ? !isBlank(line[end]) : line[end] != separator)))
      continue;
    StringRef field = line.slice(std::exchange(start, end + 1), end);
    auto isPadding = [](char c) { return isBlank(c) || c == '"'; };
    field = field.drop_while(isPadding);
    while (!field.empty() && isPadding(field.back()))
      field = field.drop_back();
    if (separator != ' ' || !field.empty())
      fields.push_back(field);
  }
  while (!fields.empty() && fields.back().empty())
    fields.pop_back();
}

/// Whether `mark` stands between groups of three digits in `field`.
static bool isGrouped(StringRef field, char mark) {
  auto [head, rest] = field.ltrim("+-").split(mark);
  if (head.empty() || head.size() > 3 || head[0] == '0' || rest.empty() ||
      !all_of(head, isDigit))
    return false;
  rest = rest.take_while([&](char c) { return c == mark || isDigit(c); });
  return !field.contains_insensitive('e') &&
         all_of(llvm::split(rest, mark),
                [](StringRef group) { return group.size() == 3; });
}

/// `group` is the mark that the file puts between thousands, if any.
static std::optional<double> parseNumber(StringRef field, char group) {
  SmallString<32> plain;
  field.consume_front("+");
  if (!all_of(field, isDigit)) {
    plain = field;
    for (StringRef space : {"\xC2\xA0", "\xE2\x80\xAF", "'", "_"})
      if (plain.str().contains(space))
        plain = join(llvm::split(plain, space), " ");
    for (char mark : {' ', group})
      if (isGrouped(plain, mark))
        plain.erase(std::remove(plain.begin(), plain.end(), mark), plain.end());
    llvm::replace(plain, ',', '.');
    field = plain;
  }
  double value = 0;
  auto [end, error] = std::from_chars(field.begin(), field.end(), value);
  if (error != std::errc() || end != field.end() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

static bool isNumber(StringRef field) {
  return parseNumber(field, ',') || parseNumber(field, '.');
}

/// The first of `titles` that has one of `words`, trying the words in order.
static std::optional<size_t> findColumn(ArrayRef<StringRef> titles,
                                        ArrayRef<StringRef> words) {
  for (StringRef word : words) {
    for (auto [column, title] : enumerate(titles)) {
      Fields parts;
      SplitString(title, parts, " _-.#()");
      if (any_of(parts, [&](StringRef part) {
            part.consume_back_insensitive("s");
            return part.equals_insensitive(word);
          }))
        return column;
    }
  }
  return std::nullopt;
}

namespace {
class Parser {
public:
  Parser(StringRef path, StringRef text, int64_t numRows)
      : path(path), rest(text), list(numRows) {}
  Expected<std::vector<double>> run(NoteFn note) &&;

private:
  /// Moves to the next line that is not blank.
  bool advance();
  /// The same, but for a line of data, which it splits.
  bool advanceInData();
  /// Skips to the first line of data, and settles the columns.
  Error findData();
  bool matchHeader(StringRef header);
  void findGroupMark(NoteFn note);
  Error add(std::optional<size_t> rowAt, size_t countAt);
  Error locate(Error error) const {
    return addContext(path + ":" + Twine(dataLine), std::move(error));
  }

  StringRef path, rest, line;
  int64_t lineNumber = 0, dataLine = 1;
  Fields fields;
  char separator = ' ', group = 0;
  std::optional<size_t> rowColumn;
  size_t countColumn = 0, numColumns = 0;
  /// The last line above the data, for when it was meant as a count.
  std::string skipped;
  CountList list;
};
} // namespace

bool Parser::advance() {
  do {
    if (rest.empty())
      return false;
    line = rest.take_until([](char c) { return c == '\n' || c == '\r'; });
    rest = rest.drop_front(line.size());
    if (!rest.consume_front("\r\n"))
      rest = rest.substr(1);
    ++lineNumber;
  } while (line.find_first_not_of(" \t,;|\"[]\x1A") == StringRef::npos);
  dataLine = lineNumber;
  line = line.ltrim('[').rtrim(']');
  return true;
}

bool Parser::advanceInData() {
  while (advance()) {
    split(line, separator, fields);
    // A token may start as a comment does.
    bool isToken = fields.size() == numColumns && numColumns > 2 &&
                   isNumber(fields[countColumn]);
    if (!line.ltrim().starts_with("#") || isToken)
      return true;
  }
  return false;
}

/// Whether `header` names the columns of the current line.
bool Parser::matchHeader(StringRef header) {
  Fields titles, values;
  char own = findSeparator(header);
  split(header.ltrim("# "), own, titles);
  split(line, own, values);
  std::optional<size_t> count =
      findColumn(titles, {"count", "frequency", "freq", "nnz", "nonzero",
                          "lookup", "occurrence", "hit", "cnt", "n", "weight"});
  if (!count || titles.size() < 2 || none_of(values, isNumber))
    return false;
  titles[*count] = "";
  std::optional<size_t> index = findColumn(titles, kIndexTitles);
  // With their counts left blank, indices must not pass for the counts.
  if (index && values.size() < titles.size() && line.contains(own) &&
      own != ' ')
    values.resize(titles.size());
  if (values.size() != titles.size())
    return false;
  rowColumn = index;
  for (size_t i = 0; i < values.size() && !rowColumn; ++i)
    if (i != *count && isNumber(values[i]))
      rowColumn = i;
  separator = own;
  fields = values;
  countColumn = *count;
  return rowColumn.has_value();
}

Error Parser::findData() {
  SmallVector<StringRef> above;
  while (above.size() < kMostTitleLines && advance()) {
    if (!line.starts_with("#") && any_of(reverse(above), [&](StringRef header) {
          return matchHeader(header);
        }))
      return Error::success();
    separator = findSeparator(line);
    split(line, separator, fields);
    // An empty first title is how pandas heads its index.
    if (!fields.empty() && isNumber(fields[0])) {
      if (fields.size() == 1 && !above.empty() &&
          all_of(above.back(), isAlpha) &&
          findColumn(above.back(), kIndexTitles))
        return makeError("the only column is {0}; expected counts",
                         quote(above.back()));
      rowColumn = fields.size() == 2 ? std::optional(0) : std::nullopt;
      countColumn = fields.size() == 2 ? 1 : 0;
      return Error::success();
    }
    above.push_back(line);
    if (!line.starts_with("#"))
      skipped = formatv(" (line {0}, {1}, was taken for a header)", lineNumber,
                        quote(line));
  }
  return makeError(
      "no line of counts{0}; expected one count a line, or an index "
      "and a count",
      line.empty() ? "" : " up to " + quote(line));
}

/// "1,200" and "1.200" are thousands unless some count has the mark as a
/// decimal point, or all do.
void Parser::findGroupMark(NoteFn note) {
  for (char mark : {',', '.'}) {
    if (!StringRef(line.begin(), rest.end() - line.begin()).contains(mark) ||
        (mark == separator && !rest.contains('"') && !line.contains('"')))
      continue;
    Parser ahead(path, rest, 0);
    ahead.separator = separator;
    ahead.fields = fields;
    ahead.numColumns = numColumns;
    ahead.countColumn = countColumn;
    StringRef example;
    bool isDecimal = false, isAlwaysOnce = true;
    do {
      for (auto [column, field] : enumerate(ahead.fields)) {
        if (rowColumn && column != countColumn)
          continue;
        isAlwaysOnce &= field.count(mark) == 1;
        isDecimal |= field.contains(mark) && !isGrouped(field, mark);
        if (field.contains(mark))
          example = field;
      }
    } while (!isDecimal && ahead.advanceInData());
    if (isDecimal || example.empty() || (isAlwaysOnce && mark == '.'))
      continue;
    group = mark;
    return note("read the '" + Twine(mark) + "' in " + quote(example) +
                " as a mark between thousands");
  }
}

Error Parser::add(std::optional<size_t> rowAt, size_t countAt) {
  std::optional<double> row, count = parseNumber(fields[countAt], group);
  if (rowAt) {
    // An index has no decimals, so any mark in it is between thousands.
    StringRef field = fields[*rowAt];
    if (!(row = parseNumber(field, field.contains(',') ? ',' : group)))
      return makeError("the index {0} is not a number", quote(field));
  }
  if (!count)
    return makeError("the count {0} is not a number", quote(fields[countAt]));
  return list.add(row, *count);
}

Expected<std::vector<double>> Parser::run(NoteFn note) && {
  if (Error error = findData())
    return locate(std::move(error));
  numColumns = fields.size();
  findGroupMark(note);
  bool isOneRow = !rowColumn && numColumns > 1;
  for (size_t column = 0; isOneRow && column < numColumns; ++column)
    if (Error error = add(std::nullopt, column))
      return locate(std::move(error));
  if (isOneRow && advanceInData())
    return locate(
        makeError("the line before has {0} fields; expected a count, or "
                  "an index and a count, or a header that names those",
                  numColumns));
  for (bool hasLine = !isOneRow; hasLine; hasLine = advanceInData()) {
    if (fields.size() > numColumns ||
        fields.size() <= std::max(countColumn, rowColumn.value_or(0)))
      return locate(
          makeError("{0} has {1} fields, but the first line of counts has {2}",
                    quote(line), fields.size(), numColumns));
    if (Error error = add(rowColumn, countColumn))
      return locate(std::move(error));
  }
  Expected<std::vector<double>> counts = std::move(list).finish(note);
  if (!counts)
    return locate(createStringError(toString(counts.takeError()) + skipped));
  return counts;
}

Expected<std::vector<double>> parseCounts(StringRef path, StringRef text,
                                          int64_t numRows, NoteFn note) {
  return Parser(path, text, numRows).run(note);
}

} // namespace mlir::spmd
