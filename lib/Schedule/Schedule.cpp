//===- Schedule.cpp - Turn the per-device program into tasks --------------===//
//
// Every op writes a fresh buffer here, after a copy of its destination if it
// updates one. Memory planning then removes the copies that it can.
//
//===----------------------------------------------------------------------===//

#include "JoinRows.h"
#include "ProductLayout.h"
#include "Scheduler.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Schedule/SortLayout.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"
#include "Views.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;
using Kind = Task::Kind;

/// A copy of an inlined value that waits longer than this is made again
/// instead.
static constexpr size_t kMaxIdleTasks = 6;

Task &Scheduler::addTask(Kind kind, Operation *op) {
  schedule.isRouted |= isa_and_nonnull<GroupedMatmulOp, RaggedAllToAllOp>(op);
  schedule.tasks.push_back({.kind = kind, .op = op, .count = count});
  return schedule.tasks.back();
}

View Scheduler::allocate(Value value, int64_t bytes, Shape strides) {
  unsigned number = schedule.buffers.size();
  schedule.buffers.push_back(
      {.bytes = bytes, .value = value, .leader = number});
  return {number, 0, std::move(strides)};
}

std::optional<View> Scheduler::findView(Value value) {
  if (auto stored = views.find(value); stored != views.end())
    return stored->second;
  Operation *op = value.getDefiningOp();
  std::optional<View> operand =
      mayBeView(op) ? findView(op->getOperand(0)) : std::nullopt;
  return operand ? getResultView(op, *operand, mesh) : std::nullopt;
}

View Scheduler::getView(Value value, bool dense) {
  std::optional<View> view = findView(value);
  if (view && (!dense || view->isDense(getShape(value))))
    return *view;
  auto known = recent.find(value);
  bool isRecent = known != recent.end() &&
                  schedule.tasks.size() - known->second.second <= kMaxIdleTasks;
  View made = isRecent ? known->second.first : copy(value);
  recent[value] = {made, schedule.tasks.size()};
  return made;
}

Task &Scheduler::addKernelTask(Kind kind, Operation *op, ValueRange values) {
  Task &task = addTask(kind, op);
  task.group = getGroup(values);
  for (const FusionGroup::Input &input : task.group.inputs)
    task.sources.push_back(views.at(input.value));
  return task;
}

void Scheduler::evaluate(ValueRange values, ArrayRef<View> targets,
                         AffineMap map, Shape sizes) {
  Value first = values.front();
  // Even with nothing to write, the target's life starts here.
  if (isUndefined(first) || getNumBytes(first.getType()) == 0)
    return addTask(Kind::Nothing, current).targets.assign(targets);
  unsigned number = schedule.tasks.size();
  Task &task = addKernelTask(Kind::Evaluate, current, values);
  task.targets.assign(targets);
  task.map = map ? map
                 : AffineMap::getMultiDimIdentityMap(getRank(first),
                                                     first.getContext());
  task.sizes = map ? sizes : Shape(getShape(first));
  if (map || !targets[0].isDense(getShape(first)) ||
      schedule.buffers[targets[0].buffer].bytes != getNumBytes(first.getType()))
    return;

  if (std::optional<View> source = findView(first);
      values.size() == 1 && source && source->isDense(getShape(first))) {
    sharing.inPlace.push_back({number, source->buffer, targets[0].buffer});
    sharing.copies.insert(number);
    return;
  }

  // These buffers are read at another position than the one that is written.
  llvm::SmallDenseSet<unsigned> displaced;
  for (auto [input, source] : llvm::zip(task.group.inputs, task.sources)) {
    if (!input.isAligned || !source.isDense(getShape(input.value)) ||
        schedule.isRow(source.buffer))
      displaced.insert_range(
          std::array{source.buffer, schedule.getStack(source.buffer)});
  }
  for (auto [value, target] : llvm::zip(values, targets))
    for (auto [input, source] : llvm::zip(task.group.inputs, task.sources))
      if (!displaced.contains(source.buffer) &&
          getByteWidth(getElementTypeOrSelf(input.value)) ==
              getByteWidth(getElementTypeOrSelf(value)))
        sharing.inPlace.push_back({number, source.buffer, target.buffer});
}

View Scheduler::copy(Value value) {
  View target = allocate(value);
  evaluate(value, target);
  return target;
}

/// An op that updates its `destinations`, or makes its results from nothing.
void Scheduler::addKernel(Operation *op, ValueRange destinations) {
  SmallVector<View> targets;
  auto results = llvm::make_filter_range(op->getResults(), isTensor);
  for (auto [i, result] : llvm::enumerate(results))
    targets.push_back(destinations.empty() ? allocate(result)
                                           : copy(destinations[i]));
  if (auto sort = dyn_cast<SortOp>(op)) {
    SortLayout layout(sort);
    targets.push_back(
        allocate(op->getResult(0), layout.getScratchBytes(layout.window), {1}));
  }
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands().drop_front(destinations.size()))
    if (isRead(operand))
      operands.push_back(operand.get());
  addKernelTask(Kind::Kernel, op, operands).targets.assign(targets);
  for (auto [result, target] : llvm::zip(results, targets))
    views[result] = target;
}

void Scheduler::addGroup(Operation *first) {
  // A view of all of a buffer keeps no more alive than a copy would.
  Value result = first->getResult(0);
  if (std::optional<View> view = findView(result);
      view && !isBorrowed(*view) &&
      schedule.buffers[view->buffer].bytes <= getNumBytes(result.getType())) {
    views[result] = *view;
    return;
  }
  SmallVector<Value, 1> results = fusion.getGroupResults(first);
  for (Value member : results) {
    await(member.getDefiningOp()->getOperands());
    absorbed.insert(member.getDefiningOp());
  }
  results = fusion.getEscaping(results);
  auto targets = llvm::map_to_vector<1>(
      results, [&](Value member) { return allocate(member); });
  evaluate(results, targets);
  for (auto [member, target] : llvm::zip(results, targets))
    views[member] = target;
}

View Scheduler::addPlaced(Operation *op) {
  auto update = dyn_cast<DestinationStyleOpInterface>(op);
  View view =
      update ? copy(update.getDpsInits().front()) : allocate(op->getResult(0));
  ShardingRule rule = getShardingRule(op);
  for (auto [operand, tensor] : llvm::zip(op->getOpOperands(), rule.operands))
    if (!update || update.isDpsInput(&operand))
      evaluate(operand.get(), getSubview(view, tensor));
  return view;
}

Operation *Scheduler::addCollectives(Operation *first) {
  SmallVector<Operation *, 0> ops{first};
  // Splats and empty tensors may stand between, since they take no task.
  for (Operation *next = first->getNextNode();; next = next->getNextNode()) {
    if (next->getNumOperands() == 0 && fusion.isInlined(next))
      continue;
    auto collective = dyn_cast<CollectiveOpInterface>(next);
    if (!collective || !collective.getJoined() || !calls.canJoin(first, next) ||
        llvm::any_of(next->getOperands(), [&](Value operand) {
          return llvm::is_contained(ops, operand.getDefiningOp());
        }))
      break;
    ops.push_back(next);
  }

  bool isAsync = cast<CollectiveOpInterface>(first).getAsync();
  SmallVector<View, 0> sources, targets;
  for (Operation *op : ops) {
    await(op->getOperands());
    // The source would otherwise live until the wait, and so not be reused.
    if (isAsync && isa<AllReduceOp>(op)) {
      targets.push_back(sources.emplace_back(copy(op->getOperand(0))));
      continue;
    }
    OperandRange inputs = op->getOperands().take_front();
    Value dest;
    if (auto exchange = dyn_cast<ExchangeOpInterface>(op))
      std::tie(inputs, dest) =
          std::pair(exchange.getSources(), exchange.getDest());
    else if (auto ragged = dyn_cast<RaggedAllToAllOp>(op))
      std::tie(inputs, dest) =
          std::pair(op->getOperands().drop_back(), ragged.getDest());
    for (Value source : inputs)
      sources.push_back(getView(source, /*dense=*/true));
    targets.push_back(dest ? copy(dest) : allocate(op->getResult(0)));
  }
  for (auto [source, target] : llvm::zip(sources, targets))
    if (isa<AllReduceOp>(first) && !isAsync)
      sharing.inPlace.push_back(
          {unsigned(schedule.tasks.size()), source.buffer, target.buffer});
  for (auto [op, target] : llvm::zip(ops, targets))
    views[op->getResult(0)] = target;
  Task &task = addTask(Kind::Collective, first);
  task.collectives = ops;
  task.sources = sources;
  task.targets = targets;
  if (auto transfer = dyn_cast<TransferOp>(first);
      transfer && !function->hasAttr(kOnXlaAttr))
    task.count = getMostOfStages([&](int64_t stage) {
      return pipeline->countSends(transfer.getDirection(), stage);
    });
  if ((task.isAsync = isAsync))
    underWay.push_back(schedule.tasks.size() - 1);
  return ops.back();
}

void Scheduler::addWaits(size_t count) {
  for (; count > 0; --count, underWay.pop_front()) {
    Task wait = schedule.tasks[underWay.front()];
    wait.kind = Kind::Wait;
    schedule.tasks.push_back(std::move(wait));
  }
}

void Scheduler::await(ValueRange values) {
  if (underWay.empty())
    return;
  llvm::SmallDenseSet<unsigned> buffers;
  for (const FusionGroup::Input &input : getGroup(values).inputs)
    buffers.insert(views.at(input.value).buffer);
  auto latest = llvm::find_if(llvm::reverse(underWay), [&](size_t start) {
    return llvm::any_of(schedule.tasks[start].targets, [&](const View &target) {
      return buffers.contains(target.buffer);
    });
  });
  addWaits(underWay.rend() - latest);
}

SmallVector<View> Scheduler::addHandOver(ArrayRef<OpOperand *> operands) {
  // A carried value may be read after another is written, as in a swap, so all
  // are staged first.
  auto staged = llvm::map_to_vector(
      operands, [&](OpOperand *operand) { return copy(operand->get()); });
  SmallVector<View> targets;
  for (auto [operand, stage] : llvm::zip(operands, staged)) {
    std::optional<View> own;
    if (auto stored = views.find(operand->get()); stored != views.end())
      own = stored->second;
    views[operand->get()] = stage;
    targets.push_back(copy(operand->get()));
    if (own)
      views[operand->get()] = *own;
    else
      views.erase(operand->get());
  }
  return targets;
}

int64_t Scheduler::countRuns(Operation *op) {
  if (ActionOp action = getTripAction(op))
    return getMostOfStages([&](int64_t stage) {
      return pipeline->getTotal(action.getField(), stage);
    });
  if (op->hasAttr(kRareAttr))
    return 0;
  std::optional<int64_t> trips = getTripCount(op);
  schedule.isExact &= trips.has_value();
  return llvm::SaturatingMultiply<uint64_t>(count, trips.value_or(1)) &
         INT64_MAX;
}

void Scheduler::addControlFlow(Operation *op) {
  DenseMap<OpOperand *, unsigned> homes;
  SmallVector<Carried> all = getCarried(op);
  llvm::erase_if(all, [](const Carried &carried) {
    return !isTensor(carried.targets[0]);
  });
  for (const Carried &carried : all) {
    for (Value target : carried.targets) {
      views[target] = allocate(target);
      if (target != carried.targets[0])
        sharing.ties.push_back(
            {views[target].buffer, views[carried.targets[0]].buffer});
    }
    for (OpOperand *source : carried.sources)
      homes[source] = views[carried.targets[0]].buffer;
  }
  auto handOver = [&](Operation *from) {
    current = from;
    SmallVector<OpOperand *> operands, unread;
    for (OpOperand &operand : from->getOpOperands())
      if (homes.contains(&operand))
        (rows.isOverwritten(operand) ? unread : operands).push_back(&operand);
    SmallVector<View> targets = addHandOver(operands);
    for (OpOperand *operand : unread) {
      operands.push_back(operand);
      targets.push_back(allocate(operand->get()));
    }
    // This task keeps them all alive until the last is written.
    addTask(Kind::Nothing, from);
    for (auto [operand, target] : llvm::zip(operands, targets)) {
      sharing.ties.push_back({target.buffer, homes[operand]});
      touch(target);
    }
  };

  handOver(op);
  int64_t outer = std::exchange(count, countRuns(op));
  for (Region &region : op->getRegions()) {
    recent.clear();
    llvm::SaveAndRestore nested(entered, schedule.tasks.size());
    addTask(Kind::Enter, op).region = region.getRegionNumber();
    for (Block &block : region) {
      for (Value argument :
           llvm::make_filter_range(block.getArguments(), isTensor))
        touch(views[argument]);
      addBlock(block);
      handOver(block.getTerminator());
    }
    addTask(Kind::Leave, op).region = region.getRegionNumber();
  }
  count = outer;
  recent.clear();
  addTask(Kind::Nothing, op);
  for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
    touch(views[result]);
}

void Scheduler::addOp(Operation *op) {
  if (absorbed.contains(op))
    return;
  if (isControlFlow(op)) {
    // Only a transfer between stages goes on beside a loop or a branch.
    auto last = llvm::find_if(llvm::reverse(underWay), [&](size_t start) {
      return !isa<TransferOp>(schedule.tasks[start].op);
    });
    addWaits(underWay.rend() - last);
    if (!underWay.empty())
      await(getInputs(op).getArrayRef());
    std::deque<size_t> transfers = std::exchange(underWay, {});
    addControlFlow(op);
    underWay = std::move(transfers);
    return;
  }
  auto lookup = dyn_cast<LookupOpInterface>(op);
  if (lookup || !fusion.isInlined(op))
    await(op->getOperands());
  if (lookup && addLookup(lookup))
    return;
  if (isForeign(op))
    return getShardingRule(op).isLibraryCall ? addLibraryCall(op)
                                             : addKernel(op, {});
  if (llvm::none_of(op->getResults(), isTensor)) {
    SmallVector<View, 0> sources;
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTensor))
      sources.push_back(getView(operand, /*dense=*/false));
    addTask(Kind::Scalar, op).sources = sources;
    return;
  }
  Value result = op->getResult(0);
  if (fusion.isInlined(result) || views.contains(result))
    return;
  if (isInlinable(op))
    return addGroup(op);
  std::optional<View> view;
  switch (getStorage(op)) {
  case Storage::Reshape:
    if (!(view = findView(result)))
      view =
          getResultView(op, getView(op->getOperand(0), /*dense=*/true), mesh);
    if (isBorrowed(*view))
      view = getResultView(op, copy(op->getOperand(0)), mesh);
    break;
  case Storage::Constant:
    view = allocate(result);
    schedule.buffers.back().home = Buffer::Home::Constant;
    break;
  case Storage::Placed:
    view = addPlaced(op);
    break;
  case Storage::Updated:
    return addKernel(op, op->getOperands().take_front(op->getNumResults()));
  default:
    if (auto attention = dyn_cast<AttentionOp>(op))
      return addAttention(attention);
    if (isa<GroupedMatmulOp>(op))
      return addLibraryCall(op);
    auto generic = dyn_cast<GenericOp>(op);
    return generic && isContraction(generic) &&
                   !fusion.isSparseProduct(generic) && !isDepthwise(generic)
               ? addProduct(generic)
               : addKernel(op, {});
  }
  views[result] = *view;
}

void Scheduler::addBlock(Block &block) {
  for (Operation *op = &block.front(); op != &block.back();
       op = op->getNextNode()) {
    current = op;
    if (isa<CollectiveOpInterface>(op))
      op = addCollectives(op);
    else
      addOp(op);
  }
  addWaits(underWay.size());
}

Schedule Scheduler::run() && {
  if (getPipelineAttr(function))
    pipeline = PipelineSchedule::of(function);
  size_t numOps = function.front().getOperations().size();
  schedule.tasks.reserve(numOps);
  schedule.buffers.reserve(numOps);
  views.reserve(numOps);
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    views[argument] = allocate(argument);
    schedule.buffers[i].home = Buffer::Home::Argument;
    schedule.buffers[i].position = i;
    schedule.argumentBytes += schedule.buffers[i].bytes;
  }
  addBlock(function.front());

  current = function.front().getTerminator();
  SmallVector<View> results = addHandOver(
      llvm::to_vector(llvm::make_pointer_range(current->getOpOperands())));
  addTask(Kind::Nothing, current);
  for (const View &view : results) {
    schedule.results.push_back(view.buffer);
    touch(view);
  }
  for (unsigned i : llvm::seq(function.getNumArguments())) {
    if (std::optional<unsigned> result = getAliasedResult(function, i)) {
      sharing.donated.insert(i);
      sharing.ties.push_back({i, results[*result].buffer});
    }
  }
  joinRows(schedule, sharing);
  planMemory(schedule, sharing);
  for (unsigned result : schedule.results)
    if (function->hasAttr(kCopiesResultsAttr) &&
        schedule.getHome(result).home == Buffer::Home::Arena)
      schedule.copiedBytes += schedule.buffers[result].bytes;
  return std::move(schedule);
}

unsigned Schedule::getStack(unsigned buffer) const {
  while (isRow(buffer))
    buffer = buffers[buffer].position;
  return buffer;
}

int64_t Schedule::getAlignment(unsigned buffer) const {
  const Buffer &home = getHome(buffer);
  return home.home == Buffer::Home::Row
             ? std::gcd(getAlignment(home.position), home.row.strideBytes)
             : kBufferAlignment;
}

ArrayRef<Task> Schedule::getJoinedTasks(size_t first) const {
  ArrayRef<Task> rest = ArrayRef(tasks).drop_front(first);
  return rest.take_front(
      1 + rest.drop_front()
              .take_while([](const Task &task) { return task.isJoined; })
              .size());
}

FailureOr<Schedule> Schedule::build(func::FuncOp function, const Mesh &mesh,
                                    bool takesForeignOps) {
  if (failed(verifyLowerable(function, [&](Operation *op) {
        return takesForeignOps && isForeign(op);
      })))
    return failure();
  return estimate(function, mesh);
}

Schedule Schedule::estimate(func::FuncOp function, const Mesh &mesh) {
  return Scheduler(function, mesh).run();
}
