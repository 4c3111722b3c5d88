//===- Collectives.cpp - All-reduce, all-gather and reduce-scatter --------===//

#include "Exporter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::spmd;

NamedAttribute spmd::getChannel(HloBuilder &b) {
  // With a channel, a collective is between partitions. XLA renumbers them.
  return {"channel_handle", b.spell("channel_handle<handle = 1, type = 1>")};
}

SmallVector<NamedAttribute> spmd::describeGroups(Exporter &exporter,
                                                 const Axes &axes) {
  HloBuilder &b = exporter.b;
  Axes all = exporter.mesh.getAxes().without(axes);
  auto type =
      RankedTensorType::get({all.getSize(), axes.getSize()}, b.getI64Type());
  all.append(axes);
  return {getChannel(b),
          {"replica_groups", b.getI64TensorAttr(all.getGroup()).reshape(type)}};
}

static SmallVector<NamedAttribute> describeGlobalGroups(Exporter &exporter,
                                                        const Axes &axes) {
  SmallVector<NamedAttribute> attrs = describeGroups(exporter, axes);
  attrs.emplace_back("use_global_device_ids", exporter.b.getUnitAttr());
  return attrs;
}

namespace {
/// How a whole tensor is cut into the blocks of a group. StableHLO cuts one
/// dimension, so blocks of several are laid along a new first one.
struct Tiling {
  Tiling(const Mesh &mesh, ArrayAttr attr, ArrayRef<int64_t> block) {
    SmallVector<Axes, 4> dims = mesh.resolve(attr);
    Shape counts, within;
    for (auto [i, axes, size] : llvm::enumerate(dims, block)) {
      if (!axes.empty()) {
        group.append(axes);
        dim = i;
        counts.push_back(split.size());
        split.push_back(axes.getSize());
      }
      within.push_back(split.size());
      split.push_back(size);
    }
    isStacked = counts.size() > 1;
    order = join({counts, within});
    part = Shape(block);
    if (isStacked) {
      dim = 0;
      part.insert(part.begin(), 1);
    }
    whole = part;
    if (!group.empty())
      whole[dim] *= group.getSize();
  }

  Value stack(HloBuilder &b, Value value) const {
    if (!isStacked)
      return value;
    return b.reshape(b.transpose(b.reshape(value, split), order), whole);
  }
  Value unstack(HloBuilder &b, Value value, ArrayRef<int64_t> shape) const {
    if (!isStacked)
      return value;
    value = b.reshape(value, applyPermutation(split, order));
    return b.reshape(b.transpose(value, invertPermutationVector(order)), shape);
  }

  Axes group;
  bool isStacked;
  /// What the call cuts, and its two shapes.
  int64_t dim = 0;
  Shape part, whole;
  /// The whole with a dimension for each count of blocks, and the permutation
  /// that brings those to the front.
  Shape split, order;
};
} // namespace

static Tiling getTiling(AllGatherOp op, const Mesh &mesh) {
  return {mesh, op.getDims(), getShape(op.getInput())};
}

SmallVector<Operation *> spmd::getJoinedCollectives(Operation *first,
                                                    const Mesh &mesh) {
  SmallVector<Operation *> ops{first};
  auto agrees = [&](Operation *op) {
    if (auto reduce = dyn_cast<AllReduceOp>(first)) {
      auto other = cast<AllReduceOp>(op);
      return reduce.getCombiner() == other.getCombiner() &&
             reduce.getGroup(mesh) == other.getGroup(mesh);
    }
    // StableHLO's reduce-scatter has one operand, and XLA combines those.
    auto gather = dyn_cast<AllGatherOp>(first);
    if (!gather)
      return false;
    Tiling own = getTiling(gather, mesh),
           other = getTiling(cast<AllGatherOp>(op), mesh);
    return own.group == other.group && own.dim == other.dim;
  };
  for (Operation *op = first->getNextNode();
       op->getName() == first->getName() &&
       cast<CollectiveOpInterface>(op).getJoined() && agrees(op) &&
       getElementTypeOrSelf(op->getResult(0)) ==
           getElementTypeOrSelf(first->getResult(0)) &&
       !llvm::is_contained(ops, op->getOperand(0).getDefiningOp());
       op = op->getNextNode())
    ops.push_back(op);
  return ops;
}

Values spmd::buildAllReduce(Exporter &exporter, ValueRange inputs,
                            const Axes &axes, Combiner combiner) {
  if (axes.empty())
    return inputs;
  Operation *call = exporter.b.emit("all_reduce", inputs, inputs.getTypes(),
                                    describeGlobalGroups(exporter, axes), 1);
  exporter.b.fillCombiner(call->getRegion(0), inputs[0].getType(), combiner);
  return call->getResults();
}

static Values exportAllGathers(Exporter &exporter, ArrayRef<Operation *> ops,
                               Values inputs) {
  HloBuilder &b = exporter.b;
  auto tilings = llvm::map_to_vector<1>(ops, [&](Operation *op) {
    return getTiling(cast<AllGatherOp>(op), exporter.mesh);
  });
  if (tilings[0].group.empty())
    return inputs;
  SmallVector<Type> types;
  for (auto [input, tiling] : llvm::zip(inputs, tilings)) {
    input = b.reshape(input, tiling.part);
    types.push_back(cast<ShapedType>(input.getType()).clone(tiling.whole));
  }
  auto attrs = describeGlobalGroups(exporter, tilings[0].group);
  attrs.emplace_back("all_gather_dim", b.getI64IntegerAttr(tilings[0].dim));
  Values results = b.emit("all_gather", inputs, types, attrs)->getResults();
  for (auto [result, tiling, op] : llvm::zip(results, tilings, ops))
    result = tiling.unstack(b, result, getShape(op->getResult(0)));
  return results;
}

static Value exportReduceScatter(Exporter &exporter, ReduceScatterOp op,
                                 Value input) {
  HloBuilder &b = exporter.b;
  Tiling tiling(exporter.mesh, op.getDims(), getShape(op));
  if (tiling.group.empty())
    return input;
  auto attrs = describeGlobalGroups(exporter, tiling.group);
  attrs.emplace_back("scatter_dimension", b.getI64IntegerAttr(tiling.dim));
  Type type = cast<ShapedType>(input.getType()).clone(tiling.part);
  Operation *call = b.emit("reduce_scatter", tiling.stack(b, input),
                           TypeRange(type), attrs, 1);
  b.fillCombiner(call->getRegion(0), type, op.getCombiner());
  return b.reshape(call->getResult(0), getShape(op));
}

Values spmd::exportCollectives(Exporter &exporter, ArrayRef<Operation *> ops) {
  Values inputs = llvm::map_to_vector(
      ops, [&](Operation *op) { return exporter.get(op->getOperand(0)); });
  if (auto reduce = dyn_cast<AllReduceOp>(ops.front()))
    return buildAllReduce(exporter, inputs, reduce.getGroup(exporter.mesh),
                          reduce.getCombiner());
  if (auto scatter = dyn_cast<ReduceScatterOp>(ops.front()))
    return {exportReduceScatter(exporter, scatter, inputs[0])};
  return exportAllGathers(exporter, ops, inputs);
}
