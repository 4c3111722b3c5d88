//===- CountsText.cpp - Counts as people save them ------------------------===//
//
// The first line of data settles the separator and the columns. What is above
// it is a title or a header:
//
//   5        0,5        token;id;count        [5, 0, 12]
//   0        2,12       "the";2;1.200
//
//===----------------------------------------------------------------------===//

#include "CountColumns.h"
#include "CountList.h"
#include "Messages.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <charconv>
#include <cmath>

using namespace llvm;

namespace mlir::spmd {

using Fields = SmallVector<StringRef, 4>;

static constexpr size_t kMostTitleLines = 20;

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

namespace {
class Parser {
public:
  Parser(StringRef path, StringRef text, int64_t numRows,
         CountColumns named = {})
      : path(path), rest(text), named(named), list(numRows) {}
  Expected<std::vector<double>> run(NoteFn note) &&;

private:
  /// Moves to the next line that is not blank.
  bool advance();
  /// The same, but for a line of data, which it splits.
  bool advanceInData();
  /// Skips to the first line of data, and settles the columns.
  Error findData();
  /// Whether one of the lines `above` names the columns of the current line.
  Expected<bool> matchHeader(ArrayRef<StringRef> above);
  /// The same for one list of titles, whose separator is `own`.
  Expected<bool> matchTitles(ArrayRef<StringRef> given, char own);
  /// Settles the columns of a file that has no header.
  Error takeByPosition(ArrayRef<StringRef> above);
  std::string describe(size_t column) const {
    return titles[column].empty() ? utostr(column + 1) : quote(titles[column]);
  }
  void findGroupMark(NoteFn note);
  Error add(size_t countAt);
  /// Whether the first line of data holds all the counts.
  bool isOneRow() const {
    return titles.empty() && indexColumns.empty() && numColumns > 1;
  }
  Error locate(Error error) const {
    return addContext(path + ":" + Twine(dataLine), std::move(error));
  }

  StringRef path, rest, line;
  int64_t lineNumber = 0, dataLine = 1;
  CountColumns named;
  Fields titles, fields;
  char separator = ' ', group = 0;
  SmallVector<size_t, 1> indexColumns;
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

Expected<bool> Parser::matchTitles(ArrayRef<StringRef> given, char own) {
  Fields values;
  split(line, own, values);
  // With their counts left blank, indices must not pass for the counts.
  if (any_of(given, isIndexTitle) && values.size() < given.size() &&
      line.contains(own) && own != ' ')
    values.resize(given.size());
  if (values.size() != given.size() || none_of(values, isNumber))
    return false;
  auto choice = chooseColumns(given, map_to_vector(values, isNumber), named);
  if (!choice || !*choice)
    return choice ? Expected<bool>(false) : choice.takeError();
  separator = own;
  fields = values;
  titles.assign(given.begin(), given.end());
  countColumn = (*choice)->count;
  indexColumns = (*choice)->indices;
  return true;
}

Expected<bool> Parser::matchHeader(ArrayRef<StringRef> above) {
  for (StringRef header : reverse(above)) {
    Fields given;
    split(header.ltrim("# "), findSeparator(header), given);
    if (given.size() < 2 && named.count.empty())
      continue;
    Expected<bool> isHeader = matchTitles(given, findSeparator(header));
    if (!isHeader || *isHeader)
      return isHeader;
  }
  return false;
}

Error Parser::takeByPosition(ArrayRef<StringRef> above) {
  if (!named.count.empty() || !named.index.empty()) {
    Expected<bool> isFound = matchTitles(Fields(fields.size()), separator);
    if (!isFound || *isFound)
      return isFound.takeError();
    return makeError("the columns that column= or index-column= name are not "
                     "among {0}",
                     quote(above.empty() ? line : above.back()));
  }
  if (fields.size() == 1 && !above.empty() && all_of(above.back(), isAlpha) &&
      isIndexTitle(above.back()))
    return makeError("the only column is {0}; expected counts",
                     quote(above.back()));
  if (fields.size() == 2) {
    indexColumns = {0};
    countColumn = 1;
  }
  return Error::success();
}

Error Parser::findData() {
  SmallVector<StringRef> above;
  while (above.size() < kMostTitleLines && advance()) {
    if (!line.starts_with("#"))
      if (Expected<bool> isHeaded = matchHeader(above); !isHeaded || *isHeaded)
        return isHeaded.takeError();
    separator = findSeparator(line);
    split(line, separator, fields);
    // An empty first title is how pandas heads its index.
    if (!fields.empty() && isNumber(fields[0]))
      return takeByPosition(above);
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
        if (!isOneRow() && column != countColumn)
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

Error Parser::add(size_t countAt) {
  std::optional<double> row, count = parseNumber(fields[countAt], group);
  for (size_t column : indexColumns) {
    // An index has no decimals, so any mark in it is between thousands.
    StringRef field = fields[column];
    std::optional<double> index =
        parseNumber(field, field.contains(',') ? ',' : group);
    if (row && index != row)
      return makeError("the indices could be in the column {0} or {1}, which "
                       "differ here; name one with index-column=",
                       describe(indexColumns[0]), describe(column));
    if (!(row = index))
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
  for (size_t column = 0; isOneRow() && column < numColumns; ++column)
    if (Error error = add(column))
      return locate(std::move(error));
  if (isOneRow() && advanceInData())
    return locate(makeError(
        "the line before has {0} fields; expected a count, or "
        "an index and a count, or a header or column= that names those",
        numColumns));
  for (bool hasLine = !isOneRow(); hasLine; hasLine = advanceInData()) {
    if (fields.size() > numColumns ||
        fields.size() <= std::max(countColumn, indexColumns.empty()
                                                   ? 0
                                                   : indexColumns.back()))
      return locate(
          makeError("{0} has {1} fields, but the first line of counts has {2}",
                    quote(line), fields.size(), numColumns));
    if (Error error = add(countColumn))
      return locate(std::move(error));
  }
  Expected<std::vector<double>> counts = std::move(list).finish(note);
  if (!counts)
    return locate(createStringError(toString(counts.takeError()) + skipped));
  return counts;
}

Expected<std::vector<double>> parseCounts(StringRef path, StringRef text,
                                          int64_t numRows, NoteFn note,
                                          CountColumns columns) {
  return Parser(path, text, numRows, columns).run(note);
}

} // namespace mlir::spmd
