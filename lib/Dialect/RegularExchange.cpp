//===- RegularExchange.cpp - A change of sharding, by formula -------------===//

#include "Spmd/Dialect/Exchange.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

std::optional<Axes> spmd::getRefinement(const Axes &coarse, const Axes &fine,
                                        int64_t size) {
  std::optional<Axes> extra = fine.dropPrefix(coarse);
  if (extra && !coarse.empty() &&
      coarse.getBlockSize(size) != fine.getBlockSize(size) * extra->getSize())
    return std::nullopt;
  return extra;
}

/// The axes of `from` along which a block may have to travel to reach `to`.
static Axes getCrossedAxes(const Axes &from, const Axes &to, int64_t size) {
  Axes shared;
  for (auto [a, b] : llvm::zip(from, to)) {
    Axis major = a.split(std::gcd(a.size, b.size)).first;
    Axes longer = shared;
    longer.append(major);
    if (major != b.split(major.size).first ||
        !getRefinement(longer, from, size) || !getRefinement(longer, to, size))
      break;
    shared = longer;
    if (a != b)
      break;
  }
  return from == to ? Axes() : *from.dropPrefix(shared);
}

RegularExchange::RegularExchange(ArrayRef<int64_t> shape, const Sharding &from,
                                 const Sharding &to)
    : group(getTradedAxes(from.dims, to.dims).second) {
  for (auto [a, b, size] : llvm::zip(from.dims, to.dims, shape)) {
    group.append(getCrossedAxes(a, b, size));
    largest *= std::min(a.getBlockSize(size), b.getBlockSize(size));
    isPermute &= a.getSize() == b.getSize();
  }
  group = group.sorted();
}

bool RegularExchange::isWide(const Mesh &mesh) const {
  // Listing this many takes a few hundredths of a second.
  constexpr int64_t kMaxListedPairs = 1 << 16;
  return mesh.getNumDevices() * group.getSize() > kMaxListedPairs;
}

std::optional<RegularExchange> RegularExchange::of(Operation *op,
                                                   const Mesh &mesh) {
  auto allToAll = dyn_cast<AllToAllOp>(op);
  if (!allToAll || allToAll.getSources().size() != 1)
    return std::nullopt;
  Exchange exchange = Exchange::get(allToAll, mesh);
  Shape shape;
  Sharding from, to;
  bool isEven = true;
  for (const Route &route : exchange.sources[0].routes) {
    if (route.fromStart != 0 || route.toStart != 0 || route.fromStep != 1 ||
        route.toStep != 1 || route.advance != 0)
      return std::nullopt;
    shape.push_back(route.count);
    from.dims.push_back(route.from);
    to.dims.push_back(route.to);
    isEven &= route.count % route.from.getSize() == 0 &&
              route.count % route.to.getSize() == 0;
  }
  if (from.getLocalShape(shape) != exchange.sources[0].localShape ||
      to.getLocalShape(shape) != exchange.localShape)
    return std::nullopt;
  RegularExchange regular(shape, from, to);
  if (regular.isPermute || regular.group.empty() || regular.largest == 0 ||
      !(isEven || regular.isWide(mesh)))
    return std::nullopt;
  return regular;
}
