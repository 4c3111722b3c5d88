//===- ShardDialect.cpp - Read upstream's shard annotations ---------------===//

#include "Normalizations.h"
#include "Spmd/Dialect/Sharding.h"

#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"

using namespace mlir;
using namespace mlir::spmd;

/// A grid numbers its axes, where a mesh names them.
static StringAttr nameAxis(MLIRContext *context, int64_t number) {
  return StringAttr::get(context, "axis" + Twine(number));
}

static LogicalResult convertGrid(shard::GridOp grid) {
  auto names =
      llvm::map_to_vector(llvm::seq(grid.getRank()), [&](int64_t number) {
        return nameAxis(grid.getContext(), number);
      });
  if (ShapedType::isDynamicShape(grid.getShape()))
    return emitError(grid.getLoc(), "expected a grid of fixed sizes");
  if (failed(MeshAttr::verify([&] { return emitError(grid.getLoc()); }, names,
                              grid.getShape())))
    return failure();
  ImplicitLocOpBuilder b(grid.getLoc(), grid);
  MeshOp::create(b, grid.getSymName(),
                 MeshAttr::get(b.getContext(), names, grid.getShape()));
  grid.erase();
  return success();
}

/// Halos and offsets say how blocks are stored, which is ours to decide.
static LogicalResult convertAnnotation(shard::ShardOp op) {
  auto source = op.getSharding().getDefiningOp<shard::ShardingOp>();
  if (!source)
    return emitError(op.getLoc(),
                     "expected a sharding that 'shard.sharding' spells out");
  MLIRContext *context = op.getContext();
  SmallVector<AxesAttr> dims;
  for (shard::GridAxesAttr numbers : source.getSplitAxes().getAxes()) {
    auto axes = llvm::map_to_vector(numbers.asArrayRef(), [&](int64_t number) {
      return AxisAttr::get(context, nameAxis(context, number), 1, 0);
    });
    dims.push_back(AxesAttr::get(context, axes, /*open=*/false));
  }
  // Upstream leaves out the last dimensions if they are whole.
  size_t rank = getRank(op.getSrc());
  while (dims.size() > rank && dims.back().getAxes().empty())
    dims.pop_back();
  dims.resize(std::max(dims.size(), rank), AxesAttr::get(context, {}, false));
  auto sharding = ShardingAttr::get(context, source.getGridAttr(), dims,
                                    /*anyRank=*/false, {}, Combiner::Sum, {});
  if (failed(verifySharding(op, sharding, op.getType(),
                            [&] { return emitError(op.getLoc()); })))
    return failure();

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto argument = dyn_cast<BlockArgument>(op.getSrc());
  if (auto function =
          dyn_cast<func::FuncOp>(op.getSrc().getParentBlock()->getParentOp());
      argument && function && !op.getAnnotateForUsers() &&
      !function.getArgAttr(argument.getArgNumber(), kShardingAttr))
    function.setArgAttr(argument.getArgNumber(), kShardingAttr, sharding);
  op.replaceAllUsesWith(
      ConstraintOp::create(b, op.getSrc(), sharding).getResult());
  op.erase();
  return success();
}

LogicalResult spmd::convertShardAnnotations(ModuleOp module) {
  auto grids = llvm::to_vector(module.getOps<shard::GridOp>());
  if (grids.empty())
    return success();
  if (llvm::any_of(
          grids, [](shard::GridOp grid) { return failed(convertGrid(grid)); }))
    return failure();
  if (module
          .walk([](shard::ShardOp op) -> WalkResult {
            return convertAnnotation(op);
          })
          .wasInterrupted())
    return failure();
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (!isa_and_nonnull<shard::ShardDialect>(op->getDialect()))
      return success();
    if (!isa<shard::ShardingOp>(op) || !op->use_empty())
      return emitError(op->getLoc())
             << "'" << op->getName() << "' is not supported; of the 'shard' "
             << "dialect, give only grids and annotations, from before "
             << "partitioning";
    op->erase();
    return success();
  });
  return failure(walk.wasInterrupted());
}
