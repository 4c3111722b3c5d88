//===- ExpertOps.cpp - Interpret the ops of experts -----------------------===//

#include "Interpreter.h"

using namespace mlir;
using namespace mlir::spmd;

/// A row that is in no group.
static constexpr int64_t kNoGroup = -1;

/// The group of each row, numbered through all of the batch.
static Shape findGroups(const Array &sizes, const Array *starts,
                        int64_t numRows) {
  int64_t numGroups = sizes.shape.back(),
          batch = llvm::product_of(ArrayRef(sizes.shape).drop_back());
  Shape groups(batch * numRows, kNoGroup);
  for (int64_t i : llvm::seq(batch)) {
    int64_t row = starts ? std::max<int64_t>((*starts)[i].i, 0) : 0;
    for (int64_t group : llvm::seq(i * numGroups, (i + 1) * numGroups))
      for (int64_t left = sizes[group].i; left > 0 && row < numRows; --left)
        groups[i * numRows + row++] = group;
  }
  return groups;
}

/// Visits each of the `ids` with the number of its slot. Here a row keeps its
/// place, and the spare slots follow along the last dimension.
static void forEachSlot(const Array &ids, const Array &slots,
                        function_ref<void(int64_t row, int64_t slot)> visit) {
  int64_t used = ids.shape.back(), all = slots.shape[ids.shape.size() - 1];
  for (int64_t row : llvm::seq(ids.size()))
    visit(row, row / used * all + row % used);
}

void Interpreter::multiplyGroups(Operation *op, ArrayRef<int64_t> groups,
                                 bool sumsRows, bool isTransposed) {
  Array lhs = getArray(op->getOperand(0)), rhs = getArray(op->getOperand(1)),
        result(getShape(op->getResult(0)));
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  int64_t depth = lhs.shape.back(), width = result.shape.back();
  for (auto [row, group] : llvm::enumerate(groups)) {
    for (int64_t k : llvm::seq(group == kNoGroup ? 0 : depth)) {
      for (int64_t n : llvm::seq(width)) {
        int64_t inRows = row * width + n,
                inMatrices = group * depth * width +
                             (isTransposed ? n * depth + k : k * width + n);
        Scalar x = lhs[row * depth + k],
               y = rhs[sumsRows ? inRows : inMatrices],
               &sum = result[sumsRows ? inMatrices : inRows];
        sum = isFloat ? Scalar{.f = sum.f + x.f * y.f}
                      : Scalar{.i = int64_t(sum.i + uint64_t(x.i) * y.i)};
      }
    }
  }
  Narrower narrow = getNarrower(op->getResult(0));
  for (int64_t i : llvm::seq(result.size()))
    result[i] = narrow(result[i]);
  getArray(op->getResult(0)) = result;
}

bool Interpreter::runExpertOp(Operation *op) {
  if (auto grouped = dyn_cast<GroupedMatmulOp>(op)) {
    Array sizes = getArray(grouped.getSizes());
    multiplyGroups(
        op,
        findGroups(sizes,
                   grouped.getStart() ? &getArray(grouped.getStart()) : nullptr,
                   grouped.getNumRows()),
        grouped.sumsRows(), grouped.getTransposed());
    return true;
  }
  if (!isa<CombineOp, DispatchOp, RoutedMatmulOp>(op))
    return false;
  Array input = getArray(op->getOperand(0)),
        ids = getArray(op->getOperands().back());
  if (auto routed = dyn_cast<RoutedMatmulOp>(op)) {
    Shape groups(llvm::product_of(ArrayRef(input.shape).drop_back()), kNoGroup);
    forEachSlot(ids, input, [&](int64_t row, int64_t slot) {
      if (0 <= ids[row].i && ids[row].i < routed.getNumGroups())
        groups[slot] = ids[row].i;
    });
    multiplyGroups(op, groups, routed.getSummed(), routed.getTransposed());
    return true;
  }
  Array result(getShape(op->getResult(0)));
  bool dispatches = isa<DispatchOp>(op);
  int64_t length =
      llvm::product_of(ArrayRef(input.shape).drop_front(ids.shape.size()));
  forEachSlot(ids, dispatches ? result : input, [&](int64_t row, int64_t slot) {
    for (int64_t i : llvm::seq(length))
      result[(dispatches ? slot : row) * length + i] =
          input[(dispatches ? row : slot) * length + i];
  });
  getArray(op->getResult(0)) = result;
  return true;
}
