//===- Sort.cpp - A merge sort for CPUs -----------------------------------===//

#include "../Kernels.h"
#include "Spmd/Schedule/SortLayout.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;

/// With fewer elements for each that a top-k keeps, sorting all is as quick.
static constexpr int64_t kLeastPerLeader = 8;

namespace {
class SortEmitter : KernelEmitter {
public:
  SortEmitter(KernelEmitter &kernel, SortOp op)
      : KernelEmitter(kernel), op(op), layout(op),
        scratch(elements.getBase(task.targets.back())),
        zero(scalars.getIndex(0)), one(scalars.getIndex(1)) {}
  void run();

private:
  Value add(Value x, Value y) { return AddIOp::create(b, x, y); }
  Value min(Value x, Value y) { return MinSIOp::create(b, x, y); }
  void forEach(Value begin, Value end, Value stride,
               function_ref<void(Value)> body) {
    emitLoop(begin, end, stride, {}, [&](Value i, ValueRange) {
      body(i);
      return Values();
    });
  }
  Value getArray(size_t input) {
    return scalars.getAddress(
        b.getI8Type(), scratch,
        scalars.getIndex(layout.getOffset(input, layout.window)));
  }
  Values read(Value half, Value i);
  void write(Value half, Value i, ValueRange element);
  /// Merges the two runs of `width` from `start` on, which stop at `end`.
  void merge(Value from, Value to, Value start, Value width, Value end);
  /// Sorts the first `count` elements of `halves[0]`, by the passes from
  /// `firstPass` to `endPass`. Returns the halves, with them in the first.
  Values mergeAll(ValueRange halves, Value count, Value firstPass,
                  Value endPass);
  /// For a top-k of a much longer row.
  void selectLeaders(Indices row, int64_t k);
  /// Sorts the window at `start` into the results. After the first round it is
  /// there already, as two blocks that are each in order.
  void sortWindow(Indices row, Value start, bool isFirstRound);

  SortOp op;
  SortLayout layout;
  Value scratch, zero, one;
};
} // namespace

Values SortEmitter::read(Value half, Value i) {
  Values element;
  for (auto [input, type] : llvm::enumerate(layout.types))
    element.push_back(scalars.load(type, getArray(input), add(half, i)));
  return element;
}

void SortEmitter::write(Value half, Value i, ValueRange element) {
  for (auto [input, value] : llvm::enumerate(element))
    scalars.store(value, getArray(input), add(half, i));
}

void SortEmitter::merge(Value from, Value to, Value start, Value width,
                        Value end) {
  Value middle = min(add(start, width), end);
  Value stop = min(add(middle, width), end);
  Value last = SubIOp::create(b, stop, one);
  emitLoop(start, stop, one, {start, middle},
           [&](Value i, ValueRange heads) -> Values {
             Values left = read(from, min(heads[0], last));
             Values right = read(from, min(heads[1], last));
             Value leftIsDone =
                 CmpIOp::create(b, CmpIPredicate::sge, heads[0], middle);
             Value rightIsLeft =
                 CmpIOp::create(b, CmpIPredicate::slt, heads[1], stop);
             Value takesRight = OrIOp::create(
                 b, leftIsDone,
                 AndIOp::create(b, rightIsLeft, combine(right, left).front()));
             for (auto [value, other] : llvm::zip(left, right))
               value = SelectOp::create(b, takesRight, other, value);
             write(to, i, left);
             Value taken = SelectOp::create(b, takesRight, one, zero);
             return {add(heads[0], SubIOp::create(b, one, taken)),
                     add(heads[1], taken)};
           });
}

Values SortEmitter::mergeAll(ValueRange halves, Value count, Value firstPass,
                             Value endPass) {
  return emitLoop(firstPass, endPass, one, halves,
                  [&](Value pass, ValueRange half) -> Values {
                    Value width = ShLIOp::create(b, one, pass);
                    forEach(zero, count, add(width, width), [&](Value first) {
                      merge(half[0], half[1], first, width, count);
                    });
                    return {half[1], half[0]};
                  });
}

/// Each round doubles the part of the row that has been seen. It adds the
/// elements that beat the k-th so far, of which there are about k, and sorts.
void SortEmitter::selectLeaders(Indices row, int64_t k) {
  Value kept = scalars.getIndex(k), length = scalars.getIndex(layout.length);
  auto getInput = [&](Value i) {
    row[op.getDim()] = elements.addVariable(i);
    return getAll(op.getInputs(), row);
  };
  forEach(zero, kept, one, [&](Value i) { write(zero, i, getInput(i)); });
  auto runRound = [&](Value round, ValueRange halves) {
    // The first round sees nothing new, and only sorts.
    Value end = ShLIOp::create(b, kept, round);
    Value begin = MaxSIOp::create(b, ShRUIOp::create(b, end, one), kept);
    Values last = read(halves[0], scalars.getIndex(k - 1));
    Value count =
        emitLoop(begin, min(end, length), one, kept,
                 [&](Value i, ValueRange used) -> Values {
                   Values element = getInput(i);
                   write(halves[0], used[0], element);
                   Value leads = combine(element, last).front();
                   return {add(used[0], SelectOp::create(b, leads, one, zero))};
                 })
            .front();
    Value unused = math::CountLeadingZerosOp::create(
        b, scalars.convert(SubIOp::create(b, count, one), b.getI64Type()));
    return mergeAll(halves, count, zero,
                    SubIOp::create(b, scalars.getIndex(64),
                                   scalars.convert(unused, b.getIndexType())));
  };
  int64_t numRounds =
      1 + llvm::Log2_64_Ceil(llvm::divideCeil(layout.length, k));
  Values halves = emitLoop(zero, scalars.getIndex(numRounds), one,
                           {zero, length}, runRound);
  forEach(zero, kept, one, [&](Value i) {
    row[op.getDim()] = elements.addVariable(i);
    storeResults(read(halves[0], i), row);
  });
}

void SortEmitter::sortWindow(Indices row, Value start, bool isFirstRound) {
  auto moveTo = [&](Value i) {
    row[op.getDim()] = elements.addVariable(add(start, i));
  };
  Value window = scalars.getIndex(layout.window);
  auto countUpTo = [&](Value tensor) {
    Value length = scalars.getIndex(getShape(tensor)[op.getDim()]);
    return min(window, SubIOp::create(b, length, start));
  };
  Value count = countUpTo(op.getOperand(0));
  forEach(zero, count, one, [&](Value i) {
    moveTo(i);
    Values element;
    for (auto [input, target] : llvm::zip(op.getInputs(), task.targets))
      element.push_back(
          isFirstRound
              ? elements.getElement(input, row)
              : elements.load(getElementTypeOrSelf(input), target, row));
    write(zero, i, element);
  });
  Values halves =
      mergeAll({zero, window}, count,
               scalars.getIndex(isFirstRound ? 0 : layout.getBlockPass()),
               scalars.getIndex(llvm::Log2_64_Ceil(layout.window)));
  forEach(zero, countUpTo(op.getResult(0)), one, [&](Value i) {
    moveTo(i);
    storeResults(read(halves[0], i), row);
  });
}

void SortEmitter::run() {
  ArrayRef<int64_t> sizes = getShape(op.getOperand(0));
  Value length = scalars.getIndex(layout.length),
        window = scalars.getIndex(std::max<int64_t>(layout.window, 1));
  Indices row = getZeros(sizes.size());
  Shape others = getLoops(sizes.size(),
                          [&](uint64_t loop) { return loop != op.getDim(); });
  int64_t k = getShape(op.getResult(0))[op.getDim()];
  emitNest(others, sizes, row, [&] {
    if (k > 0 && kLeastPerLeader * k <= layout.length)
      return selectLeaders(row, k);
    forEach(zero, length, window, [&](Value start) {
      sortWindow(row, start, /*isFirstRound=*/true);
    });
    if (layout.numRounds == 1)
      return;
    forEach(one, scalars.getIndex(layout.numRounds), one, [&](Value round) {
      Value first = MulIOp::create(b, AndIOp::create(b, round, one),
                                   scalars.getIndex(layout.getBlockSize()));
      forEach(first, length, window, [&](Value start) {
        sortWindow(row, start, /*isFirstRound=*/false);
      });
    });
  });
}

void spmd::emitCpuSort(KernelEmitter &kernel, SortOp op) {
  SortEmitter(kernel, op).run();
}
