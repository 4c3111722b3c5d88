//===- GpuEmitter.cpp - Spread iterations over a GPU's threads ------------===//

#include "GpuEmitter.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::spmd;

/// Past this, each block takes several turns. That is no slower, and keeps any
/// size within the limits of a grid.
static constexpr int64_t kMostBlocks = 1 << 15;

Value GpuEmitter::getLike(Value other, int64_t number) {
  return buildNumber(b, other.getType(), number);
}

Value GpuEmitter::multiply(Value x, int64_t y) {
  return arith::MulIOp::create(b, x, getLike(x, y));
}

Value GpuEmitter::divide(Value x, int64_t y) {
  return arith::DivUIOp::create(b, x, getLike(x, y));
}

Value GpuEmitter::remainder(Value x, int64_t y) {
  return arith::RemUIOp::create(b, x, getLike(x, y));
}

Value GpuEmitter::isBelow(Value x, Value y) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, x, y);
}

GpuEmitter::Digits GpuEmitter::getDigits(ArrayRef<int64_t> order,
                                         ArrayRef<int64_t> sizes) {
  Digits digits;
  for (int64_t loop : llvm::reverse(order))
    if (sizes[loop] != 1)
      digits.push_back({loop, sizes[loop]});
  return digits;
}

GpuEmitter::Digits GpuEmitter::getRuns(ArrayRef<int64_t> order,
                                       ArrayRef<int64_t> sizes,
                                       int64_t longest) {
  Digits digits = getDigits(order, sizes);
  if (digits.empty())
    return {{/*loop=*/0, /*size=*/1}};
  digits[0].formRuns(longest);
  return digits;
}

int64_t GpuEmitter::countValues(ArrayRef<Digit> digits) {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.size;
  return count;
}

Indices GpuEmitter::decode(Value number, ArrayRef<Digit> digits,
                           Indices loops) {
  // A GPU divides 32-bit numbers several times as fast.
  if (digits.size() > 1 && countValues(digits) <= INT32_MAX)
    number = scalars.convert(number, b.getI32Type());
  for (const Digit &digit : digits) {
    Value value = number;
    if (&digit != &digits.back()) {
      value = remainder(number, std::max<int64_t>(digit.size, 1));
      number = divide(number, std::max<int64_t>(digit.size, 1));
    }
    if (!value.getType().isIndex())
      value = arith::IndexCastUIOp::create(b, b.getIndexType(), value);
    loops[digit.loop] =
        loops[digit.loop] + elements.addVariable(value) * digit.scale;
  }
  return loops;
}

Value GpuEmitter::getThread() {
  return gpu::ThreadIdOp::create(b, gpu::Dimension::x,
                                 b.getIndexAttr(kThreads));
}

void GpuEmitter::forEachBlock(int64_t count, function_ref<void(Value)> body) {
  launch.parts = std::min(count, kMostBlocks);
  if (count == 0)
    return;
  Value block =
      gpu::BlockIdOp::create(b, gpu::Dimension::x, b.getIndexAttr(kMostBlocks));
  if (count <= kMostBlocks)
    return body(block);
  Value end = scalars.getIndex(count);
  emitLoop(block, end, scalars.getIndex(kMostBlocks), {},
           [&](Value turn, ValueRange) {
             body(turn);
             return Values();
           });
}

void GpuEmitter::forEachThread(int64_t count, function_ref<void(Value)> body) {
  if (count < kThreads)
    launch.threads = llvm::alignTo(count, kWarpSize);
  forEachBlock(llvm::divideCeil(count, kThreads), [&](Value block) {
    Value first = multiply(block, kThreads), number = add(first, getThread());
    if (count % kThreads == 0)
      return body(number);
    emitIf(isBelow(number, count), [&] { body(number); });
  });
}

void GpuEmitter::emitBarrier() { gpu::BarrierOp::create(b); }

Values GpuEmitter::loadSlots(TypeRange types, Value base, int64_t length,
                             Value slot) {
  Values values;
  for (auto [i, type] : llvm::enumerate(types)) {
    Value array =
        scalars.getAddress(b.getI64Type(), base, scalars.getIndex(i * length));
    values.push_back(scalars.load(type, array, slot));
  }
  return values;
}

void GpuEmitter::storeSlots(ValueRange values, Value base, int64_t length,
                            Value slot) {
  for (auto [i, value] : llvm::enumerate(values))
    scalars.store(
        value,
        scalars.getAddress(b.getI64Type(), base, scalars.getIndex(i * length)),
        slot);
}

Value GpuEmitter::getSharedSlots(int64_t count) {
  constexpr unsigned kSharedSpace = 3;
  return LLVM::AddressOfOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kSharedSpace),
      (kSharedPrefix + Twine(8 * count)).str());
}

int64_t GpuEmitter::getLongestRun() const {
  int64_t width = 1;
  for (Value value : task.group.values)
    width = std::max(width, getByteWidth(getElementTypeOrSelf(value)));
  return std::min<int64_t>(16 / width, 8);
}

SmallVector<Indices> GpuEmitter::getBlock(const Indices &first,
                                          ArrayRef<Digit> runs) {
  SmallVector<Indices> points{first};
  for (const Digit &run : runs) {
    size_t count = points.size();
    for (size_t i = 0; i < count * (run.scale - 1); ++i) {
      Indices next = points[i];
      next[run.loop] = next[run.loop] + 1;
      points.push_back(next);
    }
  }
  return points;
}

void GpuEmitter::evaluateBlock(const Indices &first, ArrayRef<Digit> runs) {
  SmallVector<Indices> points = getBlock(first, runs);
  joinAccesses([&] {
    auto values = llvm::map_to_vector(
        points, [&](const Indices &loops) { return evaluateGroup(loops); });
    for (auto [own, loops] : llvm::zip(values, points))
      storeTargets(own, loops);
  });
}

void spmd::addGpuKernel(AddKernelFn addKernel,
                        function_ref<void(GpuEmitter &)> emit) {
  addKernel([&](ElementEmitter &elements) {
    GpuEmitter gpu(elements);
    emit(gpu);
    return gpu.launch;
  });
}

void spmd::emitGpuKernels(ArrayRef<Task> tasks, AddKernelFn addKernel) {
  const Task &task = tasks.front();
  if (tasks.size() > 1)
    addGpuKernel(addKernel, [&](GpuEmitter &gpu) { emitGpuRows(gpu, tasks); });
  else if (task.kind == Task::Kind::CountLookups)
    addGpuKernel(addKernel, emitGpuLookupCount);
  else if (task.kind == Task::Kind::Evaluate)
    addGpuKernel(addKernel, emitGpuEvaluation);
  else if (isa<ScatterOp>(task.op))
    addGpuKernel(addKernel, emitGpuScatter);
  else if (isa<ScanOp>(task.op))
    addGpuKernel(addKernel, emitGpuScan);
  else if (auto sort = dyn_cast<SortOp>(task.op))
    emitGpuSort(sort, addKernel);
  else
    emitGpuReduction(addKernel);
}
