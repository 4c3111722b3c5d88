//===- RowCounters.cpp - Give a loop the form of a scan -------------------===//
//
// JAX's `scan` carries its counter as a tensor, and reads and writes rows of
// stacks by it. Later passes know layers by that form. A loop that is written
// by hand slices its stacks by the induction variable instead.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

/// The rows that `op` reaches, if it slices another whole one in each
/// iteration.
static std::optional<Progression> matchRows(scf::ForOp loop, Operation &op) {
  if (!isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op))
    return std::nullopt;
  auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
  ArrayRef<int64_t> table =
      getShape(op.getOperand(isa<tensor::InsertSliceOp>(op)));
  if (table.empty() || !slice.isDynamicOffset(0) || !slice.hasUnitStride() ||
      slice.getStaticSizes() != ArrayRef(stackShape(1, table.drop_front())))
    return std::nullopt;
  std::optional<Progression> rows =
      matchInEachIteration(loop, slice.getDynamicOffset(0));
  return rows && rows->step != 0 ? rows : std::nullopt;
}

static void replaceSlice(Operation *op, Value counter) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value result;
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    result = buildRowWrite(b, insert.getDest(), counter,
                           buildReshape(b, insert.getSource(),
                                        insert.getStaticSizes().drop_front()));
  else
    result = buildReshape(b, buildRowRead(b, op->getOperand(0), counter),
                          getShape(op->getResult(0)));
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

static void carryCounters(scf::ForOp loop) {
  std::map<std::pair<int64_t, int64_t>, SmallVector<Operation *>> slices;
  for (Operation &op : *loop.getBody())
    if (std::optional<Progression> rows = matchRows(loop, op))
      slices[{rows->start, rows->step}].push_back(&op);

  IRRewriter rewriter(loop);
  for (auto &[rows, ops] : slices) {
    ImplicitLocOpBuilder before(loop.getLoc(), loop);
    Type type = before.getI64Type();
    auto advance = [&](OpBuilder &builder, Location loc,
                       ArrayRef<BlockArgument> counter) {
      ImplicitLocOpBuilder b(loc, builder);
      return SmallVector<Value>{buildElementwise(
          b, {}, type, {counter[0]},
          [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
            return arith::AddIOp::create(at, x[0],
                                         buildNumber(at, type, rows.second));
          })};
    };
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        rewriter, buildSplat(before, {}, before.getI64IntegerAttr(rows.first)),
        /*replaceInitOperandUsesInLoop=*/false, advance));
    for (Operation *op : ops)
      replaceSlice(op, loop.getRegionIterArgs().back());
  }
}

void spmd::carryRowCounters(func::FuncOp function) {
  walkProgram(function.front(), [](Operation *op) {
    if (getTripCount(op) > 1)
      carryCounters(cast<scf::ForOp>(op));
  });
}
