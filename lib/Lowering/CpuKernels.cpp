//===- CpuKernels.cpp - The loops of one step, for a CPU ------------------===//
//
// The innermost loop follows memory, so that LLVM vectorizes it.
//
//===----------------------------------------------------------------------===//

#include "CpuKernels.h"
#include "Spmd/Dialect/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

/// How many columns a reduction down the rows keeps running at once.
static constexpr int64_t kColumnTile = 1024;

namespace {
/// A reduction over a box of loops, some of which the results keep.
struct Reduction {
  Shape sizes;
  /// From the loops to the results.
  SmallVector<AffineMap> maps;
  /// A kept loop that should be innermost.
  std::optional<int64_t> column;
  /// Whether narrow floats may accumulate in f32, and in any order.
  bool isPlain = false;
  function_ref<Values(ArrayRef<AffineExpr>)> getInitial;
  function_ref<Values(ArrayRef<AffineExpr>, ValueRange)> accumulate;
};

class KernelEmitter {
public:
  explicit KernelEmitter(ElementEmitter &elements)
      : elements(elements), scalars(elements.scalars), b(elements.b),
        step(elements.step) {}

  void emitEvaluate();
  void emitGeneric(linalg::GenericOp op);
  void emitReduce(ReduceOp op);
  void emitScatter(ScatterOp op);
  void emitScan(ScanOp op);
  void emitSort(SortOp op);
  Value emitLookupCount(Value table, ValueRange indices, ArrayAttr maps,
                        ArrayRef<int64_t> sizes);

private:
  using LoopFn = function_ref<Values(Value, ValueRange)>;
  Values emitLoop(Value begin, Value end, Value stride, ValueRange carried,
                  LoopFn body);
  /// Nests the loops in `order`, outermost first. `body` finds their indices in
  /// `loops`, and returns the next `carried`.
  Values emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                  Indices &loops, ValueRange carried,
                  function_ref<Values(ValueRange)> body);
  void emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                Indices &loops, function_ref<void()> body);
  void emitReduction(const Reduction &reduction);
  std::optional<int64_t> findColumn(Value input, AffineMap map,
                                    AffineMap resultMap);
  Indices getZeros(size_t count) {
    return Indices(count, b.getAffineConstantExpr(0));
  }
  Values getAll(ValueRange tensors, ArrayRef<AffineExpr> indices) {
    return llvm::map_to_vector(tensors, [&](Value tensor) {
      return elements.getElement(tensor, indices);
    });
  }
  /// What a body of ours makes of the running values and the next elements.
  Values combine(Operation *op, ValueRange running, ValueRange next);

  ElementEmitter &elements;
  ScalarEmitter &scalars;
  ImplicitLocOpBuilder &b;
  const Step &step;
};
} // namespace

static Shape getLoops(size_t count, function_ref<bool(int64_t)> keep) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(count), keep);
}

Values KernelEmitter::emitLoop(Value begin, Value end, Value stride,
                               ValueRange carried, LoopFn body) {
  auto loop =
      scf::ForOp::create(b, begin, end, stride, carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  elements.inScope([&] {
    scf::YieldOp::create(
        b, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  });
  return loop.getResults();
}

Values KernelEmitter::emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                               Indices &loops, ValueRange carried,
                               function_ref<Values(ValueRange)> body) {
  if (order.empty())
    return body(carried);
  if (sizes[order.front()] == 1)
    return emitNest(order.drop_front(), sizes, loops, carried, body);
  Value begin = scalars.getIndex(0),
        end = scalars.getIndex(sizes[order.front()]);
  return emitLoop(
      begin, end, scalars.getIndex(1), carried, [&](Value i, ValueRange inner) {
        loops[order.front()] = elements.addVariable(i);
        return emitNest(order.drop_front(), sizes, loops, inner, body);
      });
}

void KernelEmitter::emitNest(ArrayRef<int64_t> order, ArrayRef<int64_t> sizes,
                             Indices &loops, function_ref<void()> body) {
  emitNest(order, sizes, loops, {}, [&](ValueRange) {
    body();
    return Values();
  });
}

void KernelEmitter::emitEvaluate() {
  const View &target = step.targets[0];
  Shape order = getLoops(step.sizes.size(), [](int64_t) { return true; });
  llvm::stable_sort(order, [&](int64_t a, int64_t c) {
    return target.strides[a] > target.strides[c];
  });
  Indices loops = getZeros(order.size());
  emitNest(order, step.sizes, loops, [&] {
    elements.store(elements.getElement(step.value, apply(step.map, loops)),
                   target, loops);
  });
}

/// Lets LLVM regroup the sums or products in `values`, which vectorizing needs.
static void allowRegrouping(ValueRange values) {
  for (Value value : values)
    if (auto op = value.getDefiningOp<arith::ArithFastMathInterface>())
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op.getContext(),
                                                arith::FastMathFlags::reassoc));
}

void KernelEmitter::emitReduction(const Reduction &reduction) {
  ArrayRef<int64_t> sizes = reduction.sizes;
  auto isKept = [&](int64_t loop) {
    return reduction.maps[0].isFunctionOfDim(loop);
  };
  Shape kept = getLoops(sizes.size(), [&](int64_t loop) {
    return isKept(loop) && loop != reduction.column;
  });
  Shape reduced =
      getLoops(sizes.size(), [&](int64_t loop) { return !isKept(loop); });
  Indices loops = getZeros(sizes.size());
  auto types = llvm::map_to_vector(step.op->getResultTypes(), [&](Type type) {
    type = getElementTypeOrSelf(type);
    return reduction.isPlain ? ScalarEmitter::getWideType(type) : type;
  });

  auto start = [&] {
    Values values = reduction.getInitial(loops);
    for (auto [value, type] : llvm::zip(values, types))
      value = scalars.convert(value, type);
    return values;
  };
  auto advance = [&](ValueRange running) {
    Values next = reduction.accumulate(loops, running);
    if (reduction.isPlain)
      allowRegrouping(next);
    return next;
  };
  auto finish = [&](ValueRange totals) {
    for (auto [i, total] : llvm::enumerate(totals))
      elements.store(
          scalars.convert(total, getElementTypeOrSelf(step.op->getResult(i))),
          step.targets[i], apply(reduction.maps[i], loops));
  };
  if (!reduction.column)
    return emitNest(kept, sizes, loops, [&] {
      finish(emitNest(reduced, sizes, loops, start(), advance));
    });

  Values tiles = llvm::map_to_vector(types, [&](Type) -> Value {
    return LLVM::AllocaOp::create(
        b, LLVM::LLVMPointerType::get(b.getContext()), b.getI64Type(),
        buildNumber(b, b.getI64Type(), kColumnTile), 64);
  });
  auto emitTile = [&](Value first, ValueRange) {
    Value left = arith::SubIOp::create(
        b, scalars.getIndex(sizes[*reduction.column]), first);
    Value width =
        arith::MinSIOp::create(b, left, scalars.getIndex(kColumnTile));
    // Gives `update` the running values of each column, and stores what it
    // returns.
    auto forEachColumn = [&](bool reads,
                             function_ref<Values(ValueRange)> update) {
      Value zero = scalars.getIndex(0);
      emitLoop(zero, width, scalars.getIndex(1), {}, [&](Value i, ValueRange) {
        loops[*reduction.column] =
            elements.addVariable(first) + elements.addVariable(i);
        Values running;
        for (auto [tile, type] : llvm::zip(tiles, types))
          if (reads)
            running.push_back(scalars.load(type, tile, i));
        for (auto [tile, value] : llvm::zip(tiles, update(running)))
          scalars.store(value, tile, i);
        return Values();
      });
    };
    forEachColumn(false, [&](ValueRange) { return start(); });
    emitNest(reduced, sizes, loops, [&] { forEachColumn(true, advance); });
    forEachColumn(true, [&](ValueRange totals) {
      finish(totals);
      return Values();
    });
    return Values();
  };
  emitNest(kept, sizes, loops, [&] {
    Value zero = scalars.getIndex(0),
          end = scalars.getIndex(sizes[*reduction.column]);
    emitLoop(zero, end, scalars.getIndex(kColumnTile), {}, emitTile);
  });
}

/// The loop along which `input` is contiguous, if the results keep that loop.
std::optional<int64_t> KernelEmitter::findColumn(Value input, AffineMap map,
                                                 AffineMap resultMap) {
  for (auto [index, size] :
       llvm::reverse(llvm::zip_equal(map.getResults(), getShape(input)))) {
    if (size == 1)
      continue;
    for (unsigned loop : llvm::seq(map.getNumDims()))
      if (index.isFunctionOfDim(loop) && resultMap.isFunctionOfDim(loop))
        return loop;
    break;
  }
  return std::nullopt;
}

void KernelEmitter::emitGeneric(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  ArrayRef<AffineMap> resultMaps =
      ArrayRef(maps).drop_front(op.getInputs().size());
  auto getInitial = [&](ArrayRef<AffineExpr> loops) {
    return elements.getElements(op.getOutputs(), resultMaps, loops);
  };
  auto accumulate = [&](ArrayRef<AffineExpr> loops, ValueRange running) {
    Values arguments = elements.getElements(op.getInputs(), maps, loops);
    llvm::append_range(arguments, running);
    return elements.emitBody(*op.getBody(), arguments, loops);
  };
  Reduction reduction{getLoopSizes(op), llvm::to_vector(resultMaps),
                      std::nullopt,     isPlainReduction(op),
                      getInitial,       accumulate};
  int64_t largest = 0;
  for (auto [input, map] : llvm::zip(op.getInputs(), maps))
    if (int64_t size = llvm::product_of(getShape(input));
        size > largest && op.getNumReductionLoops() != 0) {
      largest = size;
      reduction.column = findColumn(input, map, maps.back());
    }
  emitReduction(reduction);
}

Values KernelEmitter::combine(Operation *op, ValueRange running,
                              ValueRange next) {
  Values arguments(running);
  llvm::append_range(arguments, next);
  return elements.emitBody(op->getRegion(0).front(), arguments);
}

void KernelEmitter::emitReduce(ReduceOp op) {
  Value first = op.getInputs().front();
  Shape kept = getLoops(getRank(first), [&](int64_t dim) {
    return !llvm::is_contained(op.getDims(), dim);
  });
  AffineMap map = getProjection(b.getContext(), getRank(first), kept);
  auto getInitial = [&](ArrayRef<AffineExpr>) {
    return getAll(op.getInits(), {});
  };
  auto accumulate = [&](ArrayRef<AffineExpr> loops, ValueRange running) {
    return combine(op, running, getAll(op.getInputs(), loops));
  };
  emitReduction(
      {Shape(getShape(first)), SmallVector<AffineMap>(op.getNumResults(), map),
       findColumn(first, b.getMultiDimIdentityMap(getRank(first)), map),
       isPlainReduction(op), getInitial, accumulate});
}

void KernelEmitter::emitScan(ScanOp op) {
  ArrayRef<int64_t> sizes = getShape(op.getResult(0));
  int64_t dim = op.getDim();
  Indices loops = getZeros(sizes.size());
  auto advance = [&](ValueRange running) {
    Indices position = loops;
    if (op.getReverse())
      position[dim] = sizes[dim] - 1 - position[dim];
    Values next = combine(op, running, getAll(op.getInputs(), position));
    for (auto [i, value] : llvm::enumerate(next))
      elements.store(
          scalars.convert(value, getElementTypeOrSelf(op.getResult(i))),
          step.targets[i], position);
    return next;
  };
  emitNest(getLoops(sizes.size(), [&](int64_t loop) { return loop != dim; }),
           sizes, loops, [&] {
             Values initial = getAll(op.getInits(), {});
             if (isPlainReduction(op))
               initial[0] = scalars.convert(
                   initial[0],
                   ScalarEmitter::getWideType(initial[0].getType()));
             emitNest(dim, sizes, loops, initial, advance);
           });
}

/// The loops that some index depends on, which are what a lookup is made for.
static Shape getIndexLoops(ArrayAttr maps, size_t count, bool wanted) {
  return getLoops(count, [&](int64_t loop) {
    return wanted ==
           llvm::any_of(
               llvm::drop_begin(maps.getAsValueRange<AffineMapAttr>()),
               [&](AffineMap map) { return map.isFunctionOfDim(loop); });
  });
}

Value KernelEmitter::emitLookupCount(Value table, ValueRange indices,
                                     ArrayAttr maps, ArrayRef<int64_t> sizes) {
  Indices loops = getZeros(sizes.size());
  Value none = buildNumber(b, b.getI64Type(), 0);
  return emitNest(getIndexLoops(maps, sizes.size(), true), sizes, loops, none,
                  [&](ValueRange count) -> Values {
                    Value found =
                        elements.getTablePosition(table, indices, maps, loops)
                            .second;
                    return {arith::AddIOp::create(
                        b, count[0], scalars.convert(found, b.getI64Type()))};
                  })
      .front();
}

void KernelEmitter::emitScatter(ScatterOp op) {
  ArrayRef<int64_t> sizes = getShape(op.getUpdates().front());
  Indices loops = getZeros(sizes.size());
  AffineMap tableMap = cast<AffineMapAttr>(op.getMaps()[0]).getValue();
  // Only loops that run along the table can go inside: updates there never
  // collide.
  Shape inner = getIndexLoops(op.getMaps(), sizes.size(), false);
  llvm::erase_if(inner,
                 [&](int64_t loop) { return !tableMap.isFunctionOfDim(loop); });
  Shape outer = getLoops(sizes.size(), [&](int64_t loop) {
    return !llvm::is_contained(inner, loop);
  });
  emitNest(outer, sizes, loops, [&] {
    auto [position, isInside] = elements.getTablePosition(
        op.getOperand(0), op.getIndices(), op.getMaps(), loops);
    auto guard = scf::IfOp::create(b, isInside, /*withElseRegion=*/false);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPoint(guard.thenYield());
    emitNest(inner, sizes, loops, [&] {
      for (auto [index, expr] : llvm::zip(position, tableMap.getResults()))
        if (isa<AffineDimExpr>(expr))
          index = expr.replaceDims(loops);
      Values old;
      for (auto [table, target] : llvm::zip(op.getTables(), step.targets))
        old.push_back(
            elements.load(getElementTypeOrSelf(table), target, position));
      for (auto [value, target] : llvm::zip(
               combine(op, old, getAll(op.getUpdates(), loops)), step.targets))
        elements.store(value, target, position);
    });
  });
}

/// A bottom-up merge sort of each row, back and forth between two halves of the
/// scratch space, in which every element takes 8 bytes.
void KernelEmitter::emitSort(SortOp op) {
  using namespace arith;
  ArrayRef<int64_t> sizes = getShape(op.getOperand(0));
  int64_t dim = op.getDim(), length = sizes[dim];
  Value scratch = elements.getBase(step.targets.back());
  Value zero = scalars.getIndex(0), one = scalars.getIndex(1),
        end = scalars.getIndex(length);
  auto add = [&](Value x, Value y) -> Value { return AddIOp::create(b, x, y); };
  auto getSlot = [&](size_t input, Value half, Value i) {
    return scalars.getAddress(
        b.getI64Type(), scratch,
        add(add(half, i), scalars.getIndex(2 * length * input)));
  };
  auto read = [&](Value half, Value i) {
    Values row;
    for (auto [input, tensor] : llvm::enumerate(op.getInputs()))
      row.push_back(scalars.load(getElementTypeOrSelf(tensor),
                                 getSlot(input, half, i), zero));
    return row;
  };
  auto write = [&](Value half, Value i, ValueRange row) {
    for (auto [input, value] : llvm::enumerate(row))
      scalars.store(value, getSlot(input, half, i), zero);
  };
  auto merge = [&](Value from, Value to, Value start, Value width) {
    Value middle = MinSIOp::create(b, add(start, width), end);
    Value stop = MinSIOp::create(b, add(middle, width), end);
    Value last = SubIOp::create(b, stop, one);
    emitLoop(
        start, stop, one, {start, middle},
        [&](Value i, ValueRange heads) -> Values {
          Values left = read(from, MinSIOp::create(b, heads[0], last));
          Values right = read(from, MinSIOp::create(b, heads[1], last));
          Value leftIsDone =
              CmpIOp::create(b, CmpIPredicate::sge, heads[0], middle);
          Value rightIsLeft =
              CmpIOp::create(b, CmpIPredicate::slt, heads[1], stop);
          Value takesRight = OrIOp::create(
              b, leftIsDone,
              AndIOp::create(b, rightIsLeft, combine(op, right, left).front()));
          for (auto [value, other] : llvm::zip(left, right))
            value = SelectOp::create(b, takesRight, other, value);
          write(to, i, left);
          Value taken = SelectOp::create(b, takesRight, one, zero);
          return {add(heads[0], SubIOp::create(b, one, taken)),
                  add(heads[1], taken)};
        });
  };

  Indices loops = getZeros(sizes.size());
  emitNest(getLoops(sizes.size(), [&](int64_t loop) { return loop != dim; }),
           sizes, loops, [&] {
             emitNest(dim, sizes, loops, [&] {
               Value i = elements.evaluate(loops[dim]);
               write(zero, i, getAll(op.getInputs(), loops));
             });
             Values halves = emitLoop(
                 zero, scalars.getIndex(llvm::Log2_64_Ceil(length)), one,
                 {zero, end}, [&](Value pass, ValueRange half) -> Values {
                   Value width = ShLIOp::create(b, one, pass);
                   emitLoop(zero, end, add(width, width), {},
                            [&](Value start, ValueRange) {
                              merge(half[0], half[1], start, width);
                              return Values();
                            });
                   return {half[1], half[0]};
                 });
             loops[dim] = b.getAffineConstantExpr(0);
             emitNest(dim, getShape(op.getResult(0)), loops, [&] {
               for (auto [value, target] :
                    llvm::zip(read(halves[0], elements.evaluate(loops[dim])),
                              step.targets))
                 elements.store(value, target, loops);
             });
           });
}

Value spmd::emitCpuKernel(ElementEmitter &elements) {
  KernelEmitter kernel(elements);
  Operation *op = elements.step.op;
  if (elements.step.kind == Step::Kind::CountLookups) {
    if (auto gather = dyn_cast<GatherOp>(op))
      return kernel.emitLookupCount(gather.getTable(), gather.getIndices(),
                                    gather.getMaps(), getShape(gather));
    auto scatter = cast<ScatterOp>(op);
    return kernel.emitLookupCount(op->getOperand(0), scatter.getIndices(),
                                  scatter.getMaps(),
                                  getShape(scatter.getUpdates().front()));
  }
  if (elements.step.kind == Step::Kind::Evaluate)
    kernel.emitEvaluate();
  else
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](linalg::GenericOp op) { kernel.emitGeneric(op); })
        .Case([&](ReduceOp op) { kernel.emitReduce(op); })
        .Case([&](ScanOp op) { kernel.emitScan(op); })
        .Case([&](ScatterOp op) { kernel.emitScatter(op); })
        .Case([&](SortOp op) { kernel.emitSort(op); });
  return {};
}
