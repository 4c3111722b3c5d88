//===- Windows.cpp - Convolutions and pooling -----------------------------===//

#include "Exporter.h"
#include "Spmd/Utils/Structured.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A tensor of which some dimensions are read at `stride * i + dilation * k`,
/// for a loop i that is kept and a loop k that is reduced.
struct Windowed {
  static std::optional<Windowed>
  match(LoopNest &nest, Value tensor, AffineMap map, ArrayRef<int64_t> reduced);

  /// Cut to what is read. Such a dimension goes by its loop i.
  Indexed input;
  /// For each such dimension, its two loops and their coefficients.
  Loops positions, offsets;
  Shape strides, dilations;
};
} // namespace

std::optional<Windowed> Windowed::match(LoopNest &nest, Value tensor,
                                        AffineMap map,
                                        ArrayRef<int64_t> reduced) {
  Windowed windowed;
  Shape counts, starts, steps, shape;
  Loops seen;
  for (AffineExpr expr : map.getResults()) {
    std::optional<LinearIndex> index =
        LinearIndex::get(expr, nest.sizes.size());
    Loops loops = nest.getLoops(expr);
    if (!index || !intersect(loops, seen).empty())
      return std::nullopt;
    seen.append(loops);
    starts.push_back(index->offset);
    steps.push_back(loops.size() == 1 ? index->coefficients[loops[0]] : 1);
    counts.push_back(loops.size() == 1 ? nest.sizes[loops[0]] : 1);
    if (loops.size() > 1) {
      Loops offsets = intersect(loops, reduced);
      loops = subtract(loops, reduced);
      if (loops.size() != 1 || offsets.size() != 1)
        return std::nullopt;
      int64_t stride = index->coefficients[loops[0]],
              dilation = index->coefficients[offsets[0]];
      if (stride <= 0 || dilation <= 0)
        return std::nullopt;
      counts.back() += stride * (nest.sizes[loops[0]] - 1) +
                       dilation * (nest.sizes[offsets[0]] - 1);
      windowed.positions.append(loops);
      windowed.offsets.append(offsets);
      windowed.strides.push_back(stride);
      windowed.dilations.push_back(dilation);
    }
    windowed.input.loops.append(loops);
    shape.append(loops.size(), counts.back());
  }
  if (windowed.positions.empty())
    return std::nullopt;
  windowed.input.tensor =
      nest.b.reshape(nest.b.slice(tensor, counts, starts, steps), shape);
  return windowed;
}

std::optional<Indexed> spmd::matchPooling(LoopNest &nest, Value tensor,
                                          AffineMap map,
                                          ArrayRef<int64_t> reduced,
                                          Combiner combiner) {
  std::optional<Windowed> windowed =
      Windowed::match(nest, tensor, map, reduced);
  if (!windowed)
    return std::nullopt;
  HloBuilder &b = nest.b;
  const Indexed &input = windowed->input;
  Shape sizes(input.loops.size(), 1), strides = sizes, dilations = sizes;
  for (auto [i, dim] : llvm::enumerate(input.findDims(windowed->positions))) {
    sizes[dim] = nest.sizes[windowed->offsets[i]];
    strides[dim] = windowed->strides[i];
    dilations[dim] = windowed->dilations[i];
  }
  Type type = getElementTypeOrSelf(tensor);
  Operation *op = b.emit(
      "reduce_window", {input.tensor, b.splat(getNeutralValue(combiner, type))},
      TypeRange(RankedTensorType::get(nest.getShape(input.loops), type)),
      {{"window_dimensions", b.getDenseI64ArrayAttr(sizes)},
       {"window_strides", b.getDenseI64ArrayAttr(strides)},
       {"window_dilations", b.getDenseI64ArrayAttr(dilations)}},
      1);
  b.fillCombiner(op->getRegion(0), type, combiner);
  return nest.reduce({op->getResult(0), input.loops},
                     subtract(reduced, windowed->offsets), combiner);
}

/// `value` with a dimension for each of `first`, `space` and `last`, of which
/// the two outer ones merge their loops.
static Value arrange(HloBuilder &b, const Indexed &value, const Loops &first,
                     const Loops &space, const Loops &last) {
  Value tensor =
      b.transpose(value.tensor, value.findDims(join({first, space, last})));
  ArrayRef<int64_t> sizes = getShape(tensor);
  Shape shape{llvm::product_of(sizes.take_front(first.size()))};
  llvm::append_range(shape, sizes.slice(first.size(), space.size()));
  shape.push_back(llvm::product_of(sizes.take_back(last.size())));
  return b.reshape(tensor, shape);
}

/// Convolves operand `side` of `op` with the other one.
static std::optional<Indexed> convolve(Exporter &exporter, linalg::GenericOp op,
                                       LoopNest &nest, unsigned side) {
  HloBuilder &b = exporter.b;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Loops kept = nest.getLoops(maps[2]), others = nest.getLoops(maps[1 - side]);
  std::optional<Windowed> windowed =
      Windowed::match(nest, exporter.get(op->getOperand(side)), maps[side],
                      subtract(others, kept));
  if (!windowed)
    return std::nullopt;
  const Loops &space = windowed->positions;
  Loops own = subtract(windowed->input.loops, space);
  Loops shared = intersect(own, others), batch = subtract(own, others);
  Loops groups = intersect(shared, kept), depth = subtract(shared, kept);
  Loops features = subtract(others, join({shared, windowed->offsets}));
  if (!subtract(join({batch, space, features}), kept).empty() ||
      !intersect(space, others).empty())
    return std::nullopt;

  Indexed kernel =
      nest.read(exporter.get(op->getOperand(1 - side)), maps[1 - side]);
  features = join({groups, features});
  Value lhs = arrange(b, windowed->input, batch, space, join({groups, depth}));
  Value rhs = arrange(b, kernel, features, windowed->offsets, depth);
  Shape shape{getShape(lhs).front()};
  shape.append(nest.getShape(space));
  shape.push_back(getShape(rhs).front());
  std::string dims = llvm::interleaved(llvm::seq(space.size()));
  Value result =
      b.emit("convolution", {lhs, rhs}, shape, op.getResult(0).getType(),
             {{"dimension_numbers",
               b.spell(llvm::formatv(
                   "conv<[b, {0}, f]x[o, {0}, i]->[b, {0}, f]>", dims))},
              {"window_strides", b.getDenseI64ArrayAttr(windowed->strides)},
              {"rhs_dilation", b.getDenseI64ArrayAttr(windowed->dilations)},
              {"feature_group_count",
               b.getI64IntegerAttr(llvm::product_of(nest.getShape(groups)))},
              {"batch_group_count", b.getI64IntegerAttr(1)},
              nest.getPrecision(op->hasAttr(kFullPrecisionAttr))});
  Loops loops = join({batch, space, features});
  return Indexed(b.reshape(result, nest.getShape(loops)), loops);
}

std::optional<Indexed> spmd::matchConvolution(Exporter &exporter,
                                              linalg::GenericOp op,
                                              LoopNest &nest) {
  if (isMatrixProduct(op))
    return std::nullopt;
  std::optional<Indexed> result = convolve(exporter, op, nest, 0);
  return result ? result : convolve(exporter, op, nest, 1);
}
