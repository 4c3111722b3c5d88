//===- Npy.cpp - NumPy's .npy format --------------------------------------===//

#include "Npy.h"

#include "Messages.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

namespace mlir::spmd {

constexpr StringLiteral magic = "\x93NUMPY";
constexpr uint64_t maxPreambleBytes = 12;
constexpr uint64_t maxHeaderBytes = 65535;

/// The types that NumPy lacks are saved by ml_dtypes as untyped bytes.
constexpr std::pair<DType, StringLiteral> typeCodes[] = {
    {DType::Bool, "b1"}, {DType::I8, "i1"},       {DType::I16, "i2"},
    {DType::I32, "i4"},  {DType::I64, "i8"},      {DType::U8, "u1"},
    {DType::U16, "u2"},  {DType::U32, "u4"},      {DType::U64, "u8"},
    {DType::F16, "f2"},  {DType::BF16, "V2"},     {DType::F32, "f4"},
    {DType::F64, "f8"},  {DType::F8E4M3FN, "V1"}, {DType::F8E5M2, "V1"},
    {DType::I4, "V1"},   {DType::U4, "V1"},       {DType::F8E5M2, "f1"}};

bool isNpy(StringRef contents) { return contents.starts_with(magic); }

static Error applyDescr(StringRef descr, StoredTensor &tensor) {
  StringRef code = descr;
  tensor.isBigEndian = code.starts_with(">");
  if (code.find_first_of("<>|=") == 0)
    code = code.drop_front();
  for (auto [dtype, known] : typeCodes) {
    if (code != known)
      continue;
    tensor.spec.dtype = dtype;
    tensor.isUntyped = known.starts_with("V");
    return Error::success();
  }
  if (code.starts_with("O"))
    return makeError(
        "the array holds pickled Python objects; save numbers of one type");
  return makeError("the element type {0} is not supported", quote(descr));
}

namespace {
/// Parses as much of Python's syntax as the dictionary needs.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  Expected<StoredTensor> parse() {
    StoredTensor tensor;
    StringRef descr;
    StringSet<> keys;
    auto parseEntry = [&] {
      StringRef key;
      if (!parseString(key) || !keys.insert(key).second || !consume(":"))
        return false;
      if (key == "descr")
        return parseString(descr);
      if (key == "fortran_order")
        return parseBool(tensor.isColumnMajor);
      return key == "shape" && parseShape(tensor.spec.shape);
    };
    if (!parseList("{", "}", parseEntry) || !rest.trim().empty()) {
      if (keys.contains("descr") && descr.empty() && consume("["))
        return makeError("the array holds records; save numbers of one type");
      return makeError("the .npy header is malformed at {0}",
                       quote(rest.trim()));
    }
    for (StringRef key : {"descr", "fortran_order", "shape"})
      if (!keys.contains(key))
        return makeError("the .npy header lacks '{0}'", key);
    if (Error error = applyDescr(descr, tensor))
      return error;
    return tensor;
  }

private:
  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  bool parseList(StringRef open, StringRef close,
                 function_ref<bool()> parseElement) {
    if (!consume(open))
      return false;
    while (!consume(close)) {
      if (!parseElement())
        return false;
      if (!consume(","))
        return consume(close);
    }
    return true;
  }

  bool parseString(StringRef &value) {
    for (StringRef mark : {"'", "\""}) {
      if (!consume(mark))
        continue;
      value = rest.take_front(rest.find(mark));
      rest = rest.drop_front(value.size());
      return consume(mark);
    }
    return false;
  }

  bool parseBool(bool &value) {
    value = consume("True");
    return value || consume("False");
  }

  bool parseShape(SmallVectorImpl<int64_t> &shape) {
    return parseList("(", ")", [&] {
      if (rest.consumeInteger(10, shape.emplace_back()))
        return false;
      consume("L"); // Python 2 marks long integers.
      return true;
    });
  }

  StringRef rest;
};
} // namespace

/// Returns the dictionary, as a range of `contents`.
static Expected<StringRef> findHeader(StringRef contents) {
  if (!isNpy(contents))
    return makeError("not in .npy format");
  DataExtractor extractor(contents, /*IsLittleEndian=*/true, /*AddressSize=*/8);
  DataExtractor::Cursor cursor(magic.size());
  unsigned major = extractor.getU8(cursor);
  unsigned minor = extractor.getU8(cursor);
  uint64_t length = extractor.getUnsigned(cursor, major == 1 ? 2 : 4);
  if (errorToBool(cursor.takeError()))
    return makeError("the .npy header is truncated");
  if (major < 1 || major > 3 || minor != 0)
    return makeError(".npy version {0}.{1} is not supported; 1.0 to 3.0 are",
                     major, minor);
  if (length > maxHeaderBytes)
    return makeError("the .npy header claims {0} bytes; the limit is {1}",
                     length, maxHeaderBytes);
  StringRef header = contents.substr(cursor.tell(), length);
  if (header.size() < length)
    return makeError("the .npy header is truncated");
  return header;
}

Expected<StoredTensor> readNpy(uint64_t fileSize,
                               const PrefixReader &readPrefix) {
  Expected<SharedBytes> prefix = readPrefix(maxPreambleBytes + maxHeaderBytes);
  if (!prefix)
    return prefix.takeError();
  Expected<StringRef> header = findHeader(prefix->str());
  if (!header)
    return header.takeError();
  Expected<StoredTensor> tensor = HeaderParser(*header).parse();
  if (!tensor)
    return tensor;

  uint64_t dataOffset = header->end() - prefix->str().begin();
  if (Error error = checkDataSize(tensor->spec, fileSize - dataOffset))
    return error;
  tensor->fetch = [=]() -> Expected<SharedBytes> {
    Expected<SharedBytes> file = readPrefix(fileSize);
    if (!file)
      return file;
    return file->slice(dataOffset);
  };
  return tensor;
}

Expected<StoredTensor> readNpy(const SharedBytes &file) {
  return readNpy(file.size,
                 [file](uint64_t length) { return file.slice(0, length); });
}

std::string makeNpyHeader(const TensorSpec &spec) {
  const auto *code =
      find_if(typeCodes, [&](auto entry) { return entry.first == spec.dtype; });
  std::string dictionary = formatv(
      "{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2}{3}), }",
      getByteWidth(spec.dtype) == 1 ? "|" : "<", code->second,
      iterator_range(spec.shape), spec.shape.size() == 1 ? "," : "");

  char versionAndLength[] = {1, 0, 0, 0};
  size_t unpadded =
      magic.size() + sizeof(versionAndLength) + dictionary.size() + 1;
  dictionary.append(alignTo(unpadded, 64) - unpadded, ' ');
  dictionary += '\n';
  support::endian::write16le(versionAndLength + 2, dictionary.size());
  return (magic + StringRef(versionAndLength, sizeof(versionAndLength)) +
          dictionary)
      .str();
}

} // namespace mlir::spmd
