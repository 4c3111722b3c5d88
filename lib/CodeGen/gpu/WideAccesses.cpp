//===- WideAccesses.cpp - Join loads and stores of neighbours -------------===//
//
// A GPU reaches its bandwidth only with wide accesses. LLVM would join them
// too, but not across the branches of a math function, nor once it has paired
// elements that are not aligned.
//
//===----------------------------------------------------------------------===//

#include "GpuEmitter.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr int64_t kWidestBytes = 16;

namespace {
/// Accesses of one kind whose offsets differ by constants.
struct Neighbours {
  Operation *first;
  Shape coefficients;
  /// What the part of the offset that they share is a multiple of, in bytes.
  int64_t alignment;
  /// In program order, each with its constant.
  SmallVector<std::pair<Operation *, int64_t>> accesses = {};
};
} // namespace

/// The address that `op` loads from or stores to, if it does.
static LLVM::GEPOp getAddress(Operation *op) {
  return isa<LLVM::LoadOp, LLVM::StoreOp>(op)
             ? op->getOperands().back().getDefiningOp<LLVM::GEPOp>()
             : nullptr;
}

/// Replaces the accesses of `run`, which cover `length` elements from `start`.
static void join(ArrayRef<std::pair<Operation *, int64_t>> run, int64_t start,
                 int64_t length) {
  bool loads = isa<LLVM::LoadOp>(run.front().first);
  auto [anchor, offset] = loads ? run.front() : run.back();
  ImplicitLocOpBuilder b(anchor->getLoc(), anchor);
  LLVM::GEPOp own = getAddress(anchor);
  auto type = VectorType::get(length, own.getElemType());
  Value address =
      LLVM::GEPOp::create(b, own.getType(), own.getElemType(), own,
                          ArrayRef<LLVM::GEPArg>(int32_t(start - offset)));
  int64_t bytes = length * getByteWidth(own.getElemType());
  Value vector = loads ? Value(LLVM::LoadOp::create(b, type, address, bytes))
                       : LLVM::PoisonOp::create(b, type);
  for (auto [access, position] : run) {
    Value lane = buildNumber(b, b.getI32Type(), position - start);
    if (loads)
      access->replaceAllUsesWith(
          LLVM::ExtractElementOp::create(b, vector, lane));
    else
      vector =
          LLVM::InsertElementOp::create(b, vector, access->getOperand(0), lane);
  }
  if (!loads)
    LLVM::StoreOp::create(b, vector, address, bytes);
  for (auto [access, position] : run)
    access->erase();
}

static void joinWholeRuns(Neighbours &neighbours) {
  int64_t width = getByteWidth(getAddress(neighbours.first).getElemType());
  for (int64_t length = neighbours.alignment / width; length > 1; length /= 2) {
    std::map<int64_t, SmallVector<std::pair<Operation *, int64_t>>> runs;
    for (auto access : std::exchange(neighbours.accesses, {}))
      runs[access.second & -length].push_back(access);
    for (const auto &[start, run] : runs) {
      llvm::SmallDenseSet<int64_t> covered(llvm::from_range,
                                           llvm::make_second_range(run));
      if (covered.size() == length)
        join(run, start, length);
      else
        neighbours.accesses.append(run);
    }
  }
}

void GpuEmitter::joinAccesses(function_ref<void()> emit) {
  Operation *mark = scalars.getIndex(0).getDefiningOp();
  emit();

  SmallVector<Neighbours> all;
  for (Operation *access : llvm::make_pointer_range(
           llvm::make_range(mark->getIterator(), b.getInsertionPoint()))) {
    LLVM::GEPOp address = getAddress(access);
    auto offset = address ? elements.findOffset(address->getOperands().back())
                          : std::nullopt;
    auto index = offset ? elements.getLinearForm(*offset) : std::nullopt;
    if (!index)
      continue;
    auto *found = llvm::find_if(all, [&](const Neighbours &other) {
      LLVM::GEPOp first = getAddress(other.first);
      return other.first->getName() == access->getName() &&
             first.getBase() == address.getBase() &&
             first.getElemType() == address.getElemType() &&
             other.coefficients == index->coefficients;
    });
    if (found == all.end()) {
      int64_t alignment = std::min(
          kWidestBytes, elements.schedule.getAlignment(offset->buffer));
      for (int64_t coefficient : index->coefficients)
        alignment = std::gcd(alignment,
                             coefficient * getByteWidth(address.getElemType()));
      found =
          &all.emplace_back(Neighbours{access, index->coefficients, alignment});
    }
    found->accesses.push_back({access, index->offset});
  }
  llvm::for_each(all, joinWholeRuns);
}
