//===- SharedHalos.cpp - One halo for shifted slices ----------------------===//
//
// A stencil reads `p[2:]`, `p[1:-1]` and `p[:-2]`. Each slice alone would fetch
// the rows that it lacks, so most of them would travel several times.
//
//===----------------------------------------------------------------------===//

#include "ExchangeFolding.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

static bool isShiftedSlice(ExchangeOpInterface op, const Mesh &mesh) {
  return op.getSources().size() == 1 && isUndefined(op.getDest()) &&
         llvm::all_of(Exchange::get(op, mesh).sources[0].routes,
                      [](const Route &route) {
                        return route.from == route.to && route.fromStep == 1 &&
                               route.toStep == 1 && route.toStart == 0 &&
                               route.advance == 0;
                      });
}

static bool share(ArrayRef<ExchangeOpInterface> slices,
                  CollectiveBuilder &collectives) {
  ExchangeOpInterface first = slices.front();
  auto all = llvm::map_to_vector<0>(slices, [&](ExchangeOpInterface op) {
    return Exchange::get(op, collectives.getMesh());
  });
  Exchange halo = all.front();
  for (auto [dim, route] : llvm::enumerate(halo.sources[0].routes)) {
    int64_t last = route.fromStart, end = 0;
    for (const Exchange &one : all) {
      const Route &own = one.sources[0].routes[dim];
      route.fromStart = std::min(route.fromStart, own.fromStart);
      last = std::max(last, own.fromStart);
      end = std::max(end, own.fromStart + own.count);
    }
    route.count = end - route.fromStart;
    if (last != route.fromStart && !route.to.empty()) {
      // Slices that are farther apart have no element in common.
      if (last - route.fromStart >= halo.localShape[dim])
        return false;
      route.advance = halo.localShape[dim];
    }
    halo.localShape[dim] += last - route.fromStart;
  }
  Type element = getElementTypeOrSelf(first.getDest());
  double apart = 0;
  for (const Exchange &one : all)
    apart += collectives.getPrice(one, element).seconds;
  if (collectives.getPrice(halo, element).seconds >= apart)
    return false;

  ImplicitLocOpBuilder b(first.getLoc(), first);
  Value wide =
      collectives.buildExchange(b, halo, first.getSources(), /*dest=*/{});
  wide.getDefiningOp()->setDiscardableAttrs(
      first->getDiscardableAttrDictionary());
  for (auto [op, one] : llvm::zip(slices, all)) {
    Shape starts;
    for (auto [own, route] :
         llvm::zip(one.sources[0].routes, halo.sources[0].routes))
      starts.push_back(own.fromStart - route.fromStart);
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    op->getResult(0).replaceAllUsesWith(
        buildExtractSlice(b, wide, one.localShape, starts));
    op->erase();
  }
  return true;
}

bool spmd::shareHalos(Block &body, CollectiveBuilder &collectives) {
  llvm::MapVector<std::tuple<Block *, Value, Type>,
                  SmallVector<ExchangeOpInterface>>
      groups;
  walkProgram(body, [&](Operation *op) {
    auto exchange = dyn_cast<ExchangeOpInterface>(op);
    if (exchange && isShiftedSlice(exchange, collectives.getMesh()))
      groups[{op->getBlock(), exchange.getSources().front(),
              op->getResult(0).getType()}]
          .push_back(exchange);
  });
  bool changed = false;
  for (const auto &slices : llvm::make_second_range(groups))
    changed |= slices.size() > 1 && share(slices, collectives);
  return changed;
}
