//===- Generic.cpp - Elementwise ops, products and reductions -------------===//

#include "Exporter.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// A reduction in a fixed order is unrolled up to this many steps, which covers
/// the windows of pooling. A longer one is a loop.
static constexpr int64_t kMaxUnrolledSteps = 64;

namespace {
class GenericExporter {
public:
  GenericExporter(Exporter &exporter, linalg::GenericOp op);
  Values run();

private:
  /// The operands that the body reads, and nulls for the others.
  SmallVector<Indexed> readOperands(ArrayRef<AffineMap> at, size_t count);
  SmallVector<Indexed> step(ArrayRef<Indexed> arguments,
                            function_ref<Indexed(int64_t)> getIndex);
  /// Combines the result of a reduction with its initial value.
  Indexed accumulate(unsigned result, Indexed value, Combiner combiner);
  Indexed multiply();
  SmallVector<Indexed> reduceInAnyOrder();
  SmallVector<Indexed> reduceUnrolled();
  SmallVector<Indexed> reduceInLoop();

  Exporter &exporter;
  HloBuilder &b;
  linalg::GenericOp op;
  Block &body;
  SmallVector<AffineMap> maps;
  LoopNest nest;
  size_t numInputs;
  Loops kept, reduced;
};
} // namespace

GenericExporter::GenericExporter(Exporter &exporter, linalg::GenericOp op)
    : exporter(exporter), b(exporter.b), op(op), body(*op.getBody()),
      maps(op.getIndexingMapsArray()), nest(b, getLoopSizes(op)),
      numInputs(op.getInputs().size()), kept(nest.getLoops(maps.back())),
      reduced(subtract(
          nest.getLoops(b.getMultiDimIdentityMap(nest.sizes.size())), kept)) {}

SmallVector<Indexed> GenericExporter::readOperands(ArrayRef<AffineMap> at,
                                                   size_t count) {
  return llvm::map_to_vector(llvm::seq(count), [&](size_t i) {
    return i < numInputs && body.getArgument(i).use_empty()
               ? Indexed()
               : nest.read(exporter.get(op->getOperand(i)), at[i]);
  });
}

SmallVector<Indexed>
GenericExporter::step(ArrayRef<Indexed> arguments,
                      function_ref<Indexed(int64_t)> getIndex) {
  DenseMap<Value, Indexed> values =
      exporter.evaluate(body, arguments, nest, getIndex);
  return llvm::map_to_vector(body.back().getOperands(),
                             [&](Value yielded) { return values.at(yielded); });
}

Indexed GenericExporter::accumulate(unsigned result, Indexed value,
                                    Combiner combiner) {
  Value init = op.getOutputs()[result];
  Type type = getElementTypeOrSelf(init);
  if (getSplatValue(init) != getNeutralValue(combiner, type) &&
      !(combiner == Combiner::Sum && isZeroSplat(init))) {
    Indexed start = nest.read(exporter.get(init), maps[numInputs + result]);
    value =
        nest.map({nest.convert(start, value.tensor.getType()), value},
                 [&](ValueRange x) { return b.combine(combiner, x[0], x[1]); });
  }
  return nest.convert(value, b.convertType(type));
}

Indexed GenericExporter::multiply() {
  std::optional<Indexed> product = matchConvolution(exporter, op, nest);
  if (!product) {
    SmallVector<Indexed> sides = readOperands(maps, 2);
    product = nest.dot(sides[0], sides[1], kept,
                       getElementTypeOrSelf(op.getResult(0)),
                       op->hasAttr(kFullPrecisionAttr));
  }
  return accumulate(0, *product, Combiner::Sum);
}

SmallVector<Indexed> GenericExporter::reduceInAnyOrder() {
  std::optional<DenseMap<Value, Indexed>> values;
  SmallVector<Indexed> results;
  for (auto [i, running] : llvm::enumerate(op.getRegionOutputArgs())) {
    OpOperand &use = *running.use_begin();
    Value term = use.getOwner()->getOperand(1 - use.getOperandNumber());
    Combiner combiner = *getCombiner(use.getOwner());
    // Narrow floats are rounded once, as on our own runtime.
    Type type = getElementTypeOrSelf(b.convertType(term.getType()));
    if ((type.isF16() || type.isBF16()) &&
        (combiner == Combiner::Sum || combiner == Combiner::Product))
      type = b.getF32Type();

    std::optional<Indexed> total;
    if (auto input = dyn_cast<BlockArgument>(term);
        input && input.getOwner() == &body) {
      unsigned number = input.getArgNumber();
      total = matchPooling(
          nest, b.convert(exporter.get(op->getOperand(number)), type),
          maps[number], reduced, combiner);
    }
    if (!total) {
      if (!values)
        values =
            exporter.evaluate(body, readOperands(maps, numInputs), nest,
                              [&](int64_t loop) { return nest.iota(loop); });
      total =
          nest.reduce(nest.convert(values->at(term), type), reduced, combiner);
    }
    results.push_back(accumulate(i, *total, combiner));
  }
  return results;
}

SmallVector<Indexed> GenericExporter::reduceUnrolled() {
  SmallVector<Indexed> running;
  Shape sizes = nest.getShape(reduced);
  for (int64_t number : llvm::seq(llvm::product_of(sizes))) {
    AffineMap all = b.getMultiDimIdentityMap(nest.sizes.size());
    SmallVector<AffineExpr> point(all.getResults());
    for (auto [loop, size] : llvm::reverse(llvm::zip(reduced, sizes))) {
      point[loop] = b.getAffineConstantExpr(number % size);
      number /= size;
    }
    AffineMap fixed = AffineMap::get(point.size(), 0, point, b.getContext());
    SmallVector<Indexed> arguments = readOperands(
        llvm::map_to_vector(maps,
                            [&](AffineMap map) { return map.compose(fixed); }),
        running.empty() ? maps.size() : numInputs);
    arguments.append(running);
    running = step(arguments, [&](int64_t loop) {
      auto constant = dyn_cast<AffineConstantExpr>(point[loop]);
      return constant ? Indexed(b.index(constant.getValue())) : nest.iota(loop);
    });
  }
  return running;
}

SmallVector<Indexed> GenericExporter::reduceInLoop() {
  SmallVector<Indexed> operands = readOperands(maps, maps.size());
  auto spreadAll = [&](ArrayRef<Indexed> values) {
    return llvm::map_to_vector(
        values, [&](const Indexed &value) { return nest.spread(value, kept); });
  };
  auto label = [&](ValueRange tensors) {
    return llvm::map_to_vector(
        tensors, [&](Value tensor) { return Indexed(tensor, kept); });
  };
  auto iterate = [&](ValueRange x) {
    Values point(nest.sizes.size());
    Value number = x[0];
    for (int64_t loop : llvm::reverse(reduced)) {
      point[loop] = b.apply("remainder", number, nest.sizes[loop]);
      number = b.apply("divide", number, nest.sizes[loop]);
    }
    SmallVector<Indexed> arguments(ArrayRef(operands).take_front(numInputs));
    for (Indexed &input : arguments) {
      if (!input.tensor)
        continue;
      Values starts;
      Shape sizes;
      for (int64_t loop : input.loops) {
        starts.push_back(point[loop]);
        sizes.push_back(point[loop] ? 1 : nest.sizes[loop]);
      }
      input.loops = subtract(input.loops, reduced);
      input.tensor = b.reshape(b.dynamicSlice(input.tensor, starts, sizes),
                               nest.getShape(input.loops));
    }
    arguments.append(label(x.drop_front()));
    return spreadAll(step(arguments, [&](int64_t loop) {
      return point[loop] ? Indexed(point[loop]) : nest.iota(loop);
    }));
  };
  return label(b.repeat(llvm::product_of(nest.getShape(reduced)),
                        spreadAll(ArrayRef(operands).drop_front(numInputs)),
                        iterate));
}

Values GenericExporter::run() {
  SmallVector<Indexed> results;
  // An op that reduces nothing is one step of an unrolled reduction.
  if (isContraction(op) &&
      subtract(reduced, join({nest.getLoops(maps[0]), nest.getLoops(maps[1])}))
          .empty())
    results = {multiply()};
  else if (isPlainReduction(op))
    results = reduceInAnyOrder();
  else if (llvm::product_of(nest.getShape(reduced)) <= kMaxUnrolledSteps)
    results = reduceUnrolled();
  else
    results = reduceInLoop();
  return llvm::map_to_vector(op.getResults(), [&](OpResult result) {
    unsigned i = result.getResultNumber();
    return nest.write(results[i], maps[numInputs + i], getShape(result));
  });
}

Values spmd::exportGeneric(Exporter &exporter, linalg::GenericOp op) {
  return GenericExporter(exporter, op).run();
}
