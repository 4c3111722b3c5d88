//===- SortLayout.h - How a sort uses its scratch space ---------*- C++ -*-===//
//
// A merge sort needs twice its row. A long row is therefore cut into blocks,
// and sorted in its results by odd-even transposition: round 0 sorts blocks 0
// and 1, 2 and 3, and so on; round 1 merges blocks 1 and 2, 3 and 4; and after
// as many rounds as there are blocks, the row is in order. Only neighbours
// meet, so the sort stays stable.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SCHEDULE_SORTLAYOUT_H
#define SPMD_SCHEDULE_SORTLAYOUT_H

#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::spmd {

struct SortLayout {
  explicit SortLayout(SortOp op)
      : length(getShape(op.getOperand(0))[op.getDim()]), window(length) {
    // Less scratch than this is not worth the further rounds.
    constexpr int64_t kSmallScratchBytes = 4 << 20;
    // It keeps the scratch under two thirds of the row, in at most 12 rounds.
    constexpr int64_t kLeastBlocks = 6;
    for (Value input : op.getInputs())
      types.push_back(getElementTypeOrSelf(input));
    // The results of a top-k have no room for the row.
    if (getScratchBytes(length) > kSmallScratchBytes &&
        op.getResult(0).getType() == op.getOperand(0).getType()) {
      window = 2 * llvm::bit_floor(uint64_t(length / kLeastBlocks));
      numRounds = llvm::divideCeil(length, getBlockSize());
    }
  }

  int64_t getBlockSize() const { return window / 2; }
  /// The pass of a merge sort that merges two blocks.
  int64_t getBlockPass() const { return llvm::Log2_64(getBlockSize()); }
  /// Where an input's elements start, in bytes. It has two halves of `numSlots`
  /// each, and passes go back and forth between them.
  int64_t getOffset(size_t input, int64_t numSlots) const {
    int64_t offset = 0;
    for (Type type : ArrayRef(types).take_front(input))
      offset += llvm::alignTo(2 * numSlots * getByteWidth(type), 8);
    return offset;
  }
  int64_t getScratchBytes(int64_t numSlots) const {
    return getOffset(types.size(), numSlots);
  }

  /// Of the inputs' elements.
  SmallVector<Type> types;
  /// Of a row, and of the part of it that is in the scratch space at a time.
  int64_t length, window;
  int64_t numRounds = 1;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_SORTLAYOUT_H
