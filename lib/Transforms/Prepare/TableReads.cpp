//===- TableReads.cpp - Turn tensor.extract in a body into a gather -------===//
//
// torch-mlir writes an embedding as a generic op whose body reads the table
// with `tensor.extract`. No indexing map shows that read, so no rule could
// split it.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

namespace {
/// What a scalar in a body is computed from.
struct Cone {
  llvm::SetVector<Operation *> ops;
  llvm::SetVector<unsigned> operands;
  llvm::SmallBitVector loops;

  Cone(GenericOp op, Value value) : loops(op.getNumLoops()) {
    SmallVector<Value> work{value};
    while (!work.empty()) {
      Value next = work.pop_back_val();
      if (next.getParentBlock() != op.getBody())
        continue;
      if (auto argument = dyn_cast<BlockArgument>(next)) {
        operands.insert(argument.getArgNumber());
        loops |= ~getUnusedDimsBitVector(
            op.getIndexingMapsArray()[argument.getArgNumber()]);
      } else if (auto index = next.getDefiningOp<linalg::IndexOp>()) {
        loops.set(index.getDim());
        ops.insert(index);
      } else if (ops.insert(next.getDefiningOp())) {
        llvm::append_range(work, next.getDefiningOp()->getOperands());
      }
    }
  }
};
} // namespace

/// The map from all loops to those in `used`.
static AffineMap project(MLIRContext *context,
                         const llvm::SmallBitVector &used) {
  return getProjection(context, used.size(),
                       Shape(used.set_bits_begin(), used.set_bits_end()));
}

/// A tensor of the values that `index` takes, over the loops that it needs.
static Value buildIndices(ImplicitLocOpBuilder &b, GenericOp op, Value index,
                          const Cone &cone) {
  AffineMap map = project(b.getContext(), cone.loops);
  AffineMap inverse = inverseAndBroadcastProjectedPermutation(map);
  SmallVector<Access> inputs;
  for (unsigned i : cone.operands)
    inputs.push_back(
        {op->getOperand(i), op.getIndexingMapsArray()[i].compose(inverse)});
  auto element = [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
    IRMapping mapping;
    for (auto [i, value] : llvm::zip(cone.operands, x))
      mapping.map(op.getBody()->getArgument(i), value);
    for (Operation &inner : *op.getBody()) {
      if (!cone.ops.contains(&inner))
        continue;
      if (auto loop = dyn_cast<linalg::IndexOp>(at.clone(inner, mapping)))
        loop.setDim(*map.getResultPosition(at.getAffineDimExpr(loop.getDim())));
    }
    return arith::IndexCastOp::create(at, at.getI64Type(),
                                      mapping.lookupOrDefault(index));
  };
  return buildElementwise(b, map.compose(getLoopSizes(op)), b.getI64Type(),
                          inputs, element);
}

static LogicalResult hoist(ImplicitLocOpBuilder &b, GenericOp op,
                           tensor::ExtractOp read) {
  MLIRContext *context = b.getContext();
  Shape sizes = getLoopSizes(op);
  llvm::SmallBitVector used(sizes.size());
  SmallVector<AffineExpr> positions;
  SmallVector<Value> indices;
  SmallVector<AffineMap> maps(1);
  for (auto [index, size] :
       llvm::zip(read.getIndices(), getShape(read.getTensor()))) {
    Cone cone(op, index);
    used |= cone.loops;
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    if (loop && sizes[loop.getDim()] == size &&
        !llvm::is_contained(positions, b.getAffineDimExpr(loop.getDim()))) {
      positions.push_back(b.getAffineDimExpr(loop.getDim()));
      continue;
    }
    if (op.getNumReductionLoops() != 0 &&
        llvm::any_of(cone.operands,
                     [&](unsigned i) { return i >= op.getInputs().size(); }))
      return emitError(read.getLoc(),
                       "an index that depends on the running value "
                       "of a reduction is not supported; use a loop");
    positions.push_back(b.getAffineSymbolExpr(indices.size()));
    indices.push_back(buildIndices(b, op, index, cone));
    maps.push_back(project(context, cone.loops));
  }
  maps[0] = AffineMap::get(sizes.size(), indices.size(), positions, context);
  for (AffineMap &map : maps)
    map = compressDims(map, ~used);
  AffineMap resultMap = project(context, used);
  Value gathered = GatherOp::create(
      b, RankedTensorType::get(resultMap.compose(sizes), read.getType()),
      read.getTensor(), indices, b.getAffineMapArrayAttr(maps));

  unsigned position = op.getInputs().size();
  SmallVector<AffineMap> ownMaps = op.getIndexingMapsArray();
  ownMaps.insert(ownMaps.begin() + position, resultMap);
  op.getInputsMutable().append(gathered);
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(ownMaps));
  read.replaceAllUsesWith(
      op.getBody()->insertArgument(position, read.getType(), read.getLoc()));
  read.erase();
  return success();
}

LogicalResult spmd::hoistTableReads(RewriterBase &rewriter, GenericOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  for (Operation &inner : llvm::make_early_inc_range(*op.getBody())) {
    // Padding would trip a bounds check, and a gather needs none.
    if (isa<cf::AssertOp>(inner)) {
      inner.erase();
    } else if (auto read = dyn_cast<tensor::ExtractOp>(inner);
               read && read.getTensor().getParentBlock() != op.getBody()) {
      if (failed(hoist(b, op, read)))
        return failure();
    } else if (inner.getNumRegions() != 0 ||
               llvm::any_of(inner.getOperands(), isTensor) ||
               llvm::any_of(inner.getResults(), isTensor)) {
      return emitError(inner.getLoc())
             << "'" << inner.getName() << "' is not supported in the body of a "
             << "linalg op; use scalar ops of arith and math, and "
                "'tensor.extract'";
    }
  }
  return success();
}
