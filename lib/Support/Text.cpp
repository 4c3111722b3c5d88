//===- Text.cpp - Read text and JSON --------------------------------------===//

#include "Spmd/Support/Text.h"
#include "Spmd/Support/Errors.h"

#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

namespace mlir::spmd {

static constexpr int kMaxBytes = 100'000'000, kMaxDepth = 32,
                     kMaxObjects = 100'000, kMaxValues = 2'000'000;

Expected<StringRef> readText(StringRef bytes, std::string &storage) {
  if (!hasUTF16ByteOrderMark({bytes.data(), bytes.size()})) {
    bytes.consume_front("\xEF\xBB\xBF");
    return bytes;
  }
  // The converter needs aligned input.
  std::vector<UTF16> units(bytes.size() / 2);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (bytes.size() % 2 != 0 || !convertUTF16ToUTF8String(units, storage))
    return createStringError("the UTF-16 text is damaged");
  return storage;
}

/// llvm::json recurses without limit, and spends kilobytes on each object.
static Error checkLimits(StringRef text) {
  int depth = 0, objects = 0, values = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      inString = !inString;
    if (inString) {
      i += c == '\\';
      continue;
    }
    bool opens = c == '{' || c == '[';
    depth += opens - (c == '}' || c == ']');
    objects += c == '{';
    values += opens || c == ',';
    if (depth > kMaxDepth)
      return createStringError("the JSON nests more than %d deep", kMaxDepth);
    if (objects > kMaxObjects)
      return createStringError("the JSON has more than %d objects",
                               kMaxObjects);
    if (values > kMaxValues)
      return createStringError("the JSON has more than %d values", kMaxValues);
  }
  return Error::success();
}

Expected<json::Value> parseJson(StringRef bytes) {
  if (bytes.size() > kMaxBytes)
    return createStringError("the JSON is longer than %d bytes", kMaxBytes);
  std::string storage;
  Expected<StringRef> text = readText(bytes, storage);
  if (Error error = text ? checkLimits(*text) : text.takeError())
    return error;
  Expected<json::Value> value = json::parse(*text);
  if (!value)
    return addContext("invalid JSON", value.takeError());
  return value;
}

} // namespace mlir::spmd
