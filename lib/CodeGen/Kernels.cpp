//===- Kernels.cpp - What the kernels of all targets share ----------------===//

#include "Kernels.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::spmd;

Shape spmd::getLoops(size_t count, function_ref<bool(int64_t)> keep) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(count), keep);
}

int64_t spmd::countLargestInput(ArrayRef<Task> tasks) {
  int64_t most = 0;
  for (const Task &task : tasks)
    for (const FusionGroup::Input &input : task.group.inputs)
      most = std::max(most, getNumElements(input.value));
  return most;
}

int64_t spmd::countPoints(ArrayRef<int64_t> loops, ArrayRef<int64_t> sizes) {
  int64_t count = 1;
  for (int64_t loop : loops)
    count *= sizes[loop];
  return count;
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

void KernelEmitter::emitIf(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  elements.inScope(body);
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

Values KernelEmitter::getAll(ValueRange tensors, ArrayRef<AffineExpr> indices) {
  return llvm::map_to_vector(tensors, [&](Value tensor) {
    return elements.getElement(tensor, indices);
  });
}

Values KernelEmitter::combine(ValueRange running, ValueRange next) {
  Values arguments(running);
  llvm::append_range(arguments, next);
  return elements.emitBody(task.op->getRegion(0).front(), arguments);
}

bool KernelEmitter::isLongSum(int64_t numTerms) const {
  return numTerms > kMostTermsInF32 && isPlainReduction(task.op) &&
         llvm::all_of(task.op->getRegion(0).front().back().getOperands(),
                      [](Value next) {
                        return next.getDefiningOp<arith::AddFOp>() &&
                               !next.getType().isF64();
                      });
}

Values KernelEmitter::toF64(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    return scalars.convert(value, b.getF64Type());
  });
}

Values KernelEmitter::addInF64(ValueRange sums, ValueRange terms) {
  Values next = toF64(terms);
  for (auto [sum, term] : llvm::zip_equal(sums, next))
    term = arith::AddFOp::create(b, sum, term);
  return next;
}

void KernelEmitter::storeResults(ValueRange values,
                                 ArrayRef<AffineExpr> position) {
  for (auto [value, result, target] :
       llvm::zip(values, task.op->getResults(), task.targets))
    elements.store(scalars.convert(value, getElementTypeOrSelf(result)), target,
                   position);
}

Values KernelEmitter::evaluateGroup(ArrayRef<AffineExpr> loops) {
  return getAll(task.group.values, apply(task.map, loops));
}

void KernelEmitter::storeTargets(ValueRange values,
                                 ArrayRef<AffineExpr> loops) {
  for (auto [value, target] : llvm::zip_equal(values, task.targets))
    elements.store(task.storedType
                       ? elements.scalars.convert(value, task.storedType)
                       : value,
                   target, loops);
}

Shape KernelEmitter::getTargetOrder() const {
  ArrayRef<int64_t> strides = task.targets[0].strides;
  Shape order = getLoops(task.sizes.size(),
                         [&](int64_t loop) { return task.sizes[loop] != 1; });
  llvm::stable_sort(
      order, [&](int64_t a, int64_t c) { return strides[a] > strides[c]; });
  return order;
}

std::optional<int64_t> KernelEmitter::findCrossLoop() {
  Shape order = getTargetOrder();
  if (order.size() < 2)
    return std::nullopt;
  Shape reads = elements.countContiguousReads(
      task.sizes, [&](ArrayRef<AffineExpr> loops) { evaluateGroup(loops); });
  reads[order.back()] = 0;
  auto *most = llvm::max_element(reads);
  // A small operand stays in the cache however it is read.
  if (4 * *most < llvm::product_of(task.sizes))
    return std::nullopt;
  return most - reads.begin();
}

void KernelEmitter::moveTo(Value number, ArrayRef<int64_t> order,
                           ArrayRef<int64_t> sizes, Indices &loops) {
  for (int64_t loop : llvm::reverse(order)) {
    if (loop == order.front()) {
      loops[loop] = elements.addVariable(number);
    } else if (sizes[loop] != 1) {
      Value size = scalars.getIndex(sizes[loop]);
      loops[loop] =
          elements.addVariable(arith::RemUIOp::create(b, number, size));
      number = arith::DivUIOp::create(b, number, size);
    }
  }
}

std::pair<Shape, Shape> KernelEmitter::splitAtRows() const {
  Shape rows, others;
  for (int64_t loop : llvm::seq<int64_t>(task.sizes.size()))
    (countPoints(rows, task.sizes) < task.numRows ? rows : others)
        .push_back(loop);
  return {rows, others};
}

static int64_t getRowLength(ScanOp op) {
  return getShape(op.getResult(0))[op.getDim()];
}

Values KernelEmitter::startScan() {
  Values initial = getAll(cast<ScanOp>(task.op).getInits(), {});
  if (isPlainReduction(task.op))
    initial[0] = scalars.convert(
        initial[0], ScalarEmitter::getWideType(initial[0].getType()));
  return initial;
}

Indices KernelEmitter::getScanPosition(ArrayRef<AffineExpr> loops) {
  auto op = cast<ScanOp>(task.op);
  Indices position(loops);
  if (op.getReverse())
    position[op.getDim()] = getRowLength(op) - 1 - position[op.getDim()];
  return position;
}

Values KernelEmitter::startScanRow() {
  Values start = startScan();
  return isLongSum(getRowLength(cast<ScanOp>(task.op))) ? toF64(start) : start;
}

Values KernelEmitter::advanceScanRow(ArrayRef<AffineExpr> loops,
                                     ValueRange running) {
  auto op = cast<ScanOp>(task.op);
  Indices position = getScanPosition(loops);
  Values terms = getAll(op.getInputs(), position);
  Values next = isLongSum(getRowLength(op))
                    ? addInF64(running, combine(startScan(), terms))
                    : combine(running, terms);
  storeResults(next, position);
  return next;
}

void KernelEmitter::emitScanRow(Indices &loops) {
  auto op = cast<ScanOp>(task.op);
  emitNest(int64_t(op.getDim()), getShape(op.getResult(0)), loops,
           startScanRow(),
           [&](ValueRange running) { return advanceScanRow(loops, running); });
}

KernelEmitter::Lookup::Lookup(Operation *op) : table(op->getOperand(0)) {
  auto lookup = cast<LookupOpInterface>(op);
  indices = OperandRange(lookup.getIndicesMutable());
  maps = lookup.getMaps();
  sizes = Shape(getShape(lookup.getRows().front()));
  auto all = llvm::to_vector(maps.getAsValueRange<AffineMapAttr>());
  for (int64_t loop : llvm::seq<int64_t>(sizes.size())) {
    bool isIndexed = llvm::any_of(llvm::drop_begin(all), [&](AffineMap map) {
      return usesLoop(map, loop);
    });
    if (isIndexed)
      indexed.push_back(loop);
    (!usesLoop(all[0], loop) ? serial
     : isIndexed             ? batch
                             : inner)
        .push_back(loop);
  }
}

Value KernelEmitter::countFound(const Lookup &lookup,
                                ArrayRef<AffineExpr> loops) {
  return scalars.convert(
      elements
          .getTablePosition(lookup.table, lookup.indices, lookup.maps, loops)
          .second,
      b.getI64Type());
}

void KernelEmitter::applyUpdate(const Lookup &lookup, Indices position,
                                ArrayRef<AffineExpr> loops) {
  auto op = cast<ScatterOp>(task.op);
  for (auto [index, expr] :
       llvm::zip(position,
                 cast<AffineMapAttr>(lookup.maps[0]).getValue().getResults()))
    if (isa<AffineDimExpr>(expr))
      index = expr.replaceDims(loops);
  Values old;
  for (auto [table, target] : llvm::zip(op.getTables(), task.targets))
    old.push_back(elements.load(getElementTypeOrSelf(table), target, position));
  storeResults(combine(old, getAll(op.getUpdates(), loops)), position);
}

Reduction::Reduction(KernelEmitter &kernel)
    : isPlain(isPlainReduction(kernel.task.op)), kernel(kernel),
      generic(dyn_cast<linalg::GenericOp>(kernel.task.op)) {
  Operation *op = kernel.task.op;
  if (generic) {
    sizes = getLoopSizes(generic);
    maps = generic.getIndexingMapsArray();
    resultMaps.assign(maps.begin() + generic.getInputs().size(), maps.end());
  } else {
    sizes = Shape(getShape(op->getOperand(0)));
    Shape dims = getLoops(sizes.size(), [&](int64_t dim) {
      return !llvm::is_contained(cast<ReduceOp>(op).getDims(), dim);
    });
    resultMaps.assign(op->getNumResults(),
                      getProjection(op->getContext(), sizes.size(), dims));
  }
  for (int64_t loop : llvm::seq<int64_t>(sizes.size()))
    (usesLoop(resultMaps[0], loop) ? kept : reduced).push_back(loop);
  for (Type result : op->getResultTypes()) {
    Type type = getElementTypeOrSelf(result);
    types.push_back(isPlain ? ScalarEmitter::getWideType(type) : type);
  }
}

Values Reduction::getInitial(ArrayRef<AffineExpr> loops) const {
  Values values =
      generic ? kernel.elements.getElements(
                    generic->getOperands().take_back(types.size()), resultMaps,
                    loops)
              : kernel.getAll(cast<ReduceOp>(kernel.task.op).getInits(), {});
  for (auto [value, type] : llvm::zip(values, types))
    value = kernel.scalars.convert(value, type);
  return values;
}

Values Reduction::accumulate(ArrayRef<AffineExpr> loops,
                             ValueRange running) const {
  Operation *op = kernel.task.op;
  if (!generic)
    return kernel.combine(running,
                          kernel.getAll(cast<ReduceOp>(op).getInputs(), loops));
  Values arguments = kernel.elements.getElements(
      op->getOperands().drop_back(types.size()), maps, loops);
  llvm::append_range(arguments, running);
  return kernel.elements.emitBody(op->getRegion(0).front(), arguments, loops);
}

void Reduction::finish(ArrayRef<AffineExpr> loops, ValueRange totals) const {
  const Task &task = kernel.task;
  for (auto [i, total] : llvm::enumerate(totals))
    kernel.elements.store(
        kernel.scalars.convert(total,
                               getElementTypeOrSelf(task.op->getResult(i))),
        task.targets[i], apply(resultMaps[i], loops));
}

Values Reduction::getNeutral() const {
  if (!generic)
    return getInitial({});
  Values values;
  for (auto [yielded, type] :
       llvm::zip(generic->getRegion(0).front().back().getOperands(), types))
    values.push_back(arith::ConstantOp::create(
        kernel.b,
        getNeutralValue(*getCombiner(yielded.getDefiningOp()), type)));
  return values;
}

Values Reduction::merge(ValueRange earlier, ValueRange later) const {
  if (!generic)
    return kernel.combine(earlier, later);
  Values values;
  for (auto [yielded, first, second] : llvm::zip(
           generic->getRegion(0).front().back().getOperands(), earlier, later))
    values.push_back(
        kernel.scalars.emit(yielded.getDefiningOp(), {first, second}).front());
  return values;
}

Shape Reduction::getResultOrder() const {
  Shape order;
  for (AffineExpr index : resultMaps[0].getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      order.push_back(loop.getPosition());
  return order;
}

std::optional<int64_t> Reduction::findContiguousLoop() const {
  Shape reads = kernel.elements.countContiguousReads(
      sizes, [&](ArrayRef<AffineExpr> loops) {
        Values running;
        for (Type type : types)
          running.push_back(buildNumber(kernel.b, type, 0));
        accumulate(loops, running);
      });
  auto *most = llvm::max_element(reads);
  if (most == reads.end() || *most == 0)
    return std::nullopt;
  return most - reads.begin();
}
