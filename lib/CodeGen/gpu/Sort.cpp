//===- Sort.cpp - Sorting, for a GPU --------------------------------------===//
//
// A bottom-up merge sort, with a launch for each pass, back and forth between
// two halves of the scratch space. A thread finds the one element that belongs
// at its place by a binary search of the two runs, so the sort is stable.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Schedule/SortLayout.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// Rows are sorted in batches that fit in this, or else one at a time, in
/// the windows of their layout.
static constexpr int64_t kMostScratchBytes = 64 << 20;

namespace {
/// The same `length` elements of several rows, which are sorted together.
struct Batch {
  int64_t firstRow, numRows, start, length;
};

/// One kernel of the sort of a batch.
class SortEmitter {
public:
  SortEmitter(GpuEmitter &gpu, SortOp op, Batch batch, bool fitsScratch);

  /// Reads the inputs, or after the first round the results, for `pass`.
  void emitLoad(int64_t pass, bool isFirstRound);
  /// Merges runs of 2^`pass` elements.
  void emitMerge(int64_t pass);
  void emitStore(int64_t numPasses);

private:
  /// The first slot of the half in which the elements are before `pass`.
  Value getHalf(int64_t pass) {
    return gpu.elements.addConstantParameter(pass % 2 * numSlots);
  }
  Value getArray(size_t input) {
    return gpu.scalars.getAddress(
        gpu.b.getI8Type(), scratch,
        gpu.scalars.getIndex(layout.getOffset(input, numSlots)));
  }
  Values read(Value half, Value slot);
  void write(Value half, Value slot, ValueRange element);
  Value isBefore(ValueRange x, ValueRange y);
  /// The position in the operands of element `i` of row `row` of the batch.
  Indices locate(Value row, Value i);

  GpuEmitter &gpu;
  SortOp op;
  SortLayout layout;
  int64_t numRows, length, numSlots;
  Value firstRow, start, scratch;
};
} // namespace

SortEmitter::SortEmitter(GpuEmitter &gpu, SortOp op, Batch batch,
                         bool fitsScratch)
    : gpu(gpu), op(op), layout(op), numRows(batch.numRows),
      length(batch.length), numSlots(numRows * length),
      firstRow(gpu.elements.addConstantParameter(batch.firstRow)),
      start(gpu.elements.addConstantParameter(batch.start)) {
  // The schedule has room for one window.
  scratch = fitsScratch ? gpu.elements.getExtra(spmd_runtime::Extra::Scratch)
                        : gpu.elements.getBase(gpu.task.targets.back());
  gpu.launch.scratchBytes = fitsScratch ? layout.getScratchBytes(numSlots) : 0;
}

Values SortEmitter::read(Value half, Value slot) {
  Values element;
  for (auto [input, type] : llvm::enumerate(layout.types))
    element.push_back(
        gpu.scalars.load(type, getArray(input), gpu.add(half, slot)));
  return element;
}

void SortEmitter::write(Value half, Value slot, ValueRange element) {
  for (auto [input, value] : llvm::enumerate(element))
    gpu.scalars.store(value, getArray(input), gpu.add(half, slot));
}

Indices SortEmitter::locate(Value row, Value i) {
  ArrayRef<int64_t> sizes = getShape(op.getOperand(0));
  Shape others = getLoops(sizes.size(),
                          [&](uint64_t loop) { return loop != op.getDim(); });
  Indices position =
      gpu.decode(gpu.add(firstRow, row), GpuEmitter::getDigits(others, sizes),
                 gpu.getZeros(sizes.size()));
  position[op.getDim()] = gpu.elements.addVariable(gpu.add(start, i));
  return position;
}

void SortEmitter::emitLoad(int64_t pass, bool isFirstRound) {
  Value half = getHalf(pass);
  gpu.forEachThread(numSlots, [&](Value slot) {
    Indices position =
        locate(gpu.divide(slot, length), gpu.remainder(slot, length));
    Values element;
    for (auto [input, target] : llvm::zip(op.getInputs(), gpu.task.targets))
      element.push_back(isFirstRound
                            ? gpu.elements.getElement(input, position)
                            : gpu.elements.load(getElementTypeOrSelf(input),
                                                target, position));
    write(half, slot, element);
  });
}

/// Searches agree only on a strict weak order, which a plain comparison of
/// floats is not. So where the body cannot place a NaN, it goes last.
Value SortEmitter::isBefore(ValueRange x, ValueRange y) {
  using namespace arith;
  ImplicitLocOpBuilder &b = gpu.b;
  auto isCompared = [&](size_t input) {
    return llvm::any_of(op.getRegion().getArgument(input).getUsers(),
                        llvm::IsaPred<CmpFOp, ExtFOp>);
  };
  Value isFirst = gpu.combine(x, y).front();
  Shape keys = getLoops(x.size(), isCompared);
  if (keys.empty())
    return isFirst;
  auto hasNan = [&](ValueRange element) {
    Value any = buildNumber(b, b.getI1Type(), 0);
    for (int64_t key : keys)
      any = OrIOp::create(
          b, any,
          CmpFOp::create(b, CmpFPredicate::UNO, element[key], element[key]));
    return any;
  };
  Value isDecided = XOrIOp::create(b, isFirst, gpu.combine(y, x).front());
  Value isXNan = hasNan(x);
  return SelectOp::create(b, isDecided, isFirst,
                          gpu.isBelow(isXNan, hasNan(y)));
}

void SortEmitter::emitMerge(int64_t pass) {
  ImplicitLocOpBuilder &b = gpu.b;
  auto select = [&](Value condition, Value x, Value y) -> Value {
    return arith::SelectOp::create(b, condition, x, y);
  };
  Value from = getHalf(pass), to = getHalf(pass + 1);
  Value width = gpu.elements.addConstantParameter(int64_t(1) << pass),
        numProbes = gpu.elements.addConstantParameter(pass + 1);
  gpu.forEachThread(numSlots, [&](Value slot) {
    Value i = gpu.remainder(slot, length), row = gpu.subtract(slot, i);
    // This is element `rank` of the merge of two runs.
    Value rank = gpu.both(i, gpu.add(gpu.multiply(width, 2), -1));
    Value left = gpu.subtract(i, rank);
    Value right = gpu.min(gpu.add(left, width), length);
    Value end = gpu.min(gpu.add(right, width), length);
    auto readAt = [&](Value index) {
      return read(from, gpu.add(row, gpu.min(index, length - 1)));
    };

    // Find how many of the elements before it come from the left run.
    Value least = gpu.subtract(rank, gpu.min(rank, gpu.subtract(end, right)));
    Value most = gpu.min(rank, gpu.subtract(right, left));
    Value zero = gpu.scalars.getIndex(0), one = gpu.scalars.getIndex(1);
    Value taken = gpu.emitLoop(
        zero, numProbes, one, {least, most}, [&](Value, ValueRange bounds) {
          Value middle = gpu.divide(gpu.add(bounds[0], bounds[1]), 2);
          Value next = gpu.add(middle, one);
          Values candidate = readAt(gpu.add(left, middle));
          Value isTooMany = isBefore(
              readAt(gpu.subtract(gpu.add(right, rank), next)), candidate);
          return Values{select(isTooMany, bounds[0], gpu.min(next, bounds[1])),
                        select(isTooMany, middle, bounds[1])};
        })[0];

    Value leftHead = gpu.add(left, taken),
          rightHead = gpu.subtract(gpu.add(right, rank), taken);
    Values fromLeft = readAt(leftHead), fromRight = readAt(rightHead);
    Value rightWins =
        gpu.both(gpu.isBelow(rightHead, end), isBefore(fromRight, fromLeft));
    Value isLeftOver = gpu.isBelow(leftHead, right);
    for (auto [value, other] : llvm::zip(fromLeft, fromRight))
      value = select(isLeftOver, select(rightWins, other, value), other);
    write(to, slot, fromLeft);
  });
}

void SortEmitter::emitStore(int64_t numPasses) {
  int64_t kept = std::min(length, getShape(op.getResult(0))[op.getDim()]);
  Value half = getHalf(numPasses);
  gpu.forEachThread(numRows * kept, [&](Value number) {
    Value row = gpu.divide(number, kept), i = gpu.remainder(number, kept);
    Values sorted = read(half, gpu.add(gpu.multiply(row, length), i));
    gpu.storeResults(sorted, locate(row, i));
  });
}

void spmd::emitGpuSort(SortOp op, AddKernelFn addKernel) {
  if (getNumElements(op.getResult(0)) == 0)
    return;
  SortLayout layout(op);
  int64_t length = layout.length,
          rows = getNumElements(op.getOperand(0)) / length;
  int64_t fitting = kMostScratchBytes / layout.getScratchBytes(length);
  auto sortBatch = [&](Batch batch, int64_t round) {
    auto add = [&](function_ref<void(SortEmitter &&)> emit) {
      addGpuKernel(addKernel, [&](GpuEmitter &gpu) {
        emit({gpu, op, batch, fitting > 0});
      });
    };
    int64_t pass = round == 0 ? 0 : layout.getBlockPass();
    add([&](SortEmitter &&sort) { sort.emitLoad(pass, round == 0); });
    for (; int64_t(1) << pass < batch.length; ++pass)
      add([&](SortEmitter &&sort) { sort.emitMerge(pass); });
    add([&](SortEmitter &&sort) { sort.emitStore(pass); });
  };
  for (int64_t row = 0; fitting > 0 && row < rows; row += fitting)
    sortBatch({row, std::min(fitting, rows - row), 0, length}, /*round=*/0);
  for (int64_t row = 0; fitting == 0 && row < rows; ++row)
    for (int64_t round : llvm::seq(layout.numRounds))
      for (int64_t start = round % 2 * layout.getBlockSize(); start < length;
           start += layout.window)
        sortBatch({row, 1, start, std::min(layout.window, length - start)},
                  round);
}
