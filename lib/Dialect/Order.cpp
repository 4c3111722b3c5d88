//===- Order.cpp - The stored order of a dimension ------------------------===//

#include "Spmd/Dialect/Order.h"
#include "Spmd/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::spmd;

std::vector<int32_t> spmd::getPlaceOfEachRow(OrderAttr order) {
  std::string bytes = getElementBytes(order.getPlaces()).value_or("");
  std::vector<int32_t> places(bytes.size() / sizeof(int32_t));
  llvm::copy(bytes, reinterpret_cast<char *>(places.data()));
  return places;
}

std::vector<int32_t> spmd::getRowAtEachPlace(OrderAttr order) {
  std::vector<int32_t> rows(order.getNumPlaces());
  int64_t block = order.getNumPlaces() / order.getShards();
  std::vector<int32_t> places = getPlaceOfEachRow(order);
  for (auto [row, place] : llvm::enumerate(places))
    rows[place] = row;
  for (int64_t shard = 1; shard < order.getShards(); ++shard)
    std::copy_n(rows.begin(), order.getHot(), rows.begin() + shard * block);
  return rows;
}

static LogicalResult verifyPlaces(OrderAttr order, EmitErrorFn emitError) {
  std::vector<int32_t> places = getPlaceOfEachRow(order);
  if (std::ssize(places) != order.getNumRows())
    return emitError() << "the order's places are not all in the file; print "
                          "the module without eliding large constants";
  llvm::BitVector isTaken(order.getNumPlaces());
  int64_t block = order.getNumPlaces() / order.getShards();
  for (int64_t shard = 1; shard < order.getShards(); ++shard)
    isTaken.set(shard * block, shard * block + order.getHot());
  for (auto [row, place] : llvm::enumerate(places)) {
    if (place < 0 || place >= order.getNumPlaces() || isTaken[place])
      return emitError() << "the order puts row " << row << " at " << place
                         << "; expected a place of its own below "
                         << order.getNumPlaces();
    isTaken.set(place);
  }
  return success();
}

LogicalResult spmd::verifyOrder(Attribute attr, Type type,
                                EmitErrorFn emitError) {
  auto order = dyn_cast<OrderAttr>(attr);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!order || !tensor)
    return emitError() << "expected '" << kOrderAttr
                       << "' to be a #spmd.order, on a ranked tensor";
  if (order.getVersion() != kOrderVersion)
    return emitError() << "the order has format " << order.getVersion()
                       << ", but this release reads format " << kOrderVersion;
  ShapedType list = order.getPlaces().getShapedType();
  if (list.getRank() != 1 || !list.hasStaticShape() ||
      !list.getElementType().isInteger(32) || order.getNumRows() > kMaxPlaces)
    return emitError() << "the order's places are " << list
                       << "; expected a list of at most " << kMaxPlaces
                       << " of i32";
  int64_t shards = order.getShards(), hot = order.getHot();
  if (shards < 1 || shards > kMaxDevices || hot < 0 ||
      hot > order.getNumRows() ||
      (hot != 0 && (order.getNumRows() - hot) % shards != 0))
    return emitError() << "the order has " << hot << " hot rows of "
                       << order.getNumRows() << "; expected none, or the rest "
                       << "to divide among its " << shards << " shards";
  int64_t dim = order.getDim();
  if (dim < 0 || dim >= tensor.getRank() ||
      tensor.getDimSize(dim) != order.getNumPlaces() ||
      order.getNumPlaces() > kMaxPlaces)
    return emitError() << "the order has " << order.getNumPlaces()
                       << " places; expected dimension " << dim << " of "
                       << type << " to have that size, of at most "
                       << kMaxPlaces;
  return verifyPlaces(order, emitError);
}

LogicalResult LoadAttr::verify(EmitErrorFn emitError, AxesAttr,
                               DenseF32ArrayAttr before,
                               DenseF32ArrayAttr after) {
  auto areFractions = [](ArrayRef<float> shares) {
    return llvm::all_of(shares,
                        [](float share) { return share >= 0 && share <= 1; });
  };
  if (before.empty() || before.size() != after.size() ||
      !areFractions(before) || !areFractions(after))
    return emitError() << "expected a load to have a fraction from 0 to 1 for "
                          "each device, before and after";
  return success();
}
