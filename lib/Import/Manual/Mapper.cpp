//===- Mapper.cpp - A shard_map region as a whole program -----------------===//

#include "Mapper.h"
#include "Spmd/Dialect/Attention.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

static bool is(Operation *op, StringRef name) {
  return op->getName().getStringRef() == name;
}

static bool isCollective(Operation *op) {
  return op->getName().getDialectNamespace() == "stablehlo";
}

/// What decides which way a branch or a `while` goes.
static Value getSelector(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return loop.getConditionOp().getCondition();
  return op->getOperand(0);
}

static bool computes(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return !generic.getInputs().empty() && !isRearrangement(generic);
  return isa<AttentionOp, GatherOp, GroupedMatmulOp, OpaqueOp, ReduceOp, ScanOp,
             ScatterOp, SortOp>(op);
}

static Shape prepend(Shape first, ArrayRef<int64_t> rest) {
  llvm::append_range(first, rest);
  return first;
}

namespace {
class Mapper {
public:
  Mapper(At &b, const ManualMesh &mesh, AxisSet manual)
      : b(b), mesh(mesh), manual(manual) {}
  LogicalResult run(Block &region, MutableArrayRef<Value> results);

private:
  /// Adds to `varying` what one sweep shows, and returns whether that is
  /// anything.
  bool analyze(Block &block);
  AxisSet getVarying(Operation *op) const;
  AxisSet getAxes(Operation *op) const {
    return ManualMesh::getSet(
        mesh.getLabels(op->getAttrOfType<AxesAttr>("axes")));
  }
  /// The axes that `op` splits dimension `dim` of a tensor by.
  Labels getSplit(Operation *op, unsigned dim) const {
    return mesh.getLabels(
        op->getAttrOfType<ShardingAttr>("sharding").getDims()[dim],
        getAxes(op));
  }

  Labels getLabels(AxisSet set, ArrayRef<int64_t> shape) const;
  Labeled label(Value original) const;
  /// The instances of `original`, along all of `set`. Those of a scalar are a
  /// tensor.
  Value get(Value original, AxisSet set);
  /// Each of `originals`, along the axes of its counterpart in `targets`.
  Values getLike(ValueRange originals, ValueRange targets);
  Type getType(Value original) const;
  /// `map`, with a first loop for each axis of `all`, and a first result for
  /// each of `own`.
  AffineMap extend(AffineMap map, AxisSet own, AxisSet all) const;
  Value pin(Value tensor, AxisSet set, ArrayRef<AxesAttr> dims = {},
            AxisSet pending = 0, Combiner combiner = Combiner::Sum);
  /// `yes` where the instance of `condition` holds, and else `no`, both along
  /// `set`.
  Value select(const Labeled &condition, Value yes, Value no, AxisSet set);

  Values mapBlock(Block &block, ValueRange arguments, ValueRange targets);
  Values mapOp(Operation *op, AxisSet set);
  Labeled mapManualOp(Operation *op);
  Values mapGeneric(linalg::GenericOp op, AxisSet set);
  Values mapLookup(LookupOpInterface op, AxisSet set);
  Values mapAttention(AttentionOp op, AxisSet set);
  Values mapOpaque(OpaqueOp op, AxisSet set);
  Values mapControlFlow(Operation *op);
  Values mapVaryingBranch(Operation *op);
  Values mapVaryingWhile(scf::WhileOp op);
  /// A copy of `op` on its operands along `set`, but for its last `shared`
  /// ones.
  Operation *cloneAlong(Operation *op, AxisSet set, unsigned shared = 0);
  void refuse(Operation *op, StringRef what);

  At &b;
  const ManualMesh &mesh;
  AxisSet manual;
  DenseMap<Value, AxisSet> varying;
  DenseMap<Operation *, Peers> peersOf;
  IRMapping mapping;
  bool hasFailed = false;
};
} // namespace

void Mapper::refuse(Operation *op, StringRef what) {
  if (!std::exchange(hasFailed, true))
    emitError(op->getLoc())
        << "in a shard_map region, " << what << " is not supported";
}

AxisSet Mapper::getVarying(Operation *op) const {
  AxisSet set = 0;
  for (Value input : getInputs(op))
    set |= varying.lookup(input);
  if (is(op, kEnterOp))
    for (unsigned dim : llvm::seq(getRank(op->getOperand(0))))
      set |= ManualMesh::getSet(getSplit(op, dim));
  if (is(op, kExitOp))
    set &= ~getAxes(op);
  if (is(op, kCoordinateOp)) {
    int64_t stride = op->getAttrOfType<IntegerAttr>("stride").getInt(),
            end = stride * op->getAttrOfType<IntegerAttr>("size").getInt();
    for (Label axis : mesh.getLabels(~0u))
      if (int64_t own = mesh.strides[axis.name];
          own % end != 0 && stride % (own * axis.size) != 0)
        set |= ManualMesh::getSet(axis);
  }
  return isCollective(op) ? peersOf.at(op).getVarying(op, set) : set;
}

bool Mapper::analyze(Block &block) {
  bool hasChanged = false;
  auto add = [&](ValueRange values, AxisSet set) {
    for (Value value : values) {
      AxisSet &known = varying[value];
      hasChanged |= (set & ~known) != 0;
      known |= set;
    }
  };
  walkProgram(block, [&](Operation *op) {
    if (!isControlFlow(op))
      return add(op->getResults(), getVarying(op));
    for (const Carried &carried : getCarried(op)) {
      AxisSet set = varying.lookup(getSelector(op));
      for (OpOperand *source : carried.sources)
        set |= varying.lookup(source->get());
      add(carried.targets, set);
    }
  });
  return hasChanged;
}

Labels Mapper::getLabels(AxisSet set, ArrayRef<int64_t> shape) const {
  Labels labels = mesh.getLabels(set);
  for (auto [dim, size] : llvm::enumerate(shape))
    labels.push_back(Label::ofDim(dim, size));
  return labels;
}

static ArrayRef<int64_t> getShapeOrNone(Value value) {
  return isTensor(value) ? getShape(value) : ArrayRef<int64_t>();
}

Labeled Mapper::label(Value original) const {
  return {mapping.lookupOrDefault(original),
          getLabels(varying.lookup(original), getShapeOrNone(original))};
}

Value Mapper::get(Value original, AxisSet set) {
  if (set == varying.lookup(original))
    return mapping.lookupOrDefault(original);
  return label(original)
      .arrange(b, getLabels(set, getShapeOrNone(original)))
      .tensor;
}

Values Mapper::getLike(ValueRange originals, ValueRange targets) {
  Values values;
  for (auto [original, target] : llvm::zip(originals, targets))
    values.push_back(get(original, varying.lookup(target)));
  return values;
}

Type Mapper::getType(Value original) const {
  if (!isTensor(original))
    return original.getType();
  return cast<RankedTensorType>(original.getType())
      .clone(getSizes(label(original).labels));
}

AffineMap Mapper::extend(AffineMap map, AxisSet own, AxisSet all) const {
  Labels loops = mesh.getLabels(all);
  map = map.shiftDims(loops.size());
  for (auto [position, axis] : llvm::enumerate(mesh.getLabels(own)))
    map = map.insertResult(
        b.getAffineDimExpr(llvm::find(loops, axis) - loops.begin()), position);
  return map;
}

/// Without `dims`, the planner may split the others, but not by manual axes.
Value Mapper::pin(Value tensor, AxisSet set, ArrayRef<AxesAttr> dims,
                  AxisSet pending, Combiner combiner) {
  auto spell = [&](Label axis) {
    return AxisAttr::get(b.getContext(), mesh.attr.getNames()[axis.name], 1, 0);
  };
  auto all = llvm::map_to_vector(mesh.getLabels(set), [&](Label axis) {
    return AxesAttr::get(b.getContext(), spell(axis), /*open=*/false);
  });
  llvm::append_range(all, dims);
  all.resize(getRank(tensor), AxesAttr::get(b.getContext(), {}, /*open=*/true));
  auto replicated =
      llvm::map_to_vector(mesh.getLabels(manual & ~set & ~pending), spell);
  auto partial = llvm::map_to_vector(mesh.getLabels(pending), spell);
  return ConstraintOp::create(
      b, tensor,
      ShardingAttr::get(b.getContext(), mesh.symbol, all,
                        /*anyRank=*/false, partial, combiner, replicated));
}

Value Mapper::select(const Labeled &condition, Value yes, Value no,
                     AxisSet set) {
  Labels labels = getLabels(set, getShape(yes).drop_front(llvm::popcount(set)));
  return buildElementwise(b, getShape(yes), getElementTypeOrSelf(yes),
                          {condition.arrange(b, labels).tensor, yes, no},
                          [](At &at, ValueRange x) -> Value {
                            return arith::SelectOp::create(at, x[0], x[1],
                                                           x[2]);
                          });
}

Operation *Mapper::cloneAlong(Operation *op, AxisSet set, unsigned shared) {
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

Labeled Mapper::mapManualOp(Operation *op) {
  AxisSet set = varying.lookup(op->getResult(0));
  if (is(op, kCoordinateOp)) {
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
  if (isCollective(op)) {
    const Peers &joined = peersOf.at(op);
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
           getShape(is(op, kEnterOp) ? op->getResult(0) : operand))) {
    Labels parts = getSplit(op, dim);
    if (parts.empty())
      continue;
    parts.push_back(Label::ofDim(dim, size));
    value = is(op, kEnterOp) ? value.split(b, parts.back().name, parts)
                             : value.merge(b, parts, parts.back().name);
  }
  return value;
}

Values Mapper::mapGeneric(linalg::GenericOp op, AxisSet set) {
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

Values Mapper::mapLookup(LookupOpInterface op, AxisSet set) {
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

Values Mapper::mapAttention(AttentionOp op, AxisSet set) {
  Attention attention(op);
  for (unsigned role : attention.getOperandRoles())
    attention.tensors[role].value = get(attention.tensors[role].value, set);
  for (Attention::Tensor &tensor : attention.tensors)
    if (tensor.map)
      tensor.map = extend(tensor.map, set, set);
  return attention.build(b).getResults();
}

Values Mapper::mapOpaque(OpaqueOp op, AxisSet set) {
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

Values Mapper::mapOp(Operation *op, AxisSet set) {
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

/// Each device takes its own way, so all the ways are run.
Values Mapper::mapVaryingBranch(Operation *op) {
  if (hasForeignEffects(op))
    refuse(op, "an effect in a branch that only some devices take");
  Labeled selector = label(getSelector(op));
  auto branch = dyn_cast<scf::IndexSwitchOp>(op);
  Region &otherwise = branch ? branch.getDefaultRegion() : op->getRegion(1);
  Values results = mapBlock(otherwise.front(), {}, op->getResults());
  for (auto [i, region] : llvm::enumerate(
           branch ? branch.getCaseRegions() : op->getRegions().take_front())) {
    Labeled isTaken = selector;
    if (branch)
      isTaken.tensor = buildElementwise(
          b, getShape(selector.tensor), b.getI1Type(), {selector.tensor},
          [&](At &at, ValueRange x) -> Value {
            return arith::CmpIOp::create(
                at, arith::CmpIPredicate::eq, x[0],
                buildNumber(at, x[0].getType(), branch.getCases()[i]));
          });
    for (auto [result, own, original] :
         llvm::zip(results, mapBlock(region.front(), {}, op->getResults()),
                   op->getResults()))
      result = select(isTaken, own, result, varying.lookup(original));
  }
  return results;
}

/// It runs until every device is done, and those that are keep their values.
Values Mapper::mapVaryingWhile(scf::WhileOp op) {
  if (hasForeignEffects(op))
    refuse(op, "an effect in a loop that devices leave at different times");
  Value selector = getSelector(op);
  Labels axes = label(selector).labels;
  SmallVector<Type> types =
      llvm::map_to_vector(op.getResults(), [&](Value x) { return getType(x); });
  types.push_back(RankedTensorType::get(getSizes(axes), b.getI1Type()));
  Values inits = getLike(op.getInits(), op.getBeforeArguments());
  auto loop = scf::WhileOp::create(b, types, inits, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);

  b.setInsertionPointToEnd(loop.getBeforeBody());
  mapBlock(*op.getBeforeBody(), loop.getBeforeArguments(), {});
  Values passed = getLike(op.getConditionOp().getArgs(), op.getResults());
  passed.push_back(mapping.lookup(selector));
  Value any =
      buildGeneric(b, axes.size(), {passed.back()},
                   {buildSplat(b, {}, b.getBoolAttr(false))},
                   [](At &at, ValueRange x) {
                     return Values{arith::OrIOp::create(at, x[1], x[0])};
                   })
          .getResult(0);
  scf::ConditionOp::create(b, tensor::ExtractOp::create(b, any, ValueRange()),
                           passed);

  b.setInsertionPointToEnd(loop.getAfterBody());
  ValueRange arguments = loop.getAfterArguments();
  Values next = mapBlock(*op.getAfterBody(), arguments.drop_back(),
                         op.getBeforeArguments());
  for (auto [value, old, original] :
       llvm::zip(next, arguments, op.getResults()))
    value =
        select({arguments.back(), axes}, value, old, varying.lookup(original));
  scf::YieldOp::create(b, next);
  return loop.getResults().drop_back();
}

Values Mapper::mapControlFlow(Operation *op) {
  if (varying.lookup(getSelector(op)))
    return isa<scf::WhileOp>(op) ? mapVaryingWhile(cast<scf::WhileOp>(op))
                                 : mapVaryingBranch(op);
  DenseMap<OpOperand *, AxisSet> sets;
  for (const Carried &carried : getCarried(op))
    for (OpOperand *source : carried.sources)
      sets[source] = varying.lookup(carried.targets.front());
  auto cloneAlone = [&](Operation *original) {
    Values operands =
        llvm::map_to_vector(original->getOpOperands(), [&](OpOperand &use) {
          return get(use.get(), sets.lookup(&use));
        });
    Operation *copy = b.insert(original->cloneWithoutRegions());
    copy->setOperands(operands);
    return copy;
  };
  Operation *copy = cloneAlone(op);
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, target] :
       llvm::zip(op->getRegions(), copy->getRegions())) {
    Block *block = b.createBlock(&target);
    for (BlockArgument argument : region.getArguments())
      block->addArgument(getType(argument), argument.getLoc());
    mapBlock(region.front(), block->getArguments(), {});
    cloneAlone(region.front().getTerminator());
  }
  for (auto [result, original] :
       llvm::zip(copy->getResults(), op->getResults()))
    result.setType(getType(original));
  return copy->getResults();
}

/// Returns what `block` yields, along the axes of `targets`.
Values Mapper::mapBlock(Block &block, ValueRange arguments,
                        ValueRange targets) {
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      return getLike(op.getOperands(), targets);
    b.setLoc(op.getLoc());
    Values results;
    if (isControlFlow(&op)) {
      results = mapControlFlow(&op);
    } else if (!op.isRegistered()) {
      Value result = op.getResult(0);
      results = {mapManualOp(&op).arrange(b, label(result).labels).tensor};
      if (isCollective(&op))
        results[0] = pin(results[0], varying.lookup(result));
    } else if (AxisSet set = getVarying(&op)) {
      if (llvm::any_of(getInputs(&op), [&](Value input) {
            return varying.lookup(input) &&
                   !llvm::is_contained(op.getOperands(), input);
          }))
        refuse(&op, "a body that reads a device's own value from outside");
      results = mapOp(&op, set);
    } else {
      results = b.clone(op, mapping)->getResults();
    }
    // The planner would else share out what the user has each device do.
    if (computes(&op))
      for (auto [result, original] : llvm::zip(results, op.getResults()))
        if (isa<FloatType>(getElementTypeOrSelf(result)))
          result = pin(result, varying.lookup(original));
    mapping.map(op.getResults(), results);
  }
  return {};
}

LogicalResult Mapper::run(Block &region, MutableArrayRef<Value> results) {
  WalkResult walk = region.walk([&](Operation *op) -> WalkResult {
    if (auto opaque = dyn_cast<OpaqueOp>(op))
      opaque.setOnce(false);
    if (!isCollective(op))
      return success();
    FailureOr<Peers> joined = Peers::read(op, mesh);
    peersOf[op] = joined.value_or(Peers());
    return LogicalResult(joined);
  });
  if (walk.wasInterrupted())
    return failure();
  while (analyze(region))
    continue;
  mapBlock(region, {}, {});
  for (Value &result : results)
    result = get(result, 0);
  return failure(hasFailed);
}

LogicalResult spmd::mapRegion(At &b, const ManualMesh &mesh, AxisSet manual,
                              Block &region, MutableArrayRef<Value> results) {
  return Mapper(b, mesh, manual).run(region, results);
}
