//===- Upstream.cpp - Convert upstream's other tensor ops -----------------===//
//
// These come to linalg, tensor and scf by upstream's own patterns, and by a few
// of ours where it has none for tensors.
//
//===----------------------------------------------------------------------===//

#include "Normalizations.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = SmallVector<Value>;

void spmd::registerUpstreamDialects(DialectRegistry &registry) {
  registry.insert<bufferization::BufferizationDialect, memref::MemRefDialect,
                  ml_program::MLProgramDialect, shard::ShardDialect,
                  tosa::TosaDialect>();
  // Its conversion builds these, and a pass may not load a dialect.
  registry.addExtension(+[](MLIRContext *context, tosa::TosaDialect *) {
    context->loadDialect<index::IndexDialect>();
  });
}

bool spmd::isFromUpstreamDialect(Operation *op) {
  return isa_and_nonnull<bufferization::BufferizationDialect,
                         ml_program::MLProgramDialect, shard::ShardDialect,
                         tosa::TosaDialect>(op->getDialect());
}

static LogicalResult lowerPack(linalg::PackOp op, PatternRewriter &rewriter) {
  return linalg::lowerPack(rewriter, op);
}

static LogicalResult lowerUnPack(linalg::UnPackOp op,
                                 PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op);
}

/// Upstream's own conversion takes only loops that have no results.
static LogicalResult lowerForall(scf::ForallOp op, PatternRewriter &rewriter) {
  auto buildBody = [&](OpBuilder &b, Location loc, ValueRange indices,
                       ValueRange carried) {
    IRMapping mapping;
    mapping.map(op.getInductionVars(), indices);
    mapping.map(op.getRegionOutArgs(), carried);
    for (Operation &inner : op.getBody()->without_terminator())
      b.clone(inner, mapping);
    // Each insertion then reads the one before it.
    for (Operation &yielded : op.getTerminator().getYieldingOps()) {
      auto insert = cast<tensor::ParallelInsertSliceOp>(yielded);
      auto lookup = [&](ValueRange values) {
        return llvm::map_to_vector(values, [&](Value value) {
          return mapping.lookupOrDefault(value);
        });
      };
      Value dest = mapping.lookup(insert.getDest());
      mapping.map(insert.getDest(),
                  tensor::InsertSliceOp::create(
                      b, loc, dest.getType(),
                      mapping.lookupOrDefault(insert.getSource()), dest,
                      lookup(insert.getOffsets()), lookup(insert.getSizes()),
                      lookup(insert.getStrides()), insert.getStaticOffsets(),
                      insert.getStaticSizes(), insert.getStaticStrides())
                      .getResult());
    }
    scf::ValueVector next;
    for (Value output : op.getRegionOutArgs())
      next.push_back(mapping.lookup(output));
    return next;
  };
  if (!llvm::all_of(op.getTerminator().getYieldingOps(),
                    llvm::IsaPred<tensor::ParallelInsertSliceOp>))
    return failure();
  Values lows = op.getLowerBound(rewriter), highs = op.getUpperBound(rewriter),
         steps = op.getStep(rewriter);
  rewriter.replaceOp(op, scf::buildLoopNest(rewriter, op.getLoc(), lows, highs,
                                            steps, op.getOutputs(), buildBody)
                             .results);
  return success();
}

/// In the body of a tensor op, both sides are computed and one is chosen. No
/// scalar op traps, and a read outside a table gives zero.
static LogicalResult flattenBranch(scf::IfOp op, PatternRewriter &rewriter) {
  if (!isMemoryEffectFree(op) || op.getElseRegion().empty())
    return failure();
  Values yes = inlineBody(rewriter, *op.thenBlock(), {}),
         no = inlineBody(rewriter, *op.elseBlock(), {});
  for (auto [chosen, other] : llvm::zip(yes, no))
    chosen = arith::SelectOp::create(rewriter, op.getLoc(), op.getCondition(),
                                     chosen, other);
  rewriter.replaceOp(op, yes);
  return success();
}

/// The operands by which one of our lookups does the work of `tensor.gather` or
/// `tensor.scatter`. Their loops run over `shape`, which is that of the slices.
static std::tuple<Shape, Values, ArrayAttr>
getIndexing(ImplicitLocOpBuilder &b, Value table, Value coordinates,
            ArrayRef<int64_t> indexedDims) {
  if (!getElementTypeOrSelf(coordinates).isInteger(32))
    coordinates = buildElementwise(
        b, getShape(coordinates), b.getI64Type(), {coordinates},
        [](ImplicitLocOpBuilder &at, ValueRange x) {
          return convertScalarToDtype(at, at.getLoc(), x[0], at.getI64Type(),
                                      /*isUnsignedCast=*/false);
        });
  ArrayRef<int64_t> batch = getShape(coordinates).drop_back();
  Shape shape(batch), column(batch), starts(batch.size() + 1);
  column.push_back(1);
  Values indices;
  SmallVector<AffineExpr> positions;
  for (auto [dim, size] : llvm::enumerate(getShape(table))) {
    if (!llvm::is_contained(indexedDims, dim)) {
      positions.push_back(b.getAffineDimExpr(shape.size()));
      shape.push_back(size);
      continue;
    }
    positions.push_back(b.getAffineSymbolExpr(starts.back() = indices.size()));
    indices.push_back(buildReshape(
        b, buildExtractSlice(b, coordinates, column, starts), batch));
  }
  SmallVector<AffineMap> maps(
      indices.size() + 1,
      getProjection(b.getContext(), shape.size(),
                    llvm::to_vector(llvm::seq<int64_t>(batch.size()))));
  maps[0] =
      AffineMap::get(shape.size(), indices.size(), positions, b.getContext());
  return {shape, indices, b.getAffineMapArrayAttr(maps)};
}

static LogicalResult lowerGather(tensor::GatherOp op,
                                 PatternRewriter &rewriter) {
  if (hasDynamicShape(op->getOperandTypes()))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto [shape, indices, maps] =
      getIndexing(b, op.getSource(), op.getIndices(), op.getGatherDims());
  Value slices = GatherOp::create(b, op.getType().clone(shape), op.getSource(),
                                  indices, maps);
  rewriter.replaceOp(op, buildReshape(b, slices, op.getType().getShape()));
  return success();
}

static LogicalResult lowerScatter(tensor::ScatterOp op,
                                  PatternRewriter &rewriter) {
  if (hasDynamicShape(op->getOperandTypes()))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto [shape, indices, maps] =
      getIndexing(b, op.getDest(), op.getIndices(), op.getScatterDims());
  rewriter.replaceOp(op, buildOverwrite(b, op.getDest(), indices,
                                        buildReshape(b, op.getSource(), shape),
                                        maps));
  return success();
}

static LogicalResult lowerBitcast(tensor::BitcastOp op,
                                  PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getSource()).isSignlessIntOrFloat() ||
      !getElementTypeOrSelf(op.getDest()).isSignlessIntOrFloat())
    return failure();
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(),
                                                op.getSource());
  return success();
}

static LogicalResult lowerAllocation(bufferization::AllocTensorOp op,
                                     PatternRewriter &rewriter) {
  if (op.getCopy())
    rewriter.replaceOp(op, op.getCopy());
  else
    rewriter.replaceOpWithNewOp<tensor::EmptyOp>(op, op.getType(),
                                                 op.getDynamicSizes());
  return success();
}

static LogicalResult
lowerMaterialization(bufferization::MaterializeInDestinationOp op,
                     PatternRewriter &rewriter) {
  if (!op.getResult() || op.getResult().getType() != op.getSource().getType())
    return failure();
  rewriter.replaceOp(op, op.getSource());
  return success();
}

/// Exporters keep weights in globals.
template <typename LoadOp>
static LogicalResult inlineGlobal(LoadOp op, PatternRewriter &rewriter) {
  SymbolTableCollection symbols;
  ml_program::GlobalOp global = op.getGlobalOp(symbols);
  auto value = dyn_cast_or_null<ElementsAttr>(global.getValueAttr());
  if (global.getIsMutable() ||
      !arith::ConstantOp::isBuildableWith(value, op.getType()))
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, value);
  return success();
}

static bool isInTensorOp(Operation *op) {
  return op->getParentOfType<linalg::LinalgOp>() ||
         op->getParentOfType<tensor::GenerateOp>() ||
         op->getParentOfType<tensor::PadOp>();
}

/// The ops of `function` that `select` picks, but for any inside a host's op.
static SmallVector<Operation *>
collect(func::FuncOp function, function_ref<bool(Operation *)> select) {
  SmallVector<Operation *> ops;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (select(op))
      ops.push_back(op);
    return isForeign(op) && !isFromUpstreamDialect(op) ? WalkResult::skip()
                                                       : WalkResult::advance();
  });
  return ops;
}

static LogicalResult convertTosa(func::FuncOp function,
                                 ArrayRef<Operation *> ops) {
  MLIRContext *context = function.getContext();
  TypeConverter types;
  tosa::populateTosaTypeConversion(types);
  RewritePatternSet patterns(context);
  tosa::populateTosaToLinalgNamedConversionPatterns(types, &patterns, {});
  tosa::populateTosaToLinalgConversionPatterns(types, &patterns);
  tosa::populateTosaToArithConversionPatterns(&patterns);
  tosa::populateTosaToSCFConversionPatterns(&patterns);
  tosa::populateTosaToTensorConversionPatterns(types, &patterns);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return isa_and_nonnull<tosa::TosaDialect>(op->getDialect())
               ? std::nullopt
               : std::optional(true);
  });
  if (failed(applyPartialConversion(ops, target, std::move(patterns))))
    return failure();
  eraseDeadOps(function.front());
  return success();
}

/// Makes each scalar argument and result a tensor of rank 0.
static void wrapScalars(func::FuncOp function) {
  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
  for (Value argument : body.getArguments()) {
    if (!argument.getType().isSignlessIntOrIndexOrFloat())
      continue;
    argument.setType(RankedTensorType::get({}, argument.getType()));
    auto scalar = tensor::ExtractOp::create(b, argument, ValueRange());
    argument.replaceAllUsesExcept(scalar, scalar);
  }
  b.setInsertionPoint(&body.back());
  for (OpOperand &result : body.back().getOpOperands())
    if (Type type = result.get().getType(); type.isSignlessIntOrIndexOrFloat())
      result.set(tensor::FromElementsOp::create(
          b, RankedTensorType::get({}, type), result.get()));
  function.setFunctionType(b.getFunctionType(body.getArgumentTypes(),
                                             body.back().getOperandTypes()));
}

static bool needsConversion(Operation *op) {
  if (isa<scf::IfOp>(op))
    return isInTensorOp(op);
  return isFromUpstreamDialect(op) ||
         isa_and_nonnull<affine::AffineDialect>(op->getDialect()) ||
         isa<linalg::PackOp, linalg::UnPackOp, scf::ForallOp, tensor::BitcastOp,
             tensor::GatherOp, tensor::ScatterOp>(op);
}

LogicalResult spmd::convertUpstreamOps(func::FuncOp function) {
  wrapScalars(function);
  if (collect(function, needsConversion).empty())
    return success();
  // Conversions keep no attributes.
  for (Operation *op : collect(
           function, [](Operation *op) { return op->hasAttr(kShardingAttr); }))
    normalizeAnnotations(op);
  SmallVector<Operation *> tosaOps = collect(function, [](Operation *op) {
    return isa_and_nonnull<tosa::TosaDialect>(op->getDialect()) &&
           !isa<tosa::TosaDialect>(op->getParentOp()->getDialect());
  });
  if (!tosaOps.empty() && failed(convertTosa(function, tosaOps)))
    return failure();

  RewritePatternSet patterns(function.getContext());
  populateAffineToStdConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  patterns.add(::lowerPack)
      .add(::lowerUnPack)
      .add(lowerForall)
      .add(lowerGather)
      .add(lowerScatter)
      .add(lowerBitcast)
      .add(lowerAllocation)
      .add(lowerMaterialization)
      .add(inlineGlobal<ml_program::GlobalLoadOp>)
      .add(inlineGlobal<ml_program::GlobalLoadConstOp>)
      .add(+[](scf::IfOp op, PatternRewriter &rewriter) {
        return isInTensorOp(op) ? flattenBranch(op, rewriter) : failure();
      });
  return applyOpPatternsGreedily(
      collect(function, needsConversion), std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false));
}
