//===- Lookups.cpp - Gathers and scatters, for a CPU ----------------------===//

#include "CpuEmitter.h"
#include "Spmd/Utils/Structured.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::spmd;

/// How many lookups are sifted at a time, if their rows have this many bytes.
static constexpr int64_t kSifted = 256, kLeastSiftedBytes = 32;
/// How many lookups ahead a row is prefetched, and at most how much of it.
static constexpr int64_t kLookahead = 4, kMostPrefetched = 1024,
                         kCacheLine = 64;

CpuEmitter::Probe
CpuEmitter::probeTerms(Value neutral, Indices loops, ArrayRef<int64_t> inner,
                       function_ref<Value(ArrayRef<AffineExpr>)> getTerm) {
  Probe probe{buildNumber(b, b.getI1Type(), 1)};
  if (!neutral || inner.empty() || task.group.getLookups().empty())
    return probe;
  auto getAnyTerm = [&](AffineExpr any) {
    for (int64_t loop : inner)
      loops[loop] = any;
    return getTerm(loops);
  };
  probe.isBusy = arith::XOrIOp::create(
      b, elements.emitIsIdle(neutral, getAnyTerm, probe.rows), probe.isBusy);
  return probe;
}

void CpuEmitter::emitPrefetch(Value row, int64_t bytes) {
  for (int64_t line = 0; line < std::min(bytes, kMostPrefetched);
       line += kCacheLine)
    LLVM::Prefetch::create(
        b,
        LLVM::GEPOp::create(b, row.getType(), b.getI8Type(), row,
                            ArrayRef<LLVM::GEPArg>(int32_t(line))),
        /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

void CpuEmitter::prefetchShortBag(int64_t bag, ArrayRef<int64_t> order,
                                  ArrayRef<int64_t> sizes, Indices &loops,
                                  int64_t rowBytes,
                                  function_ref<Probe()> probe) {
  if (rowBytes < kLeastSiftedBytes || countPoints(order, sizes) > kLookahead)
    return;
  Value later =
      arith::MinSIOp::create(b, elements.evaluate(loops[bag] + kLookahead),
                             scalars.getIndex(sizes[bag] - 1));
  llvm::SaveAndRestore ahead(loops[bag], elements.addVariable(later));
  emitNest(order, sizes, loops, [&] {
    for (Value row : probe().rows)
      emitPrefetch(row, rowBytes);
  });
}

/// Which rows a device has is as good as random, so a branch on it would be
/// mispredicted. The busy iterations are first listed without one, which also
/// tells what to prefetch.
void CpuEmitter::emitBusyNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                              Indices &loops, int64_t rowBytes,
                              function_ref<Probe()> probe,
                              function_ref<void()> body) {
  using namespace arith;
  int64_t count = countPoints(order, sizes);
  if (rowBytes < kLeastSiftedBytes || count <= kLookahead)
    return emitNest(order, sizes, loops, [&] { emitIf(probe().isBusy, body); });

  Value list = emitScratch(kSifted), zero = scalars.getIndex(0),
        one = scalars.getIndex(1);
  Type word = b.getI64Type(), index = b.getIndexType();
  auto moveToListed = [&](Value i) {
    moveTo(scalars.convert(scalars.load(word, list, i), index), order, sizes,
           loops);
  };
  auto sift = [&](Value point, ValueRange listed) -> Values {
    moveTo(point, order, sizes, loops);
    scalars.store(scalars.convert(point, word), list, listed[0]);
    return {AddIOp::create(b, listed[0],
                           SelectOp::create(b, probe().isBusy, one, zero))};
  };
  Value end = scalars.getIndex(count), chunk = scalars.getIndex(kSifted);
  emitLoop(zero, end, chunk, {}, [&](Value first, ValueRange) {
    Value stop = MinSIOp::create(b, AddIOp::create(b, first, chunk), end);
    Value listed = emitLoop(first, stop, one, zero, sift).front();
    return emitLoop(zero, listed, one, {}, [&](Value i, ValueRange) {
      moveToListed(
          MinSIOp::create(b, AddIOp::create(b, i, scalars.getIndex(kLookahead)),
                          SubIOp::create(b, listed, one)));
      for (Value row : probe().rows)
        emitPrefetch(row, rowBytes);
      moveToListed(i);
      body();
      return Values();
    });
  });
}

void CpuEmitter::emitLookupCount() {
  Lookup lookup(task.op);
  Indices loops = getZeros(lookup.sizes.size());
  Value counter = elements.getExtra(spmd_runtime::Extra::Lookups),
        zero = scalars.getIndex(0);
  Values total = emitNest(lookup.indexed, lookup.sizes, loops,
                          scalars.load(b.getI64Type(), counter, zero),
                          [&](ValueRange count) {
                            return Values{arith::AddIOp::create(
                                b, count[0], countFound(lookup, loops))};
                          });
  scalars.store(total[0], counter, zero);
}

void CpuEmitter::emitScatter() {
  Lookup lookup(task.op);
  Indices loops = getZeros(lookup.sizes.size());
  Shape outer = getLoops(lookup.sizes.size(), [&](int64_t loop) {
    return !llvm::is_contained(lookup.inner, loop);
  });
  auto op = cast<ScatterOp>(task.op);
  Value updates = op.getUpdates().front(), neutral;
  if (std::optional<Combiner> combiner = getScatterCombiner(op))
    neutral = arith::ConstantOp::create(
        b, getNeutralValue(*combiner, getElementTypeOrSelf(updates)));
  auto getUpdate = [&](ArrayRef<AffineExpr> at) {
    return elements.getElement(updates, at);
  };
  auto getPosition = [&](ArrayRef<AffineExpr> at) {
    return elements.getTablePosition(lookup.table, lookup.indices, lookup.maps,
                                     at);
  };
  Type type = getElementTypeOrSelf(lookup.table);
  auto probe = [&] {
    Probe terms = probeTerms(neutral, loops, lookup.inner, getUpdate);
    auto [position, isInside] = getPosition(loops);
    return Probe{arith::AndIOp::create(b, isInside, terms.isBusy),
                 {elements.getAddress(type, task.targets[0], position)}};
  };
  emitBusyNest(outer, lookup.sizes, loops,
               countPoints(lookup.inner, lookup.sizes) * getByteWidth(type),
               probe, [&] {
                 Indices position = getPosition(loops).first, at = loops;
                 emitNest(lookup.inner, lookup.sizes, at,
                          [&] { applyUpdate(lookup, position, at); });
               });
}
