//===- Reductions.cpp - Reductions, for a CPU -----------------------------===//

#include "ColumnTile.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// Lets LLVM regroup the sums or products in `values`, which vectorizing needs.
static void allowRegrouping(ValueRange values) {
  for (Value value : values)
    if (auto op = value.getDefiningOp<arith::ArithFastMathInterface>())
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op.getContext(),
                                                arith::FastMathFlags::reassoc));
}

void CpuEmitter::emitByColumns(const Reduction &reduction, int64_t column) {
  Shape order = reduction.kept;
  llvm::erase(order, column);
  order.push_back(column);
  // Rows that are looked up are each found once, and so keep their own loops.
  bool hasLookups = !task.group.getLookups().empty();
  int64_t numColumnLoops =
      hasLookups || column != reduction.kept.back()
          ? 1
          : std::max<int64_t>(column - reduction.reduced.back(), 1);
  bool isLong = isLongSum(countPoints(reduction.reduced, reduction.sizes));
  Indices loops = getZeros(reduction.sizes.size());
  ColumnTile tile(*this, order, numColumnLoops, reduction.sizes, loops);
  auto start = [&] {
    Values initial = reduction.getInitial(loops);
    return isLong ? toF64(initial) : initial;
  };
  tile.forEach(start, [&] {
    Value neutral = reduction.isPlain && reduction.types.size() == 1
                        ? reduction.getNeutral().front()
                        : Value();
    auto getTerm = [&](ArrayRef<AffineExpr> at) {
      return reduction.accumulate(at, neutral).front();
    };
    auto probe = [&] { return probeTerms(neutral, loops, column, getTerm); };
    auto addRow = [&] {
      tile.update([&](ValueRange running) {
        return isLong ? addInF64(running, reduction.accumulate(
                                              loops, reduction.getNeutral()))
                      : reduction.accumulate(loops, running);
      });
    };
    ArrayRef<int64_t> outer = tile.getOuterLoops(), sizes = tile.getSizes();
    // The hardware prefetches rows that take several tiles.
    bool sifts = neutral && hasLookups && sizes[column] == 1;
    int64_t rowBytes =
        sifts ? reduction.sizes[column] *
                    getByteWidth(getElementTypeOrSelf(task.op->getResult(0)))
              : 0;
    if (outer.size() > 1)
      prefetchShortBag(outer.end()[-2], reduction.reduced, sizes, loops,
                       rowBytes, probe);
    emitBusyNest(reduction.reduced, sizes, loops, rowBytes, probe, addRow);
    tile.update([&](ValueRange totals) {
      reduction.finish(loops, totals);
      return Values();
    });
  });
}

void CpuEmitter::emitTotals(const Reduction &reduction,
                            std::optional<int64_t> along, Indices &loops) {
  Shape order = reduction.reduced;
  if (reduction.isPlain)
    std::stable_partition(order.begin(), order.end(),
                          [&](int64_t loop) { return loop != along; });
  auto advance = [&](ValueRange running) {
    Values next = reduction.accumulate(loops, running);
    if (reduction.isPlain)
      allowRegrouping(next);
    return next;
  };
  reduction.finish(loops,
                   emitRunningTotals(reduction, order, loops,
                                     reduction.getInitial(loops), advance));
}

void CpuEmitter::emitFewColumns(const Reduction &reduction, int64_t column) {
  Indices loops = getZeros(reduction.sizes.size());
  size_t width = reduction.types.size();
  // Calls `emit` with each column's part of `all`, and joins what it returns.
  auto mapColumns = [&](ValueRange all, function_ref<Values(ValueRange)> emit) {
    Values joined;
    for (int64_t i : llvm::seq(reduction.sizes[column])) {
      loops[column] = b.getAffineConstantExpr(i);
      joined.append(emit(all.empty() ? all : all.slice(i * width, width)));
    }
    return joined;
  };
  auto advance = [&](ValueRange all) {
    Values next = mapColumns(all, [&](ValueRange running) {
      return reduction.accumulate(loops, running);
    });
    allowRegrouping(next);
    return next;
  };
  Shape others = reduction.kept;
  llvm::erase(others, column);
  emitParallelNest(others, reduction.sizes, loops, [&] {
    Values initial =
        mapColumns({}, [&](ValueRange) { return reduction.getInitial(loops); });
    mapColumns(emitRunningTotals(reduction, reduction.reduced, loops, initial,
                                 advance),
               [&](ValueRange totals) {
                 reduction.finish(loops, totals);
                 return Values();
               });
  });
}

Values CpuEmitter::emitRunningTotals(const Reduction &reduction,
                                     ArrayRef<int64_t> order, Indices &loops,
                                     ValueRange initial,
                                     function_ref<Values(ValueRange)> advance) {
  if (!isLongSum(countPoints(order, reduction.sizes)))
    return emitNest(order, reduction.sizes, loops, initial, advance);
  Values neutral;
  while (neutral.size() < initial.size())
    neutral.append(reduction.getNeutral());
  // A block is a tile of one loop, and all of the loops inside that.
  ArrayRef<int64_t> inner = order;
  while (countPoints(inner, reduction.sizes) > kMostTermsInF32)
    inner = inner.drop_front();
  ArrayRef<int64_t> outer = order.drop_back(inner.size());
  int64_t tiled = outer.back(), size = reduction.sizes[tiled],
          tile = kMostTermsInF32 / countPoints(inner, reduction.sizes);
  Shape sizes = reduction.sizes;
  sizes[tiled] = llvm::divideCeil(size, tile);
  auto addBlock = [&](ValueRange totals) {
    AffineExpr first = loops[tiled] * tile;
    return addInF64(
        totals,
        emitTile(first, tile, size, neutral, [&](Value i, ValueRange running) {
          loops[tiled] = first + elements.addVariable(i);
          return emitNest(inner, sizes, loops, running, advance);
        }));
  };
  return emitNest(outer, sizes, loops, toF64(initial), addBlock);
}

void CpuEmitter::emitReduction() {
  Reduction reduction(*this);
  std::optional<int64_t> along = reduction.findContiguousLoop();
  if (!reduction.reduced.empty() && llvm::is_contained(reduction.kept, along)) {
    bool areFew = reduction.isPlain && task.group.getLookups().empty() &&
                  *along == reduction.reduced.back() + 1 &&
                  *along == reduction.kept.back() &&
                  isShortRow(reduction.sizes[*along]);
    return areFew ? emitFewColumns(reduction, *along)
                  : emitByColumns(reduction, *along);
  }
  Indices loops = getZeros(reduction.sizes.size());
  emitParallelNest(reduction.kept, reduction.sizes, loops,
                   [&] { emitTotals(reduction, along, loops); });
}
