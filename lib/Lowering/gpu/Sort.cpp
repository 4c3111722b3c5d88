//===- Sort.cpp - Sorting, for a GPU --------------------------------------===//
//
// A bottom-up merge sort, with a launch for each pass, back and forth between
// two halves of the scratch space. A thread finds the one element that belongs
// at its place by a binary search of the two runs, so the sort is stable.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Dialect/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// Rows are sorted in batches that fit in this, or else one at a time.
static constexpr int64_t kMostScratchBytes = 64 << 20;

namespace {
/// One kernel of the sort of a batch of rows.
class SortEmitter {
public:
  SortEmitter(GpuEmitter &gpu, SortOp op, int64_t numRows, bool fitsScratch);

  void emitLoad(int64_t firstRow);
  /// Merges runs of 2^`pass` elements.
  void emitMerge(int64_t pass);
  void emitStore(int64_t firstRow, int64_t numPasses);

private:
  /// Where the elements are before `pass`.
  Value getHalf(int64_t pass);
  Values read(Value half, Value slot) {
    return gpu.loadSlots(types, half, numSlots, slot);
  }
  Value isBefore(ValueRange x, ValueRange y);
  /// The position of element `i` of row `row` in the operands.
  Indices locate(Value row, Value i);

  GpuEmitter &gpu;
  SortOp op;
  ArrayRef<int64_t> sizes;
  int64_t numRows, length, numSlots;
  SmallVector<Type> types;
  Value scratch;
};
} // namespace

SortEmitter::SortEmitter(GpuEmitter &gpu, SortOp op, int64_t numRows,
                         bool fitsScratch)
    : gpu(gpu), op(op), sizes(getShape(op.getOperand(0))), numRows(numRows),
      length(sizes[op.getDim()]), numSlots(numRows * length) {
  for (Value input : op.getInputs())
    types.push_back(getElementTypeOrSelf(input));
  // The schedule has room for one row.
  scratch = fitsScratch ? gpu.elements.getExtra(spmd_runtime::Extra::Scratch)
                        : gpu.elements.getBase(gpu.step.targets.back());
  gpu.launch.scratchBytes = fitsScratch ? 2 * 8 * numSlots * types.size() : 0;
}

Value SortEmitter::getHalf(int64_t pass) {
  return gpu.scalars.getAddress(
      gpu.b.getI64Type(), scratch,
      gpu.elements.addConstantParameter(pass % 2 * numSlots * types.size()));
}

Indices SortEmitter::locate(Value row, Value i) {
  Shape others = getLoops(sizes.size(),
                          [&](uint64_t loop) { return loop != op.getDim(); });
  Indices position = gpu.decode(row, GpuEmitter::getDigits(others, sizes),
                                gpu.getZeros(sizes.size()));
  position[op.getDim()] = gpu.elements.addVariable(i);
  return position;
}

void SortEmitter::emitLoad(int64_t firstRow) {
  Value first = gpu.elements.addConstantParameter(firstRow);
  gpu.forEachThread(numSlots, [&](Value slot) {
    Value row = gpu.add(first, gpu.divide(slot, length));
    gpu.storeSlots(
        gpu.getAll(op.getInputs(), locate(row, gpu.remainder(slot, length))),
        scratch, numSlots, slot);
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
    gpu.storeSlots(fromLeft, to, numSlots, slot);
  });
}

void SortEmitter::emitStore(int64_t firstRow, int64_t numPasses) {
  int64_t kept = getShape(op.getResult(0))[op.getDim()];
  Value first = gpu.elements.addConstantParameter(firstRow),
        half = getHalf(numPasses);
  gpu.forEachThread(numRows * kept, [&](Value number) {
    Value row = gpu.divide(number, kept), i = gpu.remainder(number, kept);
    Values sorted = read(half, gpu.add(gpu.multiply(row, length), i));
    gpu.storeResults(sorted, locate(gpu.add(first, row), i));
  });
}

void spmd::emitGpuSort(SortOp op, AddKernelFn addKernel) {
  ArrayRef<int64_t> sizes = getShape(op.getOperand(0));
  if (llvm::product_of(getShape(op.getResult(0))) == 0)
    return;
  int64_t length = sizes[op.getDim()], rows = llvm::product_of(sizes) / length;
  int64_t fitting = kMostScratchBytes / (2 * 8 * length * op.getNumOperands());
  int64_t batch = std::max<int64_t>(fitting, 1),
          numPasses = llvm::Log2_64_Ceil(length);
  for (int64_t first = 0; first < rows; first += batch) {
    auto add = [&](function_ref<void(SortEmitter &&)> emit) {
      addGpuKernel(addKernel, [&](GpuEmitter &gpu) {
        emit({gpu, op, std::min(batch, rows - first), fitting > 0});
      });
    };
    add([&](SortEmitter &&sort) { sort.emitLoad(first); });
    for (int64_t pass = 0; pass < numPasses; ++pass)
      add([&](SortEmitter &&sort) { sort.emitMerge(pass); });
    add([&](SortEmitter &&sort) { sort.emitStore(first, numPasses); });
  }
}
