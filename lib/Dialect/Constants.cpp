//===- Constants.cpp - The elements of a constant -------------------------===//

#include "Spmd/Dialect/Constants.h"
#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

std::optional<std::string> spmd::getElementBytes(ElementsAttr elements) {
  size_t size = getNumBytes(elements.getType());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob || blob->getData().size() != size)
      return std::nullopt;
    return std::string(blob->getData().data(), size);
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(elements);
  if (!dense)
    return std::nullopt;
  std::string bytes;
  if (dense.getElementType().isInteger(1))
    llvm::append_range(bytes, dense.getValues<bool>());
  // A splat stores its element once.
  while (bytes.size() < size)
    bytes.append(dense.getRawData().data(), dense.getRawData().size());
  return bytes;
}
