//===- Collectives.cpp - Collectives on whole blocks ----------------------===//
//
// Collectives that share a call become an op each. XLA combines small ones
// itself, and Shardy cannot take one op on tensors of different ranks.
//
//===----------------------------------------------------------------------===//

#include "Exporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::spmd;

NamedAttribute spmd::getChannel(HloBuilder &b) {
  // With a channel, a collective is between partitions. XLA renumbers them.
  return {"channel_handle", b.spell("channel_handle<handle = 1, type = 1>")};
}

Attribute spmd::listGroups(Exporter &exporter, const Axes &axes) {
  HloBuilder &b = exporter.b;
  Axes all = exporter.mesh.getAxes().without(axes);
  auto type =
      RankedTensorType::get({all.getSize(), axes.getSize()}, b.getI64Type());
  all.append(axes);
  return b.getI64TensorAttr(all.getGroup()).reshape(type);
}

static SmallVector<NamedAttribute> describeGroups(Exporter &exporter,
                                                  const Axes &axes) {
  return {getChannel(exporter.b),
          {"replica_groups", listGroups(exporter, axes)}};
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
  Tiling(const Mesh &mesh, ArrayAttr attr, ArrayRef<int64_t> block,
         bool alwaysStacks = false) {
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
    order = join({counts, within});
    whole = part = Shape(block);
    if (counts.size() > 1 || alwaysStacks) {
      isStacked = true;
      dim = 0;
      part.insert(part.begin(), 1);
      whole = part;
    }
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
  bool isStacked = false;
  /// What the call cuts, and its two shapes.
  int64_t dim = 0;
  Shape part, whole;
  /// The whole with a dimension for each count of blocks, and the permutation
  /// that brings those to the front.
  Shape split, order;
};
} // namespace

/// XLA's collectives lose NaNs in a maximum or a minimum. So `reduce` gets
/// integers in the order of the floats, with NaN at the end that wins.
static Value keepNaNs(HloBuilder &b, Value input, Combiner combiner,
                      function_ref<Value(Value)> reduce) {
  Type type = getElementTypeOrSelf(input);
  if (!isa<FloatType>(type) ||
      (combiner != Combiner::Max && combiner != Combiner::Min))
    return reduce(input);
  unsigned width = type.getIntOrFloatBitWidth();
  auto flipNegatives = [&](Value bits) {
    return b.select(b.compare("LT", bits, 0),
                    b.apply("xor", bits, llvm::maxIntN(width)), bits);
  };
  Value keys = flipNegatives(b.bitcast(input, b.getIntegerType(width)));
  Value winner = b.integer(keys.getType(), combiner == Combiner::Max
                                               ? llvm::maxIntN(width)
                                               : llvm::minIntN(width));
  keys = reduce(b.select(b.compare("NE", input, input), winner, keys));
  return b.bitcast(flipNegatives(keys), type);
}

Value spmd::buildAllReduce(Exporter &exporter, Value input, const Axes &axes,
                           Combiner combiner) {
  if (axes.empty())
    return input;
  HloBuilder &b = exporter.b;
  return keepNaNs(b, input, combiner, [&](Value terms) {
    Operation *call = b.emit("all_reduce", terms, TypeRange(terms.getType()),
                             describeGlobalGroups(exporter, axes), 1);
    b.fillCombiner(call->getRegion(0), terms.getType(), combiner);
    return call->getResult(0);
  });
}

Value spmd::buildAllToAll(Exporter &exporter, Value input, const Axes &group) {
  HloBuilder &b = exporter.b;
  SmallVector<NamedAttribute> attrs = describeGroups(exporter, group);
  attrs.append({{"split_dimension", b.getI64IntegerAttr(0)},
                {"concat_dimension", b.getI64IntegerAttr(0)},
                {"split_count", b.getI64IntegerAttr(group.getSize())}});
  return b.emit("all_to_all", input, getShape(input), input.getType(), attrs);
}

static Value buildAllGather(Exporter &exporter, Value input, ArrayAttr dims,
                            ArrayRef<int64_t> shape) {
  HloBuilder &b = exporter.b;
  Tiling tiling(exporter.mesh, dims, getShape(input));
  if (tiling.group.empty())
    return input;
  auto attrs = describeGlobalGroups(exporter, tiling.group);
  attrs.emplace_back("all_gather_dim", b.getI64IntegerAttr(tiling.dim));
  Value blocks = b.emit("all_gather", b.reshape(input, tiling.part),
                        tiling.whole, input.getType(), attrs);
  return tiling.unstack(b, blocks, shape);
}

Values spmd::exportAllGather(Exporter &exporter, AllGatherOp op) {
  // XLA lays the gathered dimension outermost, and then transposes a result
  // into the caller's layout. Gathering a large one in parts keeps that copy
  // small.
  constexpr int64_t kParts = 4, kLeastBytes = 128 << 20;
  HloBuilder &b = exporter.b;
  Value input = exporter.get(op.getInput());
  Shape part(getShape(input)), whole(getShape(op));
  if (getNumBytes(op.getType()) < kLeastBytes || part[0] != whole[0] ||
      part[0] % kParts != 0 ||
      llvm::none_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))
    return {buildAllGather(exporter, input, op.getDims(), whole)};
  whole[0] = part[0] /= kParts;
  // A flat buffer has only one layout.
  Value flat = b.zeros(op.getType().clone({op.getType().getNumElements()}));
  int64_t count = llvm::product_of(whole);
  flat = b.repeat(kParts, flat, [&](ValueRange x) -> Values {
    Values starts(part.size());
    starts[0] = b.apply("multiply", x[0], part[0]);
    Value rows = buildAllGather(exporter, b.dynamicSlice(input, starts, part),
                                op.getDims(), whole);
    return {b.dynamicUpdateSlice(x[1], b.reshape(rows, count),
                                 b.apply("multiply", x[0], count))};
  })[0];
  return {b.reshape(flat, getShape(op))};
}

Values spmd::exportReduceScatter(Exporter &exporter, ReduceScatterOp op) {
  HloBuilder &b = exporter.b;
  Value input = exporter.get(op.getInput());
  Tiling tiling(exporter.mesh, op.getDims(), getShape(op),
                /*alwaysStacks=*/exporter.options.gloo);
  if (tiling.group.empty())
    return {input};
  return {keepNaNs(b, input, op.getCombiner(), [&](Value terms) {
    terms = tiling.stack(b, terms);
    if (exporter.options.gloo)
      return b.reduce(buildAllToAll(exporter, terms, tiling.group), 0,
                      op.getCombiner());
    auto attrs = describeGlobalGroups(exporter, tiling.group);
    attrs.emplace_back("scatter_dimension", b.getI64IntegerAttr(tiling.dim));
    Type type = cast<ShapedType>(terms.getType()).clone(tiling.part);
    Operation *call =
        b.emit("reduce_scatter", terms, TypeRange(type), attrs, 1);
    b.fillCombiner(call->getRegion(0), type, op.getCombiner());
    return b.reshape(call->getResult(0), getShape(op));
  })};
}
