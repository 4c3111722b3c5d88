//===- MapOps.cpp - An op, for all devices at once ------------------------===//

#include "Mapper.h"
#include "Spmd/Dialect/Attention.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;
using Values = RegionMapper::Values;

static Shape prepend(Shape first, ArrayRef<int64_t> rest) {
  llvm::append_range(first, rest);
  return first;
}

AffineMap RegionMapper::extend(AffineMap map, AxisSet own, AxisSet all) const {
  Labels loops = mesh.getLabels(all);
  map = map.shiftDims(loops.size());
  for (auto [position, axis] : llvm::enumerate(mesh.getLabels(own)))
    map = map.insertResult(
        b.getAffineDimExpr(llvm::find(loops, axis) - loops.begin()), position);
  return map;
}

Operation *RegionMapper::cloneAlong(Operation *op, AxisSet set,
                                    unsigned shared) {
  Values operands;
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    bool isShared = i + shared >= op->getNumOperands();
    if (isShared && varying.lookup(operand))
      refuse(op, "an initial value that differs between devices");
    operands.push_back(get(operand, isShared ? varying.lookup(operand) : set));
  }
  Operation *copy = b.clone(*op, mapping);
  copy->setOperands(operands);
  for (auto [result, original] :
       llvm::zip(copy->getResults(), op->getResults()))
    result.setType(getType(original));
  return copy;
}

Labeled RegionMapper::mapManualOp(Operation *op) {
  AxisSet set = varying.lookup(op->getResult(0));
  if (isNamed(op, kCoordinateOp)) {
    Labels axes = mesh.getLabels(set);
    auto element = [&](At &at, ValueRange) -> Value {
      using namespace arith;
      auto number = [&](int64_t value) {
        return buildNumber(at, at.getIndexType(), value);
      };
      auto getAttr = [&](StringRef name) {
        return number(op->getAttrOfType<IntegerAttr>(name).getInt());
      };
      Value device = number(0);
      for (auto [dim, axis] : llvm::enumerate(axes))
        device =
            AddIOp::create(at, device,
                           MulIOp::create(at, linalg::IndexOp::create(at, dim),
                                          number(mesh.strides[axis.name])));
      device = RemUIOp::create(
          at, DivUIOp::create(at, device, getAttr("stride")), getAttr("size"));
      return IndexCastOp::create(at, at.getI32Type(), device);
    };
    return {buildElementwise(b, getSizes(axes), b.getI32Type(), {}, element),
            axes};
  }
  Value operand = op->getOperand(0);
  if (isManualCollective(op)) {
    const Peers &joined = varying.getPeers(op);
    AxisSet all = varying.lookup(operand) | ManualMesh::getSet(joined.axes);
    AxisSet group = ManualMesh::getSet(joined.axes);
    auto pinTerms = [&](Value total, Combiner combiner) {
      return joined.order.empty() && group
                 ? pin(total, all & ~group, {}, group, combiner)
                 : total;
    };
    return joined.apply(
        b, op, {pin(get(operand, all), all), getLabels(all, getShape(operand))},
        pinTerms);
  }
  Labeled value = label(operand);
  for (auto [dim, size] : llvm::enumerate(
           getShape(isNamed(op, kEnterOp) ? op->getResult(0) : operand))) {
    Labels parts = mesh.getSplit(op, dim);
    if (parts.empty())
      continue;
    parts.push_back(Label::ofDim(dim, size));
    value = isNamed(op, kEnterOp) ? value.split(b, parts.back().name, parts)
                                  : value.merge(b, parts, parts.back().name);
  }
  return value;
}

Values RegionMapper::mapGeneric(linalg::GenericOp op, AxisSet set) {
  SmallVector<Access> inputs, outputs;
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    bool isInput = inputs.size() < op.getInputs().size();
    AxisSet own = isInput ? varying.lookup(operand) : set;
    (isInput ? inputs : outputs)
        .emplace_back(get(operand, own), extend(map, own, set));
  }
  unsigned count = llvm::popcount(set);
  linalg::GenericOp mapped = buildGeneric(
      b, count + op.getNumLoops(), inputs, outputs, [&](At &at, ValueRange x) {
        mapping.map(op.getBody()->getArguments(), x);
        for (Operation &inner : op.getBody()->without_terminator())
          if (auto index = dyn_cast<linalg::IndexOp>(at.clone(inner, mapping)))
            index.setDim(index.getDim() + count);
        return llvm::map_to_vector(
            op.getBody()->back().getOperands(),
            [&](Value value) { return mapping.lookupOrDefault(value); });
      });
  if (Attribute flag = op->getDiscardableAttr(kFullPrecisionAttr))
    mapped->setDiscardableAttr(kFullPrecisionAttr, flag);
  return mapped.getResults();
}

Values RegionMapper::mapLookup(LookupOpInterface op, AxisSet set) {
  Operation *copy = cloneAlong(op, set);
  SmallVector<AffineMap> maps = getLookupMaps(op);
  // What all the instances share is not copied for each.
  auto share = [&](OpOperand &use, AffineMap &map) {
    AxisSet own = varying.lookup(use.get());
    copy->setOperand(use.getOperandNumber(), get(use.get(), own));
    map = extend(map, own, set);
  };
  for (auto [use, map] :
       llvm::zip(op.getIndicesMutable(), llvm::drop_begin(maps)))
    share(use, map);
  if (isa<GatherOp>(op))
    share(op->getOpOperand(0), maps[0]);
  else
    maps[0] = extend(maps[0], set, set);
  copy->setAttr("maps", b.getAffineMapArrayAttr(maps));
  return copy->getResults();
}

Values RegionMapper::mapAttention(AttentionOp op, AxisSet set) {
  Attention attention(op);
  for (unsigned role : attention.getOperandRoles())
    attention.tensors[role].value = get(attention.tensors[role].value, set);
  for (Attention::Tensor &tensor : attention.tensors)
    if (tensor.map)
      tensor.map = extend(tensor.map, set, set);
  return attention.build(b).getResults();
}

Values RegionMapper::mapOpaque(OpaqueOp op, AxisSet set) {
  auto copy = cast<OpaqueOp>(cloneAlong(op, set));
  int64_t count = llvm::popcount(set);
  copy.setFactorsAttr(b.getArrayAttr(llvm::map_to_vector(
      op.getFactors().getAsRange<DenseI64ArrayAttr>(),
      [&](ArrayRef<int64_t> factors) -> Attribute {
        Shape all = llvm::to_vector(llvm::seq(count));
        for (int64_t factor : factors)
          all.push_back(factor < 0 ? factor : factor + count);
        return b.getDenseI64ArrayAttr(all);
      })));
  copy.setMapped(count);
  return copy.getResults();
}

Values RegionMapper::mapOp(Operation *op, AxisSet set) {
  using namespace tensor;
  Shape lead = getSizes(mesh.getLabels(set));
  int64_t count = lead.size();
  auto getFirst = [&] { return get(op->getOperand(0), set); };
  auto getResultShape = [&] {
    return prepend(lead, getShape(op->getResult(0)));
  };
  auto getStarts = [&](auto slice) {
    return prepend(Shape(count), slice.getStaticOffsets());
  };
  auto getSteps = [&](auto slice) {
    return prepend(Shape(count, 1), slice.getStaticStrides());
  };
  auto shiftDim = [&](auto summary, unsigned shared) -> Values {
    auto copy = cast<decltype(summary)>(cloneAlong(op, set, shared));
    copy.setDim(summary.getDim() + count);
    return copy->getResults();
  };
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([&](linalg::GenericOp op) { return mapGeneric(op, set); })
      .Case([&](LookupOpInterface op) { return mapLookup(op, set); })
      .Case([&](AttentionOp op) { return mapAttention(op, set); })
      .Case([&](OpaqueOp op) { return mapOpaque(op, set); })
      .Case<ExtractOp, arith::IndexCastOp>(
          [&](auto) { return Values{getFirst()}; })
      .Case<CollapseShapeOp, ExpandShapeOp>([&](auto) {
        return Values{buildReshape(b, getFirst(), getResultShape())};
      })
      .Case([&](ExtractSliceOp op) {
        return Values{buildExtractSlice(b, getFirst(), getResultShape(),
                                        getStarts(op), getSteps(op))};
      })
      .Case([&](InsertSliceOp op) {
        Value source = getFirst();
        return Values{buildInsertSlice(b, source, get(op.getDest(), set),
                                       getStarts(op), getSteps(op))};
      })
      .Case<ConcatOp, SortOp>([&](auto op) { return shiftDim(op, 0); })
      .Case([&](ScanOp op) { return shiftDim(op, op.getInits().size()); })
      .Case([&](ReduceOp op) -> Values {
        auto copy = cast<ReduceOp>(cloneAlong(op, set, op.getInits().size()));
        copy.setDims(llvm::map_to_vector(
            op.getDims(), [&](int64_t dim) { return dim + count; }));
        return copy.getResults();
      })
      .Case([&](ConstraintOp op) {
        return Values{
            pin(getFirst(), set, op.getSharding().getDims(getRank(op)))};
      })
      .Default([&](Operation *) -> Values {
        return cloneAlong(op, set)->getResults();
      });
}
