//===- Json.cpp - Parse JSON from untrusted files -------------------------===//

#include "Json.h"
#include "Spmd/Support/Text.h"

#include "Messages.h"

using namespace llvm;

namespace mlir::spmd {

bool startsJsonObject(StringRef text) {
  // Byte order marks, and spaces in either encoding.
  return text.ltrim(StringRef("\xEF\xBB\xBF\xFE\xFF \t\r\n\0", 10))
      .starts_with("{");
}

Expected<json::Object> parseJsonObject(StringRef text) {
  Expected<json::Value> value = parseJson(text);
  if (!value)
    return value.takeError();
  if (json::Object *object = value->getAsObject())
    return std::move(*object);
  return makeError("the JSON is not an object");
}

} // namespace mlir::spmd
