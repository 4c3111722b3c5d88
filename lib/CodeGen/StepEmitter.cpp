//===- StepEmitter.cpp - Emit the step function ---------------------------===//

#include "StepEmitter.h"
#include "ManifestBuilder.h"
#include "ProductCalls.h"
#include "Spmd/Dialect/Attention.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "gpu/Epilogue.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using LLVM::LLVMFuncOp;
using spmd_runtime::Extra;
using Kind = Task::Kind;

namespace {
class StepEmitter {
public:
  StepEmitter(func::FuncOp function, const Schedule &schedule, const Mesh &mesh,
              KernelLibrary &kernels)
      : function(function), schedule(schedule), mesh(mesh), kernels(kernels),
        manifest(function, schedule, mesh), reused(schedule),
        b(function.getLoc(), function),
        pointerType(LLVM::LLVMPointerType::get(b.getContext())) {}
  void run();

private:
  /// Returns how many tasks it has emitted, from that `number` on.
  size_t emitTasks(size_t number);
  void emitTask(const Task &task);
  void emitKernels(ArrayRef<Task> tasks);
  Values getOperands(const KernelLibrary::Call &call);
  void emitCall(const KernelLibrary::Call &call);
  void emitScalar(const Task &task);
  void emitProgram(LLVMFuncOp step);
  void emitCollectives(const Task &task);
  void emitWait(const Task &task);
  /// Those that every call for a product starts with.
  Values getProductOperands(const Task &task);
  /// Runs task `number`, and the next one too if that is its epilogue. Returns
  /// how many tasks those are.
  size_t emitProduct(size_t number);
  /// Tells the runtime which operands of products task `number` has changed.
  void forgetOperands(int64_t number);
  void forgetChangedArguments();
  void emitAttention(const Task &task);
  void emitGroupedProduct(const Task &task);
  void enter(const Task &task);
  void leave(const Task &task);
  /// This stage's entry for `tick`, of a table that has all ticks of one stage
  /// after another.
  Value lookUp(Operation *op, Value tick, ArrayRef<int32_t> table);
  /// Makes the source and the target null in the ticks in which they have no
  /// use.
  void dropIdleEnds(TransferOp op, MutableArrayRef<Value> buffers);
  Value getOffset(const RowOffset &row);
  Value getHome(unsigned buffer);
  Value getExtra(Extra extra) {
    return scalars->load(pointerType, arguments,
                         getNumber(function.getNumArguments() + int(extra)));
  }
  /// Puts pointers and 64-bit numbers in an array that lasts until the next.
  Value storeWords(ValueRange values);
  Value getAddress(const View &view, Value tensor);
  Value getNumber(int64_t value) {
    return buildNumber(b, b.getI64Type(), value);
  }
  /// The lowered forms of those of `values` that are scalars.
  Values getScalars(ValueRange values);
  void mapScalars(ValueRange values, ValueRange lowered);
  std::string getName(StringRef kind) {
    return ("spmd." + kind + "." + function.getName()).str();
  }

  func::FuncOp function;
  const Schedule &schedule;
  const Mesh &mesh;
  KernelLibrary &kernels;
  ManifestBuilder manifest;
  ReusedOperands reused;
  ImplicitLocOpBuilder b;
  Type pointerType;

  std::optional<ScalarEmitter> scalars;
  Value rank, arguments, arena;
  LLVM::AllocaOp words;
  size_t mostWords = 1, numTables = 0;
  IRMapping mapping;
  /// By the first op of a task, its collectives in the manifest.
  DenseMap<Operation *, SmallVector<int64_t>> calls;
};
} // namespace

LLVM::GlobalOp spmd::addBytes(ImplicitLocOpBuilder &b, StringRef name,
                              StringRef bytes) {
  return LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Internal, name,
      b.getStringAttr(bytes), kBufferAlignment);
}

Value StepEmitter::getOffset(const RowOffset &row) {
  Value number = scalars->convert(mapping.lookup(row.scalar), b.getIndexType());
  number = arith::MulIOp::create(b, number, scalars->getIndex(row.scale));
  number = arith::AddIOp::create(b, number, scalars->getIndex(row.start));
  // Even a program that was edited by hand must stay within its buffers.
  number =
      arith::MinUIOp::create(b, number, scalars->getIndex(row.numRows - 1));
  return arith::MulIOp::create(b, number, scalars->getIndex(row.strideBytes));
}

Value StepEmitter::getHome(unsigned number) {
  const Buffer &buffer = schedule.getHome(number);
  switch (buffer.home) {
  case Buffer::Home::Arena:
    return scalars->getAddress(b.getI8Type(), arena,
                               getNumber(buffer.position));
  case Buffer::Home::Argument:
    return scalars->load(pointerType, arguments, getNumber(buffer.position));
  case Buffer::Home::Row:
    return scalars->getAddress(b.getI8Type(), getHome(buffer.position),
                               getOffset(buffer.row));
  case Buffer::Home::Constant:
    break;
  }
  auto elements = cast<ElementsAttr>(
      buffer.value.getDefiningOp<arith::ConstantOp>().getValue());
  Value base = getExtra(Extra::Constants);
  return scalars->getAddress(b.getI8Type(), base,
                             getNumber(manifest.addConstant(elements)));
}

Value StepEmitter::storeWords(ValueRange values) {
  mostWords = std::max(mostWords, values.size());
  for (auto [i, value] : llvm::enumerate(values))
    scalars->store(value, words, getNumber(i));
  return words;
}

Value StepEmitter::getAddress(const View &view, Value tensor) {
  Value offset = scalars->getIndex(view.offset);
  for (const auto &[axes, stride] : view.deviceStrides) {
    Value coordinate = scalars->getCoordinate(axes);
    offset = arith::AddIOp::create(
        b, offset,
        arith::MulIOp::create(b, coordinate, scalars->getIndex(stride)));
  }
  return scalars->getAddress(getElementTypeOrSelf(tensor), getHome(view.buffer),
                             offset);
}

Values StepEmitter::getOperands(const KernelLibrary::Call &call) {
  Values operands{scalars->device};
  for (const ElementEmitter::Parameter &parameter : call.parameters)
    operands.push_back(
        std::visit(llvm::makeVisitor(
                       [&](unsigned buffer) { return getHome(buffer); },
                       [&](Extra extra) { return getExtra(extra); },
                       [&](Value scalar) {
                         return scalars->toWord(mapping.lookup(scalar));
                       },
                       [&](Bound) { return getNumber(0); },
                       [&](int64_t constant) { return getNumber(constant); }),
                   parameter));
  return operands;
}

void StepEmitter::emitCall(const KernelLibrary::Call &call) {
  const Launch &launch = call.launch;
  if (launch.parts == 0)
    return;
  manifest.reserveScratch(launch.scratchBytes);
  Values operands = getOperands(call);
  if (kernels.target == Target::Cuda)
    callExternal(b, "spmdLaunch", {},
                 {rank, getNumber(call.number), getNumber(launch.parts),
                  getNumber(launch.threads), storeWords(operands),
                  getNumber(operands.size())});
  else if (launch.parts > 1)
    callExternal(b, "spmdSpread", {},
                 {rank, LLVM::AddressOfOp::create(b, kernels.getUnpacker(call)),
                  storeWords(operands), getNumber(launch.parts)});
  else
    LLVM::CallOp::create(b, call.function, operands);
}

void StepEmitter::emitKernels(ArrayRef<Task> tasks) {
  auto addKernel = [&](function_ref<Launch(ElementEmitter &)> emit) {
    emitCall(kernels.add(mesh, schedule, tasks.front(), emit));
  };
  if (kernels.target == Target::Cuda)
    emitGpuKernels(tasks, addKernel);
  else
    emitCpuKernels(tasks, addKernel);
}

Values StepEmitter::getProductOperands(const Task &task) {
  Operation *op = task.op;
  return {rank,
          getNumber(manifest.addProduct(task, reused.getKey(task, 0),
                                        reused.getKey(task, 1))),
          getAddress(task.sources[0], op->getOperand(0)),
          getAddress(task.sources[1], op->getOperand(1)),
          getAddress(task.targets[0], task.sum ? task.sum : op->getResult(0))};
}

size_t StepEmitter::emitProduct(size_t number) {
  // A schedule ends with a task that does nothing, so a product has a next.
  const Task &task = schedule.tasks[number], &next = schedule.tasks[number + 1];
  Values operands = getProductOperands(task);
  bool isOnCpu = kernels.target == Target::Cpu;
  if (isOnCpu && isCpuEpilogue(schedule, task, next)) {
    KernelLibrary::Call call =
        kernels.add(mesh, schedule, next, emitCpuEpilogue);
    operands.append({LLVM::AddressOfOp::create(b, kernels.getUnpacker(call)),
                     storeWords(getOperands(call))});
    callExternal(b, "spmdMultiplyAndFinish", {}, operands);
    return 2;
  }
  std::optional<GpuEpilogue> epilogue =
      isOnCpu ? std::nullopt : GpuEpilogue::match(schedule, number);
  if (!epilogue) {
    callExternal(b, "spmdMultiply", {}, operands);
    return 1;
  }
  for (std::optional<unsigned> i : {epilogue->bias, epilogue->addend})
    operands.push_back(
        i ? getAddress(next.sources[*i], next.group.inputs[*i].value)
          : LLVM::ZeroOp::create(b, pointerType));
  operands.append({getNumber(epilogue->activation),
                   getAddress(next.targets[0], next.group.values[0])});
  Value isFused =
      callExternal(b, "spmdMultiplyFused", b.getI32Type(), operands);
  auto fallback = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, isFused,
                               buildNumber(b, isFused.getType(), 0)));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(fallback.thenBlock());
  emitKernels(next);
  return 2;
}

void StepEmitter::forgetChangedArguments() {
  if (kernels.target == Target::Cpu)
    for (unsigned key : reused.arguments)
      callExternal(
          b, "spmdForgetIfChanged", {},
          {rank, getNumber(key), getNumber(schedule.buffers[key].position)});
}

void StepEmitter::forgetOperands(int64_t number) {
  if (kernels.target == Target::Cpu)
    for (unsigned key : reused.getWrittenBy(number))
      callExternal(b, "spmdForget", {}, {rank, getNumber(key)});
}

Value StepEmitter::lookUp(Operation *op, Value tick, ArrayRef<int32_t> table) {
  Axes stages = getStageAxes(op, mesh);
  ImplicitLocOpBuilder outside(b.getLoc(), function);
  auto global = LLVM::GlobalOp::create(
      outside, LLVM::LLVMArrayType::get(b.getI32Type(), table.size()),
      /*isConstant=*/true, LLVM::Linkage::Internal,
      getName("ticks" + std::to_string(numTables++)),
      b.getI32TensorAttr(table));
  Value first = arith::MulIOp::create(
      b, scalars->getCoordinate(stages),
      scalars->getIndex(std::ssize(table) / stages.getSize()));
  return scalars->load(b.getI32Type(), LLVM::AddressOfOp::create(b, global),
                       arith::AddIOp::create(b, first, mapping.lookup(tick)));
}

void StepEmitter::dropIdleEnds(TransferOp op, MutableArrayRef<Value> buffers) {
  PipelineSchedule pipeline = PipelineSchedule::of(op);
  Phase direction = op.getDirection();
  for (auto [isTarget, buffer] : llvm::enumerate(buffers)) {
    std::vector<int32_t> table;
    for (int64_t stage : llvm::seq(pipeline.getNumStages()))
      for (int64_t tick : llvm::seq(pipeline.getNumTicks()))
        table.push_back(pipeline.sends(
            direction, isTarget ? pipeline.getSender(direction, stage) : stage,
            tick));
    Value takesPart =
        scalars->convert(lookUp(op, op.getTick(), table), b.getI1Type());
    buffer = LLVM::SelectOp::create(b, takesPart, buffer,
                                    LLVM::ZeroOp::create(b, pointerType));
  }
}

void StepEmitter::emitCollectives(const Task &task) {
  const View *source = task.sources.begin();
  Values buffers;
  for (auto [op, target] : llvm::zip(task.collectives, task.targets)) {
    auto exchange = dyn_cast<ExchangeOpInterface>(op);
    size_t count = exchange ? exchange.getSources().size() : 1;
    for (const View *end = source + count; source != end; ++source)
      buffers.append({getHome(source->buffer), getHome(target.buffer)});
  }
  if (isa<RaggedAllToAllOp>(task.op))
    buffers.append({getHome(source[0].buffer), getHome(source[1].buffer)});
  if (auto transfer = dyn_cast<TransferOp>(task.op))
    dropIdleEnds(transfer, buffers);
  Value pointers = storeWords(buffers);
  for (int64_t call : calls[task.op] = manifest.addCollectives(task))
    callExternal(b, "spmdStart", {}, {rank, getNumber(call), pointers});
  if (!task.isAsync)
    emitWait(task);
}

void StepEmitter::emitWait(const Task &task) {
  for (int64_t call : calls[task.op])
    callExternal(b, "spmdWait", {}, {rank, getNumber(call)});
}

void StepEmitter::emitAttention(const Task &task) {
  Attention attention(cast<AttentionOp>(task.op));
  Values addresses(attention.tensors.size(), getNumber(0));
  auto place = [&](ArrayRef<unsigned> roles, ArrayRef<View> views) {
    for (auto [role, view] : llvm::zip_equal(roles, views))
      addresses[role] = getAddress(view, attention.tensors[role].value);
  };
  place(attention.getOperandRoles(), task.sources);
  place(attention.getResultRoles(), task.targets);
  callExternal(
      b, "spmdAttend", {},
      {rank, getNumber(manifest.addAttention(task)), storeWords(addresses)});
}

void StepEmitter::emitGroupedProduct(const Task &task) {
  Values addresses{getAddress(task.targets[0], task.op->getResult(0))};
  for (auto [view, operand] : llvm::zip(task.sources, task.op->getOperands()))
    addresses.push_back(getAddress(view, operand));
  if (!cast<GroupedMatmulOp>(task.op).getStart())
    addresses.push_back(getNumber(0));
  callExternal(b, "spmdMultiplyGroups", {},
               {rank, getNumber(manifest.addGroupedProduct(task)),
                storeWords(addresses)});
}

void StepEmitter::emitScalar(const Task &task) {
  Operation *op = task.op;
  if (auto action = dyn_cast<ActionOp>(op)) {
    Value entry = lookUp(op, action.getTick(),
                         PipelineSchedule::of(op).tabulate(action.getField()));
    return mapping.map(action.getResult(),
                       scalars->convert(entry, b.getIndexType()));
  }
  if (task.sources.empty())
    return mapping.map(op->getResults(),
                       scalars->emit(op, getScalars(op->getOperands())));
  Value address = getAddress(task.sources[0], op->getOperand(0));
  Type type = op->getResult(0).getType();
  Value word = callExternal(b, "spmdFetch", b.getI64Type(),
                            {rank, address, getNumber(getByteWidth(type))});
  mapping.map(op->getResult(0), scalars->fromWord(word, type));
}

Values StepEmitter::getScalars(ValueRange values) {
  Values lowered;
  for (Value value : values)
    if (!isTensor(value))
      lowered.push_back(mapping.lookup(value));
  return lowered;
}

void StepEmitter::mapScalars(ValueRange values, ValueRange lowered) {
  mapping.map(llvm::make_filter_range(values, std::not_fn(isTensor)), lowered);
}

/// A loop or branch is copied without its tensors, which have homes already.
void StepEmitter::enter(const Task &task) {
  Operation *op = task.op;
  if (task.region == 0) {
    auto types = llvm::filter_to_vector(
        op->getResultTypes(), [](Type type) { return !isa<TensorType>(type); });
    Operation *copy = b.insert(Operation::create(
        b.getLoc(), op->getName(), types, getScalars(op->getOperands()),
        NamedAttrList(), op->getPropertiesStorage(), BlockRange(),
        op->getNumRegions()));
    mapScalars(op->getResults(), copy->getResults());
    mapping.map(op, copy);
  }
  for (Block &block : op->getRegion(task.region)) {
    Block *copy = b.createBlock(&mapping.lookup(op)->getRegion(task.region));
    for (Value argument : block.getArguments())
      if (!isTensor(argument))
        mapping.map(argument,
                    copy->addArgument(argument.getType(), b.getLoc()));
  }
}

void StepEmitter::leave(const Task &task) {
  for (Block &block : task.op->getRegion(task.region)) {
    Values operands = getScalars(block.back().getOperands());
    if (isa<scf::ConditionOp>(block.back())) {
      Value isHealthy = callExternal(b, "spmdIsHealthy", b.getI32Type(), rank);
      operands[0] = arith::AndIOp::create(
          b, operands[0], scalars->convert(isHealthy, b.getI1Type()));
    }
    b.create(b.getLoc(), block.back().getName().getIdentifier(), operands);
  }
  b.setInsertionPointAfter(mapping.lookup(task.op));
}

size_t StepEmitter::emitTasks(size_t number) {
  ArrayRef<Task> tasks = schedule.getJoinedTasks(number);
  const Task &task = tasks.front();
  b.setLoc(task.op->getLoc());
  if (task.product)
    return emitProduct(number);
  if (tasks.size() > 1)
    emitKernels(tasks);
  else
    emitTask(task);
  return tasks.size();
}

void StepEmitter::emitTask(const Task &task) {
  switch (task.kind) {
  case Kind::Evaluate:
  case Kind::Kernel:
  case Kind::CountLookups:
    return emitKernels(task);
  case Kind::CountRow:
    return (void)callExternal(b, "spmdCountLookup", {}, rank);
  case Kind::LibraryCall:
    return task.attention ? emitAttention(task) : emitGroupedProduct(task);
  case Kind::Collective:
    return emitCollectives(task);
  case Kind::Wait:
    return emitWait(task);
  case Kind::Scalar:
    return emitScalar(task);
  case Kind::Enter:
    return enter(task);
  case Kind::Leave:
    return leave(task);
  case Kind::Nothing:
    return;
  }
}

void StepEmitter::emitProgram(LLVMFuncOp step) {
  b.setInsertionPoint(function);
  std::vector<int64_t> encoded =
      manifest.encode(kernels.target == Target::Cuda ? kernels.size() : 0);
  auto words = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI64Type(), encoded.size()),
      /*isConstant=*/true, LLVM::Linkage::Internal, getName("manifest"),
      b.getI64TensorAttr(encoded));
  SmallVector<StringRef> fields{
      words.getName(), step.getName(),
      addBytes(b, getName("constants"), manifest.getConstants()).getName()};
  if (kernels.target == Target::Cuda)
    fields.push_back(kPtxSymbol);

  Type type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, pointerType));
  auto program = LLVM::GlobalOp::create(
      b, type, /*isConstant=*/true, LLVM::Linkage::External,
      (kProgramPrefix + function.getName()).str(), /*value=*/nullptr);
  b.createBlock(&program.getInitializerRegion());
  Value value = LLVM::ZeroOp::create(b, type);
  for (auto [i, name] : llvm::enumerate(fields))
    value = LLVM::InsertValueOp::create(
        b, value, LLVM::AddressOfOp::create(b, pointerType, name), int64_t(i));
  LLVM::ReturnOp::create(b, value);
}

void StepEmitter::run() {
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(b.getContext()),
      {pointerType, b.getI64Type(), pointerType, pointerType});
  auto lowered =
      LLVMFuncOp::create(b, getName("step"), type, LLVM::Linkage::Internal);
  // It is one long list of calls, which optimizing would only be slow on.
  lowered.setNoInline(true);
  lowered.setOptimizeNone(true);
  Block *entry = lowered.addEntryBlock(b);
  b.setInsertionPointToStart(entry);
  rank = entry->getArgument(0);
  scalars.emplace(b, mesh, entry->getArgument(1));
  arguments = entry->getArgument(2);
  arena = entry->getArgument(3);
  words = LLVM::AllocaOp::create(b, pointerType, pointerType, getNumber(1), 8);

  forgetChangedArguments();
  for (size_t number = 0; number < schedule.tasks.size();)
    for (size_t end = number + emitTasks(number); number < end; ++number)
      forgetOperands(number);
  LLVM::ReturnOp::create(b, ValueRange());
  b.setInsertionPoint(words);
  words.getArraySizeMutable().assign(getNumber(mostWords));
  emitProgram(lowered);
}

void spmd::emitStep(func::FuncOp function, const Schedule &schedule,
                    const Mesh &mesh, KernelLibrary &kernels) {
  StepEmitter(function, schedule, mesh, kernels).run();
}
