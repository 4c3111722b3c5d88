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

  Draft() = default;
  /// Present if `op` moves elements within a device, and leaves alone the
  /// dimensions that `onward` takes for split.
  static std::optional<Draft> describeLocal(Operation *op,
                                            ArrayRef<Route> onward);

  bool hasEmptyDest() const { return dest ? isUndefined(dest) : !fill; }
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

std::optional<Draft> Draft::describeLocal(Operation *op,
                                          ArrayRef<Route> onward) {
  Draft draft;
  ArrayRef<int64_t> result = getShape(op->getResult(0));
  auto add = [&](Value source,
                 ArrayRef<int64_t> sizes) -> MutableArrayRef<Route> {
    draft.sources.push_back(source);
    Exchange::Source &added =
        draft.exchange.sources.emplace_back(Shape(getShape(source)));
    for (auto [size, route] : llvm::zip(sizes, onward))
      added.routes.push_back(
          {size * route.from.getSize(), route.from, route.from});
    return added.routes;
  };
  if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    int64_t start = 0;
    for (Value input : concat.getInputs()) {
      add(input, getShape(input))[concat.getDim()].toStart = start;
      start += getShape(input)[concat.getDim()];
    }
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    for (auto [route, start, step] :
         llvm::zip(add(slice.getSource(), result), slice.getStaticOffsets(),
                   slice.getStaticStrides()))
      std::tie(route.fromStart, route.fromStep) = std::pair(start, step);
  } else {
    auto pad = cast<tensor::InsertSliceOp>(op);
    for (auto [route, start, step] :
         llvm::zip(add(pad.getSource(), pad.getStaticSizes()),
                   pad.getStaticOffsets(), pad.getStaticStrides()))
      std::tie(route.toStart, route.toStep) = std::pair(start, step);
    if (!(draft.fill = getSplatValue(pad.getDest())))
      return std::nullopt;
  }
  for (Value source : draft.sources)
    if (!llvm::all_of_zip(getShape(source), result, onward,
                          [](int64_t given, int64_t size, const Route &route) {
                            return route.from.empty() || given == size;
                          }))
      return std::nullopt;
  return draft;
}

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

static bool isLocalMove(Operation *op) {
  auto slice = dyn_cast_or_null<OffsetSizeAndStrideOpInterface>(op);
  return isa_and_nonnull<tensor::ConcatOp>(op) ||
         (slice && slice.getOffsets().empty() &&
          getRank(op->getOperand(0)) == getRank(op->getResult(0)));
}

/// How many local moves in a row an exchange looks through. A pad takes two for
/// each dimension.
static constexpr int kMaxLocalMoves = 4;

/// The part of the cost of `feeder` that goes when one of its uses does.
static double getSavedShare(Operation *feeder, int depth = kMaxLocalMoves) {
  return llvm::all_of(feeder->getUsers(),
                      [&](Operation *user) {
                        return isa<ExchangeOpInterface>(user) ||
                               (depth > 0 && isLocalMove(user) &&
                                getSavedShare(user, depth - 1) > 0);
                      })
             ? 1.0 / std::max(feeder->getResult(0).getNumUses(), 1u)
             : 0;
}

static bool isWide(Operation *exchange, const Mesh &mesh) {
  std::optional<RegularExchange> regular = RegularExchange::of(exchange, mesh);
  return regular && regular->isWide(mesh);
}

/// Whether an exchange that is not wide makes `value`, or what it is moved
/// from.
static bool comesFromExchange(Value value, const Mesh &mesh, int depth) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<ExchangeOpInterface>(op))
    return !isWide(op, mesh);
  return depth > 0 && isLocalMove(op) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return comesFromExchange(operand, mesh, depth - 1);
         });
}

/// Returns whether it replaced `op`.
static bool shorten(ExchangeOpInterface op, CollectiveBuilder &collectives) {
  const Mesh &mesh = collectives.getMesh();
  // Pricing lists every piece, so it waits until there is something to gain.
  auto mayGo = [&](Value source) {
    return getSplatValue(source) ||
           comesFromExchange(source, mesh, kMaxLocalMoves);
  };
  if (llvm::none_of(op.getSources(), mayGo) || isWide(op, mesh))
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
  // Tries the sources from `first` on. `share` of their uses is ours to save.
  auto tryFrom = [&](auto &self, size_t first, double share,
                     int depth) -> void {
    for (size_t i : llvm::reverse(llvm::seq(first, draft.sources.size()))) {
      Draft next = draft;
      Operation *maker = draft.sources[i].getDefiningOp();
      // A shortcut into a loop would be taken in every iteration.
      if (maker && maker->getBlock() == op->getBlock() &&
          comesFromExchange(draft.sources[i], mesh, depth)) {
        auto exchange = dyn_cast<ExchangeOpInterface>(maker);
        std::optional<Draft> feeder =
            exchange
                ? Draft(exchange, mesh)
                : Draft::describeLocal(maker, draft.exchange.sources[i].routes);
        if (!feeder || !next.bypass(i, *feeder))
          continue;
        if (!exchange) {
          size_t added = std::exchange(draft, next).sources.size() - 1;
          self(self, added, share * getSavedShare(maker), depth - 1);
          continue;
        }
        saved += share * getSavedShare(maker) * getSeconds(*feeder);
      } else if (!next.dropSplat(i)) {
        continue;
      }
      draft = std::move(next);
      if (double seconds = getSeconds(draft) - saved; seconds <= least) {
        std::tie(best, least) = std::pair(draft, seconds);
        isChanged = true;
      }
    }
  };
  tryFrom(tryFrom, 0, 1, kMaxLocalMoves);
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
  bool isChanged = shareHalos(body, collectives);
  walkProgram(body, [&](Operation *op) {
    if (auto exchange = dyn_cast<ExchangeOpInterface>(op))
      isChanged |= shorten(exchange, collectives);
  });
  if (isChanged)
    eraseDeadOps(body);
}
