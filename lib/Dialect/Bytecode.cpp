//===- Bytecode.cpp - Attributes that bytecode cannot hold as text --------===//
//
// MLIR writes an attribute that it does not know as text, and reading that back
// loses the tie to a resource.
//
//===----------------------------------------------------------------------===//

#include "Bytecode.h"

using namespace mlir;
using namespace mlir::spmd;

/// Stored files have this number before each order.
static constexpr uint64_t kOrderCode = 0;

Attribute SpmdBytecode::readAttribute(DialectBytecodeReader &reader) const {
  uint64_t code = 0;
  if (failed(reader.readVarInt(code)))
    return {};
  if (code != kOrderCode) {
    reader.emitError() << "unknown spmd attribute " << code
                       << "; a later release may have written it";
    return {};
  }
  int64_t version = 0, dim = 0, shards = 0, hot = 0;
  for (int64_t *field : {&version, &dim, &shards, &hot})
    if (failed(reader.readSignedVarInt(*field)))
      return {};
  ElementsAttr places;
  if (failed(reader.readAttribute(places)))
    return {};
  return OrderAttr::get(getContext(), version, dim, shards, hot, places);
}

LogicalResult
SpmdBytecode::writeAttribute(Attribute attr,
                             DialectBytecodeWriter &writer) const {
  auto order = dyn_cast<OrderAttr>(attr);
  if (!order)
    return failure();
  writer.writeVarInt(kOrderCode);
  for (int64_t field :
       {order.getVersion(), order.getDim(), order.getShards(), order.getHot()})
    writer.writeSignedVarInt(field);
  writer.writeAttribute(order.getPlaces());
  return success();
}
