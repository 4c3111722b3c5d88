//===- Scatter.cpp - Updates by index, for a GPU --------------------------===//
//
// Atomic updates would land in any order, and replicas would drift apart. So
// each element of the table has one owner, which applies its updates in order.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;
using Lookup = KernelEmitter::Lookup;

static constexpr int64_t kWarpSize = GpuEmitter::kWarpSize;

void spmd::emitGpuLookupCount(GpuEmitter &gpu) {
  constexpr int64_t kMostThreads = 1 << 15;
  Lookup lookup(gpu.task.op);
  GpuEmitter::Digits digits =
      GpuEmitter::getDigits(lookup.indexed, lookup.sizes);
  int64_t count = GpuEmitter::countValues(digits);
  gpu.forEachThread(std::min(count, kMostThreads), [&](Value thread) {
    Value end = gpu.scalars.getIndex(count),
          stride = gpu.scalars.getIndex(kMostThreads);
    Values found = gpu.emitLoop(
        thread, end, stride, buildNumber(gpu.b, gpu.b.getI64Type(), 0),
        [&](Value number, ValueRange sum) {
          Indices loops =
              gpu.decode(number, digits, gpu.getZeros(lookup.sizes.size()));
          return Values{gpu.add(sum[0], gpu.countFound(lookup, loops))};
        });
    LLVM::AtomicRMWOp::create(
        gpu.b, LLVM::AtomicBinOp::add,
        gpu.elements.getExtra(spmd_runtime::Extra::Lookups), found[0],
        LLVM::AtomicOrdering::monotonic, "device");
  });
}

/// Calls `body` with the number of each lane in which `flag` is set, in order.
static void forEachVoter(GpuEmitter &gpu, Value flag,
                         function_ref<void(Value)> body) {
  ImplicitLocOpBuilder &b = gpu.b;
  Type word = b.getI32Type();
  Value votes = NVVM::VoteSyncOp::create(b, word, buildNumber(b, word, -1),
                                         flag, NVVM::VoteSyncKind::ballot);
  auto toIndex = [&](Value x) {
    return gpu.scalars.convert(x, b.getIndexType());
  };
  Value count = toIndex(LLVM::CtPopOp::create(b, votes)),
        zero = gpu.scalars.getIndex(0);
  gpu.emitLoop(zero, count, gpu.scalars.getIndex(1), votes,
               [&](Value, ValueRange left) {
                 body(toIndex(LLVM::CountTrailingZerosOp::create(
                     b, word, left[0], /*is_zero_poison=*/true)));
                 return Values{gpu.both(left[0], gpu.add(left[0], -1))};
               });
}

/// A warp owns some columns of every `owners`-th row. Its lanes look through
/// the indices together, and then take a column each of the updates that they
/// found.
static void emitByWarps(GpuEmitter &gpu, const Lookup &lookup, int64_t owners,
                        int64_t tiles) {
  ArrayRef<int64_t> sizes = lookup.sizes;
  auto serial = GpuEmitter::getDigits(lookup.serial, sizes),
       inner = GpuEmitter::getDigits(lookup.inner, sizes),
       batch = GpuEmitter::getDigits(lookup.batch, sizes);
  int64_t length = GpuEmitter::countValues(serial);
  int64_t warps = GpuEmitter::countValues(batch) * owners * tiles;
  AffineMap tableMap = cast<AffineMapAttr>(lookup.maps[0]).getValue();

  gpu.forEachThread(warps * kWarpSize, [&](Value thread) {
    Value lane = gpu.remainder(thread, kWarpSize);
    Value firstColumn = gpu.remainder(thread, tiles * kWarpSize);
    Value rest = gpu.divide(thread, tiles * kWarpSize);
    Value owner = gpu.remainder(rest, owners);
    Indices base =
        gpu.decode(gpu.divide(rest, owners), batch, gpu.getZeros(sizes.size()));
    auto find = [&](const Indices &loops) {
      return gpu.elements.getTablePosition(lookup.table, lookup.indices,
                                           lookup.maps, loops);
    };
    auto isOwn = [&](Value number) {
      auto [position, isInside] =
          find(gpu.decode(gpu.min(number, length - 1), serial, base));
      AffineExpr row = gpu.b.getAffineConstantExpr(0);
      for (auto [index, expr, size] :
           llvm::zip(position, tableMap.getResults(), getShape(lookup.table)))
        if (isa<AffineSymbolExpr>(expr))
          row = row * size + index;
      Value matches = arith::CmpIOp::create(
          gpu.b, arith::CmpIPredicate::eq,
          gpu.remainder(gpu.elements.evaluate(row), owners), owner);
      return gpu.both(gpu.both(isInside, matches), gpu.isBelow(number, length));
    };
    auto apply = [&](Value number) {
      Indices loops = gpu.decode(number, serial, base);
      Indices position = find(loops).first;
      Value end = gpu.scalars.getIndex(GpuEmitter::countValues(inner));
      gpu.emitLoop(firstColumn, end, gpu.scalars.getIndex(tiles * kWarpSize),
                   {}, [&](Value column, ValueRange) {
                     gpu.applyUpdate(lookup, position,
                                     gpu.decode(column, inner, loops));
                     return Values();
                   });
    };
    Value zero = gpu.scalars.getIndex(0), end = gpu.scalars.getIndex(length);
    gpu.emitLoop(zero, end, gpu.scalars.getIndex(kWarpSize), {},
                 [&](Value first, ValueRange) {
                   forEachVoter(gpu, isOwn(gpu.add(first, lane)),
                                [&](Value i) { apply(gpu.add(first, i)); });
                   return Values();
                 });
  });
}

void spmd::emitGpuScatter(GpuEmitter &gpu) {
  Lookup lookup(gpu.task.op);
  ArrayRef<int64_t> sizes = lookup.sizes;
  Shape parallel = getLoops(sizes.size(), [&](int64_t loop) {
    return !llvm::is_contained(lookup.serial, loop);
  });
  int64_t width = countPoints(parallel, sizes),
          length = countPoints(lookup.serial, sizes);
  if (length > kWarpSize && width > 0 &&
      width < GpuEmitter::kFullOccupancy / 4) {
    int64_t tiles =
        llvm::divideCeil(countPoints(lookup.inner, sizes), kWarpSize);
    int64_t spare = GpuEmitter::kFullOccupancy /
                    (countPoints(lookup.batch, sizes) * tiles * kWarpSize);
    // Each owner reads all the indices, so it should get a few updates.
    return emitByWarps(
        gpu, lookup,
        llvm::bit_floor<uint64_t>(std::clamp<int64_t>(spare, 1, length / 8)),
        tiles);
  }
  gpu.forEachThread(width, [&](Value thread) {
    Indices loops = gpu.decode(thread, GpuEmitter::getDigits(parallel, sizes),
                               gpu.getZeros(sizes.size()));
    gpu.emitNest(lookup.serial, sizes, loops, [&] {
      auto [position, isInside] = gpu.elements.getTablePosition(
          lookup.table, lookup.indices, lookup.maps, loops);
      gpu.emitIf(isInside, [&] { gpu.applyUpdate(lookup, position, loops); });
    });
  });
}
