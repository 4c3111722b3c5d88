//===- Json.cpp - Parse JSON from untrusted files -------------------------===//

#include "Json.h"

#include "Messages.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

namespace mlir::spmd {

constexpr size_t maxBytes = 100'000'000;
constexpr int maxDepth = 32;
constexpr int maxObjects = 100'000;
constexpr int maxValues = 2'000'000;
constexpr StringLiteral utf8Mark = "\xEF\xBB\xBF";

static bool isUtf16(StringRef text) {
  return hasUTF16ByteOrderMark({text.data(), text.size()});
}

bool startsJsonObject(StringRef text) {
  if (isUtf16(text))
    return text.drop_front(2).ltrim(StringRef(" \t\r\n\0", 5)).starts_with("{");
  text.consume_front(utf8Mark);
  return text.ltrim().starts_with("{");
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
    if (depth > maxDepth)
      return makeError("the JSON nests more than {0} deep", maxDepth);
    if (objects > maxObjects)
      return makeError("the JSON has more than {0} objects", maxObjects);
    if (values > maxValues)
      return makeError("the JSON has more than {0} values", maxValues);
  }
  return Error::success();
}

Expected<json::Object> parseJsonObject(StringRef text) {
  if (text.size() > maxBytes)
    return makeError("the JSON is longer than {0} bytes", maxBytes);
  std::string transcoded;
  if (isUtf16(text)) {
    // The converter needs aligned input.
    std::vector<UTF16> units(text.size() / 2);
    std::memcpy(units.data(), text.data(), units.size() * 2);
    if (!convertUTF16ToUTF8String(units, transcoded))
      return makeError("the JSON is not valid UTF-16");
    text = transcoded;
  }
  text.consume_front(utf8Mark);
  if (Error error = checkLimits(text))
    return error;

  Expected<json::Value> value = json::parse(text);
  if (!value)
    return addContext("invalid JSON", value.takeError());
  if (json::Object *object = value->getAsObject())
    return std::move(*object);
  return makeError("the JSON is not an object");
}

} // namespace mlir::spmd
