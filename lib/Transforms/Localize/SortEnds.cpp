//===- SortEnds.cpp - A sort of which only an end is read -----------------===//

#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// Elementwise ops on a sorted dimension, up to a slice.
struct Reader {
  SmallVector<linalg::GenericOp> chain;
  tensor::ExtractSliceOp slice;
  /// Whether the chain as a whole reverses the dimension.
  bool reverses = false;
  unsigned result;
};
} // namespace

/// For an op that maps its one input element by element, whether it reverses
/// dimension `dim`.
static std::optional<bool> matchStep(linalg::GenericOp op, unsigned dim) {
  if (!op || op->getNumOperands() != 2 || isRead(op->getOpOperand(1)) ||
      op.hasIndexSemantics() ||
      getShape(op->getOperand(0)) != getShape(op.getResult(0)))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineExpr loop = getAffineDimExpr(dim, op.getContext());
  AffineMap reversal = maps[1].replace(
      loop, getShape(op.getResult(0))[dim] - 1 - loop, op.getNumLoops(), 0);
  if (!maps[1].isIdentity() ||
      (maps[0] != maps[1] &&
       simplifyAffineMap(maps[0]) != simplifyAffineMap(reversal)))
    return std::nullopt;
  return maps[0] != maps[1];
}

/// Returns false if anything else reads `value`.
static bool findReaders(Value value, unsigned dim, Reader path,
                        SmallVectorImpl<Reader> &readers) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    Reader next = path;
    if ((next.slice = dyn_cast<tensor::ExtractSliceOp>(user))) {
      readers.push_back(next);
      return true;
    }
    next.chain.push_back(dyn_cast<linalg::GenericOp>(user));
    std::optional<bool> reverses = matchStep(next.chain.back(), dim);
    next.reverses ^= reverses.value_or(false);
    return reverses && findReaders(user->getResult(0), dim, next, readers);
  });
}

static Value buildReversal(ImplicitLocOpBuilder &b, Value tensor,
                           unsigned dim) {
  AffineExpr loop = b.getAffineDimExpr(dim);
  int64_t rank = getRank(tensor);
  return buildRearrangement(
      b, getShape(tensor),
      {tensor, b.getMultiDimIdentityMap(rank).replace(
                   loop, getShape(tensor)[dim] - 1 - loop, rank, 0)});
}

/// The first `count` elements that `op` gives, or its last ones from the end.
static ValueRange buildTop(ImplicitLocOpBuilder &b, SortOp op, int64_t count,
                           bool isLast) {
  SmallVector<Value> inputs = op.getInputs();
  Shape shape(getShape(inputs[0]));
  // A stable sort ends with the latest of equal elements.
  if (isLast)
    inputs.push_back(buildIota(
        b, shape, b.getIntegerType(shape[op.getDim()] > INT32_MAX ? 64 : 32),
        op.getDim()));
  shape[op.getDim()] = count;
  auto top = SortOp::create(
      b,
      llvm::map_to_vector(
          inputs,
          [&](Value input) -> Type {
            return cast<RankedTensorType>(input.getType()).clone(shape);
          }),
      inputs, op.getDim());
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&top.getRegion());
  std::array<SmallVector<Value>, 2> sides;
  for (SmallVector<Value> &side : sides)
    for (Value input : inputs)
      side.push_back(
          body->addArgument(getElementTypeOrSelf(input), b.getLoc()));
  auto isBefore = [&](unsigned side) {
    SmallVector<Value> pair(ArrayRef(sides[side]).drop_back(isLast));
    llvm::append_range(pair, ArrayRef(sides[!side]).drop_back(isLast));
    return inlineBody(b, op.getRegion().front(), pair)[0];
  };
  Value before = isBefore(isLast);
  if (isLast) {
    Value isLater = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt,
                                          sides[0].back(), sides[1].back());
    Value after = isBefore(0);
    before = arith::SelectOp::create(b, arith::OrIOp::create(b, before, after),
                                     before, isLater);
  }
  YieldOp::create(b, before);
  return top.getResults();
}

static bool shorten(SortOp op) {
  unsigned dim = op.getDim();
  int64_t length = getShape(op.getInputs()[0])[dim], low = length, high = 0;
  SmallVector<Reader> readers;
  for (OpResult result : op->getResults())
    if (getShape(result)[dim] != length ||
        !findReaders(result, dim, {.result = result.getResultNumber()},
                     readers))
      return false;
  for (Reader &reader : readers) {
    int64_t first = reader.slice.getStaticOffsets()[dim],
            end = first +
                  (reader.slice.getStaticSizes()[dim] - 1) *
                      reader.slice.getStaticStrides()[dim] +
                  1;
    low = std::min(low, reader.reverses ? length - end : first);
    high = std::max(high, reader.reverses ? length - first : end);
  }
  bool isLast = length - low < high;
  int64_t count = isLast ? length - low : high;
  if (readers.empty() || 2 * count > length)
    return false;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  ValueRange top = buildTop(b, op, count, isLast);
  for (Reader &reader : readers) {
    b.setInsertionPoint(reader.slice);
    Value part = top[reader.result];
    for (linalg::GenericOp step : reader.chain)
      part = buildElementwise(
          b, getShape(part), getElementTypeOrSelf(step.getResult(0)), {part},
          [&](ImplicitLocOpBuilder &at, ValueRange x) {
            return inlineBody(at, *step.getBody(), {x[0], x[0]})[0];
          });
    Shape starts(reader.slice.getStaticOffsets());
    if (isLast != reader.reverses) {
      part = buildReversal(b, part, dim);
      starts[dim] -= length - count;
    }
    reader.slice.replaceAllUsesWith(
        buildExtractSlice(b, part, reader.slice.getStaticSizes(), starts,
                          reader.slice.getStaticStrides()));
  }
  return true;
}

bool spmd::shortenSorts(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    if (auto sort = dyn_cast<SortOp>(op))
      changed |= shorten(sort);
  });
  return changed;
}
