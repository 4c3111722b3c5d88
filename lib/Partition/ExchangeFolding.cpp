//===- ExchangeFolding.cpp - Move elements once, or not at all ------------===//

#include "ExchangeFolding.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

/// The route of the indices that `first` brings and `second` takes on.
static Route compose(const Route &first, const Route &second) {
  // Of the second's steps, those from `begin` to `end` start among the indices
  // that the first spans, and one in each `period` starts on one of them.
  int64_t low = first.toStart - second.fromStart;
  int64_t high = low + (first.count - 1) * first.toStep;
  if (second.fromStep < 0)
    std::swap(low, high);
  int64_t begin =
      std::max<int64_t>(llvm::divideCeilSigned(low, second.fromStep), 0);
  int64_t end = std::min(llvm::divideFloorSigned(high, second.fromStep) + 1,
                         second.count);
  int64_t period = first.toStep / std::gcd(first.toStep, second.fromStep);
  auto getOffset = [&](int64_t t) {
    return second.fromStart + t * second.fromStep - first.toStart;
  };
  while (begin < end && getOffset(begin) % first.toStep != 0)
    ++begin;
  return {begin < end ? llvm::divideCeilSigned(end - begin, period) : 0,
          first.from,
          second.to,
          first.fromStart + getOffset(begin) / first.toStep * first.fromStep,
          period * second.fromStep / first.toStep * first.fromStep,
          second.toStart + begin * second.toStep,
          period * second.toStep,
          second.advance};
}

namespace {
/// An exchange with its operands. Its sources never overlap in the result.
struct Draft {
  Exchange exchange;
  SmallVector<Value> sources;
  /// Null once `fill` stands for it.
  Value dest;
  TypedAttr fill;

  Draft(ExchangeOpInterface op, const Mesh &mesh)
      : exchange(Exchange::get(op, mesh)), sources(op.getSources()),
        dest(op.getDest()), fill(getSplatValue(dest)) {}

  bool hasEmptyDest() const { return dest && isUndefined(dest); }
  /// Tries to give `splat` to the elements that no source reaches.
  bool fillWith(TypedAttr splat);
  /// Tries to do without source `i`, if it is a splat.
  bool dropSplat(size_t i);
  /// Tries to replace source `i` by the sources of `feeder`, which makes it.
  bool bypass(size_t i, const Draft &feeder);
  void erase(size_t i) {
    sources.erase(sources.begin() + i);
    exchange.sources.erase(exchange.sources.begin() + i);
  }
};
} // namespace

bool Draft::fillWith(TypedAttr splat) {
  if (splat && hasEmptyDest())
    std::tie(dest, fill) = std::pair(Value(), splat);
  return splat && splat == fill;
}

bool Draft::dropSplat(size_t i) {
  if (!fillWith(getSplatValue(sources[i])))
    return false;
  erase(i);
  return true;
}

bool Draft::bypass(size_t i, const Draft &feeder) {
  if (!feeder.hasEmptyDest() && !fillWith(feeder.fill))
    return false;
  Exchange::Source onward = exchange.sources[i];
  erase(i);
  for (auto [value, source] :
       llvm::zip(feeder.sources, feeder.exchange.sources)) {
    Exchange::Source direct{source.localShape};
    for (auto [first, second] : llvm::zip(source.routes, onward.routes)) {
      if (first.advance != 0 || first.to != second.from)
        return false;
      direct.routes.push_back(compose(first, second));
    }
    if (llvm::any_of(direct.routes,
                     [](const Route &route) { return route.count == 0; }))
      continue;
    sources.push_back(value);
    exchange.sources.push_back(std::move(direct));
  }
  return true;
}

/// The part of the cost of `feeder` that goes when one of its uses does.
static double getSavedShare(Operation *feeder) {
  return llvm::all_of(feeder->getUsers(), llvm::IsaPred<ExchangeOpInterface>)
             ? 1.0 / feeder->getResult(0).getNumUses()
             : 0;
}

/// Returns whether it replaced `op`.
static bool shorten(ExchangeOpInterface op, CollectiveBuilder &collectives) {
  const Mesh &mesh = collectives.getMesh();
  auto isWide = [&](Operation *exchange) {
    std::optional<RegularExchange> regular =
        RegularExchange::of(exchange, mesh);
    return regular && regular->isWide(mesh);
  };
  // Pricing lists every piece, so it waits until there is something to gain.
  auto mayGo = [&](Value source) {
    auto feeder = source.getDefiningOp<ExchangeOpInterface>();
    return feeder ? !isWide(feeder) : !!getSplatValue(source);
  };
  if (llvm::none_of(op.getSources(), mayGo) || isWide(op))
    return false;
  auto getSeconds = [&](const Draft &draft) {
    return collectives
        .getPrice(draft.exchange, getElementTypeOrSelf(op.getDest()))
        .seconds;
  };
  // Bypassing one source may pay only once the others are bypassed too.
  Draft best(op, mesh), draft = best;
  double saved = 0, least = getSeconds(best);
  bool isChanged = false;
  for (size_t i : llvm::reverse(llvm::seq(best.sources.size()))) {
    Draft next = draft;
    auto feeder = draft.sources[i].getDefiningOp<ExchangeOpInterface>();
    // A shortcut into a loop would be taken in every iteration.
    if (feeder && feeder->getBlock() == op->getBlock() &&
        mayGo(draft.sources[i]) && next.bypass(i, Draft(feeder, mesh)))
      saved += getSavedShare(feeder) * getSeconds(Draft(feeder, mesh));
    else if (feeder || !next.dropSplat(i))
      continue;
    draft = std::move(next);
    if (double seconds = getSeconds(draft) - saved; seconds <= least) {
      std::tie(best, least) = std::pair(draft, seconds);
      isChanged = true;
    }
  }
  if (!isChanged)
    return false;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value result = best.dest ? best.dest
                           : buildSplat(b, best.exchange.localShape, best.fill);
  if (!best.sources.empty()) {
    result = collectives.buildExchange(b, best.exchange, best.sources, result);
    result.getDefiningOp()->setDiscardableAttrs(
        op->getDiscardableAttrDictionary());
  }
  op->getResult(0).replaceAllUsesWith(result);
  op.erase();
  return true;
}

void spmd::foldExchanges(Block &body, CollectiveBuilder &collectives) {
  bool isChanged = false;
  walkProgram(body, [&](Operation *op) {
    if (auto exchange = dyn_cast<ExchangeOpInterface>(op))
      isChanged |= shorten(exchange, collectives);
  });
  if (isChanged)
    eraseDeadOps(body);
}
