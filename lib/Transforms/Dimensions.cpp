//===- Dimensions.cpp - Give an op more dimensions ------------------------===//

#include "Dimensions.h"
#include "Spmd/Dialect/Attention.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// The attribute with the maps from the loops of `op`, or null if it has none.
static StringAttr getMapsName(Operation *op) {
  return isa<GenericOp>(op) ? cast<GenericOp>(op).getIndexingMapsAttrName()
         : isa<LookupOpInterface, AttentionOp>(op)
             ? StringAttr::get(op->getContext(), "maps")
             : nullptr;
}

/// Whether all the tensors of `op` but its scalars have their dimensions alike.
static bool hasCommonDims(Operation *op) {
  return isa<BarrierOp, ReduceOp, ScanOp, SortOp, tensor::ConcatOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp>(op);
}

/// Makes room for `added` whole dimensions before `position` of such an op.
static void insertDims(Operation *op, int64_t position, int64_t added) {
  auto shift = [&](int64_t dim) { return dim >= position ? dim + added : dim; };
  auto insert = [&](ArrayRef<int64_t> list, int64_t value) {
    Shape longer(list);
    longer.insert(longer.begin() + position, added, value);
    return longer;
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<ScanOp, SortOp, tensor::ConcatOp>(
          [&](auto along) { along.setDim(shift(along.getDim())); })
      .Case([&](ReduceOp reduce) {
        reduce.setDims(llvm::map_to_vector(reduce.getDims(), shift));
      })
      .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>([&](auto slice) {
        slice.setStaticOffsets(insert(slice.getStaticOffsets(), 0));
        slice.setStaticStrides(insert(slice.getStaticStrides(), 1));
      });
}

/// Makes room for `added` loops before `position` of an op with maps. `getMap`
/// takes the number of a map, and that map on the new loops.
static void insertLoops(Operation *op, unsigned position, unsigned added,
                        function_ref<AffineMap(unsigned, AffineMap)> getMap) {
  Builder b(op);
  SmallVector<AffineMap> maps;
  for (AffineMap map : op->getAttrOfType<ArrayAttr>(getMapsName(op))
                           .getAsValueRange<AffineMapAttr>())
    maps.push_back(getMap(maps.size(), map.shiftDims(added, position)));
  op->setAttr(getMapsName(op), b.getAffineMapArrayAttr(maps));
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return;
  SmallVector<Attribute> kinds(generic.getIteratorTypes().getValue());
  kinds.insert(kinds.begin() + position, added,
               linalg::IteratorTypeAttr::get(
                   b.getContext(), usesLoop(maps.back(), position)
                                       ? utils::IteratorType::parallel
                                       : utils::IteratorType::reduction));
  generic.setIteratorTypesAttr(b.getArrayAttr(kinds));
  for (auto index : generic.getBody()->getOps<linalg::IndexOp>())
    if (index.getDim() >= position)
      index.setDim(index.getDim() + added);
}

std::optional<unsigned> spmd::getSplittableFactor(Operation *op,
                                                  const ShardingRule &rule,
                                                  const TensorRule &tensor,
                                                  unsigned dim) {
  if (tensor.dims[dim].factors.size() != 1)
    return std::nullopt;
  unsigned factor = tensor.dims[dim].factors[0];
  for (const TensorRule &other :
       llvm::concat<const TensorRule>(rule.operands, rule.results))
    for (const DimRule &same : other.dims)
      if (same.kind != DimRule::Plain &&
          llvm::is_contained(same.factors, factor))
        return std::nullopt;
  Factor::Kind kind = rule.factors[factor].kind;
  bool canSplit =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case([&](GenericOp) { return kind != Factor::Whole; })
          .Case([&](LookupOpInterface lookup) {
            return rule.operands[0].isTable && !op->hasAttr(kLoadAttr) &&
                   factor < getRank(lookup.getRows().front());
          })
          .Case([&](AttentionOp attention) {
            return factor < Attention(attention).getLoop(Attention::Queries);
          })
          .Case([&](RoutedMatmulOp routed) {
            return !routed.getDispatched() && factor < getRank(routed.getIds());
          })
          .Default(hasCommonDims(op) && kind == Factor::Parallel);
  return canSplit ? std::optional(factor) : std::nullopt;
}

Shape spmd::getSplitShape(const TensorRule &tensor, unsigned factor,
                          ArrayRef<int64_t> sizes) {
  Shape shape;
  for (const DimRule &dim : tensor.dims)
    llvm::append_range(shape, llvm::is_contained(dim.factors, factor)
                                  ? sizes
                                  : ArrayRef(dim.size));
  return shape;
}

void spmd::setResultShapes(Operation *op, ArrayRef<Shape> shapes) {
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), shapes))
    result.setType(cast<RankedTensorType>(result.getType()).clone(shape));
  updateSpelledSizes(op);
}

void spmd::splitFactor(Operation *op, const ShardingRule &rule, unsigned factor,
                       ArrayRef<int64_t> sizes) {
  unsigned added = sizes.size() - 1;
  // The last of the new loops takes the place of the old one.
  AffineExpr last = getAffineDimExpr(factor + added, op->getContext());
  if (getMapsName(op))
    insertLoops(op, factor, added, [&](unsigned, AffineMap map) {
      if (std::optional<unsigned> dim = map.getResultPosition(last))
        for (unsigned i : llvm::seq(added))
          map = map.insertResult(getAffineDimExpr(factor + i, op->getContext()),
                                 *dim + i);
      return map;
    });
  else
    insertDims(op, factor, added);
  if (auto generic = dyn_cast<GenericOp>(op)) {
    for (auto index :
         llvm::to_vector(generic.getBody()->getOps<linalg::IndexOp>())) {
      if (index.getDim() != factor + added)
        continue;
      ImplicitLocOpBuilder b(index.getLoc(), index);
      Value whole = linalg::IndexOp::create(b, factor);
      for (unsigned i : llvm::seq_inclusive(1u, added)) {
        whole = arith::MulIOp::create(
            b, whole, buildNumber(b, b.getIndexType(), sizes[i]));
        whole = arith::AddIOp::create(b, whole,
                                      linalg::IndexOp::create(b, factor + i));
      }
      index.replaceAllUsesWith(whole);
      index.erase();
    }
  }
  setResultShapes(
      op, llvm::map_to_vector(rule.results, [&](const TensorRule &result) {
        return getSplitShape(result, factor, sizes);
      }));
}

Value spmd::rebuildReshape(ImplicitLocOpBuilder &b, Value value,
                           ArrayRef<int64_t> shape) {
  return isUndefined(value = skipReshapes(value))
             ? buildEmpty(b, shape, getElementTypeOrSelf(value))
             : buildReshape(b, value, shape);
}

void Batcher::add(Operation *op) {
  if (!isa<scf::ForOp>(op))
    return ops.push_back(op);
  llvm::append_range(carried, getCarried(op));
  for (Operation &inner : op->getRegion(0).front().without_terminator())
    add(&inner);
}

Batcher::Batcher(ArrayRef<Operation *> given, ValueRange inputs)
    : varying(llvm::from_range, inputs) {
  for (Operation *op : given)
    add(op);
  for (size_t known = 0;
       std::exchange(known, varying.size()) != varying.size();) {
    for (Operation *op : ops)
      if (llvm::any_of(getInputs(op),
                       [&](Value input) { return varies(input); }) &&
          batched.insert(op))
        varying.insert_range(op->getResults());
    for (const Carried &each : carried)
      if (llvm::any_of(each.sources, [&](OpOperand *source) {
            return varies(source->get());
          }))
        varying.insert_range(each.targets);
  }
}

bool Batcher::canBatch() const {
  return llvm::all_of(batched, [&](Operation *op) {
    // All of a batch share the initial values of a reduction.
    if (isa<ReduceOp, ScanOp>(op) &&
        llvm::any_of(op->getOperands().drop_front(op->getNumResults()),
                     [&](Value init) { return varies(init); }))
      return false;
    return (getMapsName(op) || hasCommonDims(op) || isReshape(op)) &&
           llvm::all_of(op->getResults(), [](Value result) {
             return getRank(result) < kMaxRank;
           });
  });
}

Value Batcher::getBatch(ImplicitLocOpBuilder &b, Value value,
                        int64_t count) const {
  if (varies(value))
    return value;
  Shape shape = stackShape(count, getShape(value));
  return isUndefined(value)
             ? buildEmpty(b, shape, getElementTypeOrSelf(value))
             : buildRearrangement(
                   b, shape,
                   {value,
                    b.getMultiDimIdentityMap(shape.size()).dropResult(0)});
}

void Batcher::batch(Operation *op, int64_t count) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto mayShare = [&](OpOperand &operand) {
    unsigned number = operand.getOperandNumber();
    if (auto generic = dyn_cast<GenericOp>(op))
      return generic.isDpsInput(&operand);
    if (auto scatter = dyn_cast<ScatterOp>(op))
      return number >= op->getNumResults() &&
             number < op->getNumOperands() - op->getNumResults();
    return isa<GatherOp>(op) ||
           (isa<ReduceOp, ScanOp>(op) && number >= op->getNumResults());
  };
  SmallVector<bool> hasBatch;
  for (OpOperand &operand : op->getOpOperands()) {
    hasBatch.push_back(varies(operand.get()) || !mayShare(operand));
    if (hasBatch.back())
      operand.set(getBatch(b, operand.get(), count));
  }
  // A scatter has one map for all its tables.
  if (isa<ScatterOp>(op))
    hasBatch.erase(hasBatch.begin(),
                   hasBatch.begin() + op->getNumResults() - 1);
  if (getMapsName(op)) {
    insertLoops(op, 0, 1, [&](unsigned i, AffineMap map) {
      return i >= hasBatch.size() || hasBatch[i]
                 ? map.insertResult(b.getAffineDimExpr(0), 0)
                 : map;
    });
  } else if (isReshape(op)) {
    int64_t rank = std::max<int64_t>(getRank(op->getOperand(0)),
                                     getRank(op->getResult(0)) + 1);
    auto groups =
        isa<tensor::ExpandShapeOp>(op)
            ? cast<tensor::ExpandShapeOp>(op).getReassociationIndices()
            : cast<tensor::CollapseShapeOp>(op).getReassociationIndices();
    for (ReassociationIndices &group : groups)
      for (int64_t &dim : group)
        ++dim;
    // A scalar's dimensions of size 1 join the batch.
    groups.insert(groups.begin(), llvm::to_vector<2>(llvm::seq<int64_t>(
                                      groups.empty() ? rank : 1)));
    op->setAttr("reassociation", getReassociationIndicesAttribute(b, groups));
  } else {
    insertDims(op, 0, 1);
  }
  op->removeDiscardableAttr(kIdAttr);
  setResultShapes(op, llvm::map_to_vector(op->getResults(), [&](Value result) {
                    return stackShape(count, getShape(result));
                  }));
}

void Batcher::run(int64_t count) {
  for (const Carried &each : carried)
    for (Value target : each.targets)
      if (varies(target))
        target.setType(cast<RankedTensorType>(target.getType())
                           .clone(stackShape(count, getShape(target))));
  for (Operation *op : ops)
    if (batched.contains(op))
      batch(op, count);
  for (const Carried &each : carried) {
    for (OpOperand *source : each.sources) {
      ImplicitLocOpBuilder b(source->getOwner()->getLoc(), source->getOwner());
      if (varies(each.targets.front()))
        source->set(getBatch(b, source->get(), count));
    }
  }
}
