//===- Normalize.cpp - Rewrite ops into those that have rules -------------===//

#include "Normalizations.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using Values = SmallVector<Value>;

/// A tensor like `type` whose elements `body` computes from their indices.
static Value buildFromIndices(ImplicitLocOpBuilder &b, Type type,
                              ElementFn body) {
  auto tensor = cast<RankedTensorType>(type);
  return buildElementwise(
      b, tensor.getShape(), tensor.getElementType(), {},
      [&](ImplicitLocOpBuilder &at, ValueRange) {
        return body(at, llvm::map_to_vector(llvm::seq(tensor.getRank()),
                                            [&](int64_t dim) -> Value {
                                              return linalg::IndexOp::create(
                                                  at, dim);
                                            }));
      });
}

static Value buildFill(ImplicitLocOpBuilder &b, Type type, Value scalar) {
  return buildFromIndices(b, type, [&](ImplicitLocOpBuilder &at, ValueRange) {
    return convertScalarToDtype(at, at.getLoc(), scalar,
                                getElementTypeOrSelf(type), false);
  });
}

/// The indices and maps by which a gather or scatter does the work of a slice
/// whose offsets or strides are not constant.
static std::pair<Values, ArrayAttr>
getIndexing(ImplicitLocOpBuilder &b, Value table,
            OffsetSizeAndStrideOpInterface op) {
  unsigned rank = getRank(table);
  Values indices;
  SmallVector<AffineExpr> positions;
  SmallVector<AffineMap> maps(1);
  for (auto [dim, size] : llvm::enumerate(op.getStaticSizes())) {
    if (size == getShape(table)[dim]) {
      positions.push_back(b.getAffineDimExpr(dim));
      continue;
    }
    positions.push_back(b.getAffineSymbolExpr(indices.size()));
    maps.push_back(getProjection(b.getContext(), rank, dim));
    indices.push_back(buildFromIndices(
        b, RankedTensorType::get(size, b.getI64Type()),
        [&](ImplicitLocOpBuilder &at, ValueRange i) -> Value {
          auto get = [&](OpFoldResult value) {
            return getValueOrCreateConstantIndexOp(at, at.getLoc(), value);
          };
          Value step =
              arith::MulIOp::create(at, i[0], get(op.getMixedStrides()[dim]));
          return arith::IndexCastOp::create(
              at, at.getI64Type(),
              arith::AddIOp::create(at, step, get(op.getMixedOffsets()[dim])));
        }));
  }
  maps[0] = AffineMap::get(rank, indices.size(), positions, b.getContext());
  return {indices, b.getAffineMapArrayAttr(maps)};
}

static bool isStatic(OffsetSizeAndStrideOpInterface op) {
  return op.getOffsets().empty() && op.getStrides().empty();
}

static Values rewriteExtractSlice(ImplicitLocOpBuilder &b,
                                  tensor::ExtractSliceOp op) {
  ArrayRef<int64_t> sizes = op.getStaticSizes();
  if (isStatic(op) && sizes == op.getType().getShape())
    return {};
  Value slice;
  if (isStatic(op)) {
    slice = buildExtractSlice(b, op.getSource(), sizes, op.getStaticOffsets(),
                              op.getStaticStrides());
  } else {
    auto [indices, maps] = getIndexing(b, op.getSource(), op);
    slice = GatherOp::create(b, op.getType().clone(sizes), op.getSource(),
                             indices, maps);
  }
  return {buildReshape(b, slice, op.getType().getShape())};
}

static Values rewriteInsertSlice(ImplicitLocOpBuilder &b,
                                 tensor::InsertSliceOp op) {
  if (isStatic(op) && op.getStaticSizes() == getShape(op.getSource()) &&
      op.getSourceType() != op.getType())
    return {};
  Value source = buildReshape(b, op.getSource(), op.getStaticSizes());
  if (isStatic(op))
    return {buildInsertSlice(b, source, op.getDest(), op.getStaticOffsets(),
                             op.getStaticStrides())};
  auto [indices, maps] = getIndexing(b, op.getDest(), op);
  return {buildOverwrite(b, op.getDest(), indices, source, maps)};
}

static Values rewriteInsert(ImplicitLocOpBuilder &b, tensor::InsertOp op) {
  Shape ones(op.getIndices().size(), 1);
  SmallVector<OpFoldResult> units(ones.size(), b.getIndexAttr(1));
  Value element = buildFill(b, op.getType().clone(ones), op.getScalar());
  // Constant indices stay operands, since they may be out of bounds.
  return {tensor::InsertSliceOp::create(
      b, element, op.getDest(),
      llvm::to_vector_of<OpFoldResult>(op.getIndices()), units, units)};
}

static Values rewritePad(ImplicitLocOpBuilder &b, tensor::PadOp op) {
  if (!op.getLow().empty() ||
      llvm::any_of(op.getStaticLow(), [](int64_t low) { return low < 0; }) ||
      llvm::any_of(op.getStaticHigh(), [](int64_t high) { return high < 0; }))
    return {};
  Value fill = buildFromIndices(b, op.getType(),
                                [&](ImplicitLocOpBuilder &at, ValueRange i) {
                                  return inlineBody(at, *op.getBody(), i)[0];
                                });
  return {buildInsertSlice(b, op.getSource(), fill, op.getStaticLow())};
}

static Values rewriteFromElements(ImplicitLocOpBuilder &b,
                                  tensor::FromElementsOp op) {
  int64_t count = op.getElements().size();
  Value flat = buildFromIndices(
      b, op.getType().clone({count}),
      [&](ImplicitLocOpBuilder &at, ValueRange i) {
        Value result = op.getElements().front();
        for (int64_t position : llvm::seq<int64_t>(1, count))
          result = arith::SelectOp::create(
              at,
              arith::CmpIOp::create(
                  at, arith::CmpIPredicate::eq, i[0],
                  buildNumber(at, at.getIndexType(), position)),
              op.getElements()[position], result);
        return result;
      });
  return {buildReshape(b, flat, op.getType().getShape())};
}

/// An op of arith or math on whole tensors, as a generic op.
static Values rewriteElementwise(ImplicitLocOpBuilder &b, Operation *op) {
  SmallVector<Access> inputs;
  llvm::append_range(inputs,
                     llvm::make_filter_range(op->getOperands(), isTensor));
  Type type = getElementTypeOrSelf(op->getResult(0));
  return {buildElementwise(b, getShape(op->getResult(0)), type, inputs,
                           [&](ImplicitLocOpBuilder &at, ValueRange x) {
                             Operation *scalar = at.clone(*op);
                             unsigned used = 0;
                             for (OpOperand &operand : scalar->getOpOperands())
                               if (isTensor(operand.get()))
                                 operand.set(x[used++]);
                             scalar->getResult(0).setType(type);
                             return scalar->getResult(0);
                           })};
}

/// Drops the unit dimensions of an output that has more dimensions than `op`
/// has loops, whose map MLIR takes for no permutation.
static Values rewriteUnitOutputs(ImplicitLocOpBuilder &b,
                                 linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpOperand &output : op.getDpsInitsMutable()) {
    AffineMap &map = maps[output.getOperandNumber()];
    if (map.getNumResults() <= map.getNumDims())
      continue;
    ArrayRef<int64_t> whole = getShape(output.get());
    Shape shape, units;
    for (auto [dim, index] : llvm::enumerate(map.getResults())) {
      if (index == 0 && whole[dim] == 1)
        units.push_back(dim);
      else
        shape.push_back(whole[dim]);
    }
    if (units.empty())
      continue;
    map = map.dropResults(units);
    Value dest = buildReshape(b, output.get(), shape);
    auto copy = cast<linalg::GenericOp>(b.clone(*op));
    copy.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    copy->setOperand(output.getOperandNumber(), dest);
    Values results = copy.getResults();
    Value &result = results[op.getTiedOpResult(&output).getResultNumber()];
    result.setType(dest.getType());
    result = buildReshape(b, result, whole);
    return results;
  }
  return {};
}

/// What an op comes to when it has no element to make, or none to read.
static Values rewriteEmpty(ImplicitLocOpBuilder &b, Operation *op) {
  auto isEmpty = [](Value value) {
    return isTensor(value) && llvm::is_contained(getShape(value), 0);
  };
  if (op->getNumResults() != 0 && llvm::all_of(op->getResults(), isEmpty) &&
      !isa<tensor::EmptyOp>(op))
    return llvm::map_to_vector(op->getResults(), [&](Value result) {
      return buildEmpty(b, getShape(result), getElementTypeOrSelf(result));
    });
  if (llvm::none_of(op->getOperands(), isEmpty))
    return {};
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([](linalg::GenericOp generic) -> Values {
        return generic.getOutputs();
      })
      .Case([](ScatterOp scatter) -> Values { return scatter.getTables(); })
      .Case([](tensor::InsertSliceOp insert) -> Values {
        return {insert.getDest()};
      })
      .Case<GroupedMatmulOp, RoutedMatmulOp>([&](auto product) -> Values {
        return {buildSplat(b, getShape(product),
                           b.getZeroAttr(product.getType().getElementType()))};
      })
      .Case([&](GatherOp gather) -> Values {
        return {buildSplat(
            b, gather.getType().getShape(),
            getNeutralValue(Combiner::Sum, gather.getType().getElementType()))};
      })
      .Case([&](ReduceOp reduce) {
        return llvm::map_to_vector(reduce.getInits(), [&](Value init) {
          return buildRearrangement(b, getShape(op->getResult(0)), init);
        });
      })
      .Case([&](tensor::ConcatOp concat) -> Values {
        Values inputs = concat.getInputs();
        llvm::erase_if(inputs, isEmpty);
        return {tensor::ConcatOp::create(b, concat.getDim(), inputs)};
      })
      .Default(Values());
}

/// The values that replace `op`, or none if it stays.
static Values rewrite(ImplicitLocOpBuilder &b, Operation *op) {
  if (isForeign(op) && !op->hasTrait<OpTrait::Scalarizable>())
    return {};
  if (Values values = rewriteEmpty(b, op); !values.empty())
    return values;
  if (op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
      isTensor(op->getResult(0)))
    return rewriteElementwise(b, op);
  using namespace tensor;
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([&](ExtractSliceOp op) { return rewriteExtractSlice(b, op); })
      .Case([&](InsertSliceOp op) { return rewriteInsertSlice(b, op); })
      .Case([&](InsertOp op) { return rewriteInsert(b, op); })
      .Case([&](linalg::GenericOp op) -> Values {
        if (Value keyed = reduceByKeys(b, op))
          return {keyed};
        return rewriteUnitOutputs(b, op);
      })
      .Case([&](PadOp op) { return rewritePad(b, op); })
      .Case([&](FromElementsOp op) { return rewriteFromElements(b, op); })
      .Case([&](ConcatOp op) {
        return op->getNumOperands() == 1 ? Values(op.getInputs()) : Values();
      })
      .Case<CastOp, ReshapeOp>([&](auto op) -> Values {
        return {buildReshape(b, op.getSource(), getShape(op.getResult()))};
      })
      .Case([&](DimOp op) -> Values {
        std::optional<int64_t> dim = op.getConstantIndex();
        if (!dim || *dim < 0 || *dim >= getRank(op.getSource()))
          return {};
        return {buildNumber(b, op.getType(), getShape(op.getSource())[*dim])};
      })
      .Case([&](SplatOp op) -> Values {
        return {buildFill(b, op.getType(), op.getInput())};
      })
      .Case([&](linalg::FillOp op) -> Values {
        return {buildFill(b, op.getType(0), op.value())};
      })
      .Case([&](GenerateOp op) -> Values {
        return {buildFromIndices(
            b, op.getType(), [&](ImplicitLocOpBuilder &at, ValueRange i) {
              return inlineBody(at, op.getBody().front(), i)[0];
            })};
      })
      .Case([&](linalg::SoftmaxOp op) {
        op->setLoc(withAction(op.getLoc(), "softmax"));
        return *op.decomposeOperation(b);
      })
      .Case([&](ExtractOp op) -> Values {
        if (op.getIndices().empty())
          return {};
        Value element =
            buildFromIndices(b, RankedTensorType::get({}, op.getType()),
                             [&](ImplicitLocOpBuilder &at, ValueRange) {
                               return at.clone(*op)->getResult(0);
                             });
        return {ExtractOp::create(b, element, ValueRange())};
      })
      .Default(Values());
}

/// Checks that each element of each result is written by one parallel
/// iteration.
static LogicalResult verifyOutputs(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (AffineMap map : llvm::drop_begin(maps, op.getInputs().size()))
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (map != maps.back() &&
         getUnusedDimsBitVector(map) != getUnusedDimsBitVector(maps.back())))
      return emitError(op.getLoc())
             << "expected every output to be indexed by the same loops, each "
             << "once, not by " << AffineMapAttr::get(map);
  for (auto [map, output] : llvm::zip(
           llvm::drop_begin(maps, op.getInputs().size()), op.getOutputs()))
    for (auto [index, size] : llvm::zip(map.getResults(), getShape(output)))
      if (isa<AffineConstantExpr>(index) && size != 1)
        return emitError(op.getLoc(),
                         "expected the op to write all of its output; "
                         "use 'tensor.insert_slice' for a part");
  // A loop that no output uses is a reduction, whatever it is called.
  Builder b(op.getContext());
  op.setIteratorTypesAttr(b.getArrayAttr(llvm::map_to_vector(
      llvm::seq(maps.back().getNumDims()), [&](unsigned loop) -> Attribute {
        return linalg::IteratorTypeAttr::get(
            op.getContext(), usesLoop(maps.back(), loop)
                                 ? utils::IteratorType::parallel
                                 : utils::IteratorType::reduction);
      })));
  return success();
}

namespace {
/// Collects the ops that a rewrite makes, since they may need one too.
struct Worklist : RewriterBase::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    Operation *parent = op->getParentOp();
    if (parent && (isa<func::FuncOp>(parent) || isControlFlow(parent)))
      ops.push_back(op);
  }
  void notifyOperationErased(Operation *op) override {
    // Only the op in hand and the newest ones are ever erased.
    if (Operation **found = std::find(ops.begin() + next, ops.end(), op);
        found != ops.end())
      *found = nullptr;
  }
  SmallVector<Operation *> ops;
  size_t next = 0;
};
} // namespace

static LogicalResult normalizeOp(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  ImplicitLocOpBuilder b(op->getLoc(), rewriter);
  if (Values values = rewrite(b, op); !values.empty()) {
    rewriter.replaceOp(op, values);
    return success();
  }
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return success(succeeded(verifyOutputs(generic)) &&
                   succeeded(hoistTableReads(rewriter, generic)));
  if (auto map = dyn_cast<linalg::LinalgOp>(op)) {
    auto generic = linalg::GenericOp::create(
        b, op->getResultTypes(), map.getDpsInputs(), map.getDpsInits(),
        map.getIndexingMapsArray(), map.getIteratorTypesArray());
    generic.getRegion().takeBody(op->getRegion(0));
    rewriter.replaceOp(op, generic);
    return success();
  }
  if (isControlFlow(op) || op->getNumRegions() == 0)
    return success();
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (llvm::any_of(captured, isTensor))
    return emitError(op->getLoc())
           << "the body of '" << op->getName()
           << "' uses a tensor from outside; pass it as an operand";
  return success();
}

LogicalResult spmd::normalizeOps(func::FuncOp function) {
  SmallVector<Operation *> all;
  walkProgram(function.front(), [&](Operation *op) { all.push_back(op); });
  Worklist worklist;
  IRRewriter rewriter(function.getContext(), &worklist);
  for (Operation *first : all) {
    worklist.ops = {first};
    for (worklist.next = 0; worklist.next < worklist.ops.size();)
      if (Operation *op = worklist.ops[worklist.next++])
        if (failed(normalizeOp(rewriter, op)))
          return failure();
  }
  return success();
}
