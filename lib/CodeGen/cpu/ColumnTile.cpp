//===- ColumnTile.cpp - Running values for adjacent columns ---------------===//

#include "ColumnTile.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr int64_t kMostColumns = 1024;
/// A run this long fills its cache lines, so the loops outside it are left for
/// cores to share.
static constexpr int64_t kLongRun = 64;

ColumnTile::ColumnTile(CpuEmitter &cpu, ArrayRef<int64_t> independent,
                       size_t numColumnLoops, ArrayRef<int64_t> sizes,
                       Indices &loops)
    : cpu(cpu), loops(loops), outer(independent), tileSizes(sizes) {
  int64_t width = 1;
  while (inner.size() + 1 < numColumnLoops &&
         width * sizes[outer.back()] < kLongRun) {
    width *= std::max<int64_t>(sizes[outer.back()], 1);
    inner.insert(inner.begin(), outer.pop_back_val());
  }
  size = sizes[outer.back()];
  length = kMostColumns / width;
  tileSizes[outer.back()] = llvm::divideCeil(size, length);
  tileSizes.push_back(std::min(size, length));
}

void ColumnTile::forEach(function_ref<Values()> start,
                         function_ref<void()> body) {
  cpu.emitParallelNest(outer, tileSizes, loops, [&] {
    first = loops[outer.back()] * length;
    update([&](ValueRange) {
      Values initial = start();
      for (Value value : initial) {
        scratch.push_back(cpu.emitScratch(kMostColumns));
        types.push_back(value.getType());
      }
      return initial;
    });
    body();
  });
}

void ColumnTile::update(function_ref<Values(ValueRange)> next) {
  cpu.emitTile(first, length, size, [&](Value i) {
    AffineExpr part = cpu.elements.addVariable(i);
    loops[outer.back()] = first + part;
    cpu.emitNest(inner, tileSizes, loops, [&] {
      AffineExpr column = part;
      for (int64_t loop : inner)
        column = column * tileSizes[loop] + loops[loop];
      Value offset = cpu.elements.evaluate(column);
      Values running;
      for (auto [base, type] : llvm::zip_equal(scratch, types))
        running.push_back(cpu.scalars.load(type, base, offset));
      for (auto [i, value] : llvm::enumerate(next(running)))
        cpu.scalars.store(value, scratch[i], offset);
    });
  });
}
