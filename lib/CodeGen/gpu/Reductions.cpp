//===- Reductions.cpp - Reductions, for a GPU -----------------------------===//
//
// Several lanes of a block each reduce a part, and then merge their parts in a
// tree in shared memory. If there are too few results to fill the GPU, several
// blocks take a result, and a second kernel merges theirs. Nothing is atomic,
// so replicas get the same bits.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using spmd_runtime::Extra;

static constexpr int64_t kThreads = GpuEmitter::kThreads;

namespace {
/// How `numResults` reductions of `length` items each are divided.
struct Division {
  Division(int64_t numResults, int64_t length, bool isByColumn, bool maySplit);

  int64_t numResults, length;
  /// Whether neighbouring threads take neighbouring results, and not items.
  bool isByColumn;
  /// The threads of a block, and the blocks, that share one result.
  int64_t lanes, splits = 1;
};

class BlockReducer {
public:
  explicit BlockReducer(GpuEmitter &gpu);

  /// Reduces the elements. Returns the division if it leaves parts in scratch.
  std::optional<Division> emitFirst();
  void emitSecond(const Division &first);
  void emitRow(const RowTeam &team);

private:
  using AccumulateFn =
      function_ref<Values(Value result, Value item, ValueRange)>;
  using FinishFn = function_ref<void(Value result, Value split, ValueRange)>;
  void emit(const Division &division, AccumulateFn accumulate, FinishFn finish);
  /// An item is a run of elements, which is one wide load if they are adjacent.
  GpuEmitter::Digits getItems(int64_t longestRun) const {
    return GpuEmitter::getRuns(reduced, reduction.sizes, longestRun);
  }
  Values addItem(const GpuEmitter::Digits &items, Value result, Value item,
                 Values running);
  /// What the `part`-th of `numParts` lanes makes of its items.
  Values reducePart(Value part, int64_t numParts, int64_t numItems,
                    KernelEmitter::LoopFn accumulate);
  /// Merges the `running` values of the lanes, and gives the first the total.
  void mergeLanes(const Division &division, Value lane, ValueRange running,
                  function_ref<void(ValueRange)> finish);
  Indices locate(Value result) {
    return gpu.decode(result, GpuEmitter::getDigits(kept, reduction.sizes),
                      gpu.getZeros(reduction.sizes.size()));
  }
  void finish(Value result, ValueRange totals) {
    Indices loops = locate(result);
    reduction.finish(loops,
                     reduction.merge(reduction.getInitial(loops), totals));
  }

  GpuEmitter &gpu;
  Reduction reduction;
  /// The loop that follows memory. It comes last in these, where order is free.
  std::optional<int64_t> along;
  Shape kept, reduced;
};
} // namespace

Division::Division(int64_t numResults, int64_t length, bool isByColumn,
                   bool maySplit)
    : numResults(numResults), length(length), isByColumn(isByColumn) {
  // A lane with fewer items than this spends its time merging.
  constexpr int64_t kLeastItems = 4;
  auto roundUp = [](int64_t n) -> int64_t {
    return llvm::PowerOf2Ceil(std::max<int64_t>(n, 1));
  };
  int64_t wanted = roundUp(GpuEmitter::kFullOccupancy / numResults);
  if (isByColumn)
    lanes = std::min({wanted, roundUp(length / kLeastItems),
                      kThreads / std::min<int64_t>(roundUp(numResults), 32)});
  else
    lanes = std::min({kThreads, roundUp(length),
                      std::max<int64_t>(roundUp(length / kLeastItems), 8)});
  if (maySplit && wanted >= 4 * lanes)
    splits = std::clamp<int64_t>(length / (lanes * 4 * kLeastItems), 1,
                                 wanted / lanes);
}

BlockReducer::BlockReducer(GpuEmitter &gpu)
    : gpu(gpu), reduction(gpu), along(reduction.findContiguousLoop()),
      kept(reduction.kept), reduced(reduction.reduced) {
  auto isElsewhere = [&](int64_t loop) { return loop != along; };
  std::stable_partition(kept.begin(), kept.end(), isElsewhere);
  if (reduction.isPlain)
    std::stable_partition(reduced.begin(), reduced.end(), isElsewhere);
}

void BlockReducer::mergeLanes(const Division &division, Value lane,
                              ValueRange running,
                              function_ref<void(ValueRange)> finish) {
  constexpr int64_t kRadix = 8;
  if (division.lanes == 1)
    return finish(running);
  Value shared = gpu.getSharedSlots(kThreads * running.size());
  Value thread = gpu.getThread();
  int64_t pitch = division.isByColumn ? kThreads / division.lanes : 1;
  gpu.storeSlots(running, shared, kThreads, thread);
  for (int64_t span = 1; span < division.lanes; span *= kRadix) {
    int64_t next = std::min(span * kRadix, division.lanes);
    gpu.emitBarrier();
    gpu.emitIf(gpu.isBelow(gpu.remainder(lane, next), 1), [&] {
      Values total = gpu.loadSlots(reduction.types, shared, kThreads, thread);
      for (int64_t other = span; other < next; other += span)
        total = reduction.merge(total,
                                gpu.loadSlots(reduction.types, shared, kThreads,
                                              gpu.add(thread, other * pitch)));
      if (next == division.lanes)
        return finish(total);
      gpu.storeSlots(total, shared, kThreads, thread);
    });
  }
  // The block's next turn writes the same slots.
  gpu.emitBarrier();
}

Values BlockReducer::addItem(const GpuEmitter::Digits &items, Value result,
                             Value item, Values running) {
  Indices first = gpu.decode(item, items, locate(result));
  gpu.joinAccesses([&] {
    for (const Indices &loops : GpuEmitter::getBlock(first, items[0]))
      running = reduction.accumulate(loops, running);
  });
  return running;
}

Values BlockReducer::reducePart(Value part, int64_t numParts, int64_t numItems,
                                KernelEmitter::LoopFn accumulate) {
  // Lanes take turns, unless the order of the items matters.
  Value begin = part, end = gpu.scalars.getIndex(numItems);
  if (!reduction.isPlain) {
    int64_t share = llvm::divideCeil(numItems, numParts);
    begin = gpu.multiply(begin, share);
    end = gpu.min(gpu.add(begin, share), end);
  }
  Value stride = gpu.scalars.getIndex(reduction.isPlain ? numParts : 1);
  return gpu.emitLoop(begin, end, stride, reduction.getNeutral(), accumulate);
}

void BlockReducer::emit(const Division &division, AccumulateFn accumulate,
                        FinishFn finish) {
  auto [numResults, length, isByColumn, lanes, splits] = division;
  int64_t columns = kThreads / lanes, parts = lanes * splits;
  gpu.forEachBlock(
      llvm::divideCeil(numResults, columns) * splits, [&](Value block) {
        Value thread = gpu.getThread();
        Value lane = isByColumn ? gpu.divide(thread, columns)
                                : gpu.remainder(thread, lanes);
        Value column = isByColumn ? gpu.remainder(thread, columns)
                                  : gpu.divide(thread, lanes);
        int64_t tiles = llvm::divideCeil(numResults, columns);
        Value split = gpu.divide(block, tiles);
        Value wanted =
            gpu.add(gpu.multiply(gpu.remainder(block, tiles), columns), column);
        // A thread past the end repeats the last result, to reach the barriers.
        Value result = gpu.min(wanted, numResults - 1);

        Values running =
            reducePart(gpu.add(gpu.multiply(split, lanes), lane), parts, length,
                       [&](Value item, ValueRange values) {
                         return accumulate(result, item, values);
                       });
        mergeLanes(division, lane, running, [&](ValueRange totals) {
          gpu.emitIf(gpu.isBelow(wanted, numResults),
                     [&] { finish(result, split, totals); });
        });
      });
}

std::optional<Division> BlockReducer::emitFirst() {
  ArrayRef<int64_t> sizes = reduction.sizes;
  int64_t numResults = countPoints(kept, sizes),
          length = countPoints(reduced, sizes);
  if (!reduction.isAssociative() || length <= 4 || numResults == 0 ||
      reduction.types.size() > GpuEmitter::kMostSharedValues) {
    gpu.forEachThread(numResults, [&](Value result) {
      Indices loops = locate(result);
      reduction.finish(
          loops,
          gpu.emitNest(reduction.reduced, sizes, loops,
                       reduction.getInitial(loops), [&](ValueRange values) {
                         return reduction.accumulate(loops, values);
                       }));
    });
    return std::nullopt;
  }

  GpuEmitter::Digits items =
      getItems(numResults * length < GpuEmitter::kFullOccupancy / 4 ? 1 : 8);
  Division division(numResults, GpuEmitter::countValues(items),
                    along && llvm::is_contained(kept, *along),
                    /*maySplit=*/true);
  auto accumulate = [&](Value result, Value item, ValueRange running) {
    return addItem(items, result, item, running);
  };
  if (division.splits == 1) {
    emit(division, accumulate, [&](Value result, Value, ValueRange totals) {
      finish(result, totals);
    });
    return std::nullopt;
  }
  int64_t numParts = numResults * division.splits;
  gpu.launch.scratchBytes = 8 * numParts * reduction.types.size();
  emit(division, accumulate, [&](Value result, Value split, ValueRange totals) {
    gpu.storeSlots(totals, gpu.elements.getExtra(Extra::Scratch), numParts,
                   gpu.add(gpu.multiply(result, division.splits), split));
  });
  return division;
}

void BlockReducer::emitSecond(const Division &first) {
  auto accumulate = [&](Value result, Value split, ValueRange running) {
    return reduction.merge(
        running,
        gpu.loadSlots(reduction.types, gpu.elements.getExtra(Extra::Scratch),
                      first.numResults * first.splits,
                      gpu.add(gpu.multiply(result, first.splits), split)));
  };
  emit({first.numResults, first.splits, /*isByColumn=*/false,
        /*maySplit=*/false},
       accumulate,
       [&](Value result, Value, ValueRange totals) { finish(result, totals); });
}

void BlockReducer::emitRow(const RowTeam &team) {
  kept = reduction.getResultOrder();
  GpuEmitter::Digits items = getItems(/*longestRun=*/8);
  Division division(gpu.task.numRows, GpuEmitter::countValues(items),
                    /*isByColumn=*/false, /*maySplit=*/false);
  division.lanes = team.lanes;
  Values running = reducePart(team.lane, team.lanes, division.length,
                              [&](Value item, ValueRange values) {
                                return addItem(items, team.row, item, values);
                              });
  mergeLanes(division, team.lane, running, [&](ValueRange totals) {
    gpu.emitIf(team.isInside, [&] { finish(team.row, totals); });
  });
}

void spmd::emitGpuRowReduction(GpuEmitter &gpu, const RowTeam &team) {
  BlockReducer(gpu).emitRow(team);
}

void spmd::emitGpuReduction(AddKernelFn addKernel) {
  std::optional<Division> first;
  addGpuKernel(addKernel,
               [&](GpuEmitter &gpu) { first = BlockReducer(gpu).emitFirst(); });
  if (first)
    addGpuKernel(addKernel, [&](GpuEmitter &gpu) {
      BlockReducer(gpu).emitSecond(*first);
    });
}
