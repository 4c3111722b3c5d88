//===- Schedule.cpp - Turn the per-device program into tasks --------------===//
//
// Every op writes a fresh buffer here, after a copy of its destination if it
// updates one. Memory planning then removes the copies that it can.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Schedule/Schedule.h"
#include "Memory.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Schedule/SortLayout.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"
#include "Views.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <deque>

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;
using Kind = Task::Kind;

/// A copy of an inlined value that waits longer than this is made again
/// instead.
static constexpr size_t kMaxIdleTasks = 6;

namespace {
class Scheduler {
public:
  Scheduler(func::FuncOp function, const Mesh &mesh)
      : function(function), mesh(mesh), fusion(function.front()), calls(mesh) {}
  Schedule run() &&;

private:
  void addBlock(Block &block);
  void addOp(Operation *op);
  void addKernel(Operation *op, ValueRange destinations);
  void addProduct(GenericOp op);
  /// Returns the last op of the call.
  Operation *addCollectives(Operation *first);
  void addControlFlow(Operation *op);
  /// Ends the `count` oldest calls that are under way.
  void addWaits(size_t count);
  /// Ends the calls whose results `op` reads, and all before them.
  void awaitOperands(Operation *op);
  /// Copies the operands of a terminator to fresh buffers, all at once.
  SmallVector<View> addHandOver(ArrayRef<OpOperand *> operands);

  Task &addTask(Kind kind, Operation *op);
  View allocate(Value value, int64_t bytes, Shape strides);
  View allocate(Value value) {
    return allocate(value, getNumBytes(value.getType()),
                    getRowMajorStrides(getShape(value)));
  }
  /// Marks `view` as in use at the latest task.
  void touch(const View &view) {
    sharing.touches.push_back({schedule.tasks.size() - 1, view.buffer});
  }
  /// Where `value` can be read as it is, if anywhere.
  std::optional<View> findView(Value value);
  /// A view of `value`, of a copy if need be.
  View getView(Value value, bool dense);
  /// Writes `value` to `target`, which has a stride for each loop of `map`.
  void evaluate(Value value, const View &target, AffineMap map = {},
                Shape sizes = {});
  View copy(Value value);
  /// Adds the stored values that `value` reads to `task`. Those that it reads
  /// at another position than its own are added to `displaced`.
  void addLeaves(Task &task, Value value, bool isInPlace,
                 DenseSet<unsigned> &displaced);

  func::FuncOp function;
  const Mesh &mesh;
  Fusion fusion;
  CallDescriber calls;
  Schedule schedule;
  Sharing sharing;
  DenseMap<Value, View> views;
  /// Copies of inlined values, each with the task that last used it.
  DenseMap<Value, std::pair<View, size_t>> recent;
  DenseSet<std::pair<Value, char>> visited;
  /// The tasks that started the calls that are under way, oldest first.
  std::deque<size_t> underWay;
  Operation *current = nullptr;
  int64_t count = 1;
};
} // namespace

Task &Scheduler::addTask(Kind kind, Operation *op) {
  visited.clear();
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

void Scheduler::addLeaves(Task &task, Value value, bool isInPlace,
                          DenseSet<unsigned> &displaced) {
  if (!isTensor(value) || !visited.insert({value, isInPlace}).second)
    return;
  if (auto stored = views.find(value); stored != views.end()) {
    if (!llvm::is_contained(llvm::make_first_range(task.leaves), value))
      task.leaves.push_back({value, stored->second});
    if (!isInPlace || !stored->second.isDense(getShape(value)))
      displaced.insert(stored->second.buffer);
    return;
  }
  Operation *op = value.getDefiningOp();
  if (!visited.contains({value, !isInPlace}))
    task.fused.push_back(op);
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && !llvm::is_contained(task.gathers, gather))
    task.gathers.push_back(gather);
  auto generic = dyn_cast<GenericOp>(op);
  SmallVector<AffineMap> maps;
  if (generic)
    maps = generic.getIndexingMapsArray();
  for (OpOperand &operand : op->getOpOperands())
    if (isRead(operand))
      addLeaves(
          task, operand.get(),
          isInPlace &&
              (generic
                   ? maps[operand.getOperandNumber()] == maps.back() &&
                         getShape(operand.get()) == getShape(value)
                   : isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op)),
          displaced);
}

void Scheduler::evaluate(Value value, const View &target, AffineMap map,
                         Shape sizes) {
  bool isWhole =
      !map && target.isDense(getShape(value)) &&
      schedule.buffers[target.buffer].bytes == getNumBytes(value.getType());
  unsigned number = schedule.tasks.size();
  // Even with nothing to write, the target's life starts here.
  bool isUnset = value.getDefiningOp<tensor::EmptyOp>() ||
                 getNumBytes(value.getType()) == 0;
  Task &task = addTask(isUnset ? Kind::Nothing : Kind::Evaluate, current);
  task.targets = {target};
  if (isUnset)
    return;
  task.value = value;
  task.map = map ? map
                 : AffineMap::getMultiDimIdentityMap(getRank(value),
                                                     value.getContext());
  task.sizes = map ? sizes : Shape(getShape(value));
  DenseSet<unsigned> displaced;
  addLeaves(task, value, isWhole, displaced);
  for (const auto &[leaf, view] : task.leaves)
    if (!displaced.contains(view.buffer) &&
        getByteWidth(getElementTypeOrSelf(leaf)) ==
            getByteWidth(getElementTypeOrSelf(value)))
      sharing.inPlace.push_back({number, view.buffer, target.buffer});
  std::optional<View> source = findView(value);
  if (isWhole && source && source->isDense(getShape(value)) &&
      displaced.empty())
    sharing.copies.insert(number);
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
  Task &task = addTask(Kind::Kernel, op);
  task.targets.assign(targets.begin(), targets.end());
  DenseSet<unsigned> displaced;
  for (OpOperand &operand : op->getOpOperands())
    if (operand.getOperandNumber() >= destinations.size() && isRead(operand))
      addLeaves(task, operand.get(), /*isInPlace=*/false, displaced);
  for (auto [result, target] : llvm::zip(results, targets))
    views[result] = target;
}

void Scheduler::addProduct(GenericOp op) {
  using enum ProductLayout::Operand;
  Shape sizes = getLoopSizes(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  ProductLayout layout(sizes, maps);
  Value result = op.getResult(0), init = op.getOutputs()[0];

  // An inlined operand will be written row-major, unless it has to be packed.
  std::array<Shape, 3> natural;
  for (auto [i, strides] : llvm::enumerate(natural)) {
    Value value = op.getOperand(i);
    std::optional<View> view = i == Result ? std::nullopt : findView(value);
    view = getLoopView(
        view.value_or(View{0, 0, getRowMajorStrides(getShape(value))}),
        maps[i]);
    strides = view ? view->strides : Shape(sizes.size(), -1);
  }
  std::optional<spmd_runtime::Product> product;
  std::array<Shape, 3> strides;
  for (unsigned packed : {0b000, 0b100, 0b001, 0b010, 0b011, 0b111}) {
    strides = natural;
    for (ProductLayout::Operand operand : {Result, Lhs, Rhs})
      if (packed >> operand & 1)
        strides[operand] = layout.pack(operand, strides);
    if ((product = layout.match(strides)))
      break;
  }

  SmallVector<View, 0> sources;
  for (unsigned i : {Lhs, Rhs}) {
    Value value = op.getOperand(i);
    if (strides[i] == natural[i] &&
        llvm::all_of(maps[i].getResults(), [&](AffineExpr expr) {
          return LinearIndex::get(expr, sizes.size()).has_value();
        })) {
      sources.push_back(*getLoopView(getView(value, /*dense=*/false), maps[i]));
      continue;
    }
    Shape own = sizes;
    for (auto [size, stride] : llvm::zip(own, strides[i]))
      size = stride ? size : 1;
    sources.push_back(allocate(value,
                               llvm::product_of(own) *
                                   getByteWidth(getElementTypeOrSelf(value)),
                               strides[i]));
    evaluate(value, sources.back(), maps[i], own);
  }
  View target = allocate(result);
  for (auto [stride, index] :
       llvm::zip(target.strides, maps[Result].getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      stride = strides[Result][loop.getPosition()];
  if ((product->accumulates = !isZeroSplat(init)))
    evaluate(init, target);
  product->isConvolution = !isMatrixProduct(op);

  Task &task = addTask(Kind::Product, op);
  task.product = *product;
  task.sources = sources;
  task.targets = {views[result] = target};
}

Operation *Scheduler::addCollectives(Operation *first) {
  SmallVector<Operation *, 0> ops{first};
  // Splats and empty tensors may stand between, since they take no task.
  for (Operation *next = first->getNextNode();; next = next->getNextNode()) {
    if (next->getNumOperands() == 0 && next->getNumResults() == 1 &&
        fusion.isInlined(next->getResult(0)))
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
    awaitOperands(op);
    // The source would otherwise live until the wait, and so not be reused.
    if (isAsync && isa<AllReduceOp>(op)) {
      targets.push_back(sources.emplace_back(copy(op->getOperand(0))));
      continue;
    }
    auto exchange = dyn_cast<ExchangeOpInterface>(op);
    for (Value source : exchange ? exchange.getSources() : op->getOperands())
      sources.push_back(getView(source, /*dense=*/true));
    targets.push_back(exchange ? copy(exchange.getDest())
                               : allocate(op->getResult(0)));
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

void Scheduler::awaitOperands(Operation *op) {
  if (underWay.empty())
    return;
  Task reads;
  DenseSet<unsigned> buffers;
  visited.clear();
  for (Value operand : op->getOperands())
    addLeaves(reads, operand, /*isInPlace=*/false, buffers);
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
    auto operands = llvm::filter_to_vector(
        llvm::make_pointer_range(from->getOpOperands()),
        [&](OpOperand *operand) { return homes.contains(operand); });
    SmallVector<View> targets = addHandOver(operands);
    // This task keeps them all alive until the last is written.
    addTask(Kind::Nothing, from);
    for (auto [operand, target] : llvm::zip(operands, targets)) {
      sharing.ties.push_back({target.buffer, homes[operand]});
      touch(target);
    }
  };

  handOver(op);
  int64_t outer = count;
  std::optional<int64_t> trips = getTripCount(op);
  schedule.isExact &= trips.has_value();
  count =
      llvm::SaturatingMultiply<uint64_t>(count, trips.value_or(1)) & INT64_MAX;
  for (Region &region : op->getRegions()) {
    recent.clear();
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
  if (isControlFlow(op))
    addWaits(underWay.size());
  else if (isa<GatherOp>(op) || op->getNumResults() != 1 ||
           !fusion.isInlined(op->getResult(0)))
    awaitOperands(op);
  if (isa<LookupOpInterface>(op) && !op->hasAttr(kKeepsOrderAttr)) {
    Task &task = addTask(Kind::CountLookups, op);
    DenseSet<unsigned> displaced;
    for (Value index : OperandRange(getLookupIndices(op)))
      addLeaves(task, index, /*isInPlace=*/false, displaced);
  }
  if (isControlFlow(op))
    return addControlFlow(op);
  if (isForeign(op))
    return addKernel(op, {});
  if (llvm::none_of(op->getResults(), isTensor)) {
    SmallVector<View, 0> sources;
    if (isa<tensor::ExtractOp>(op))
      sources = {getView(op->getOperand(0), /*dense=*/false)};
    addTask(Kind::Scalar, op).sources = sources;
    return;
  }
  Value result = op->getResult(0);
  if (fusion.isInlined(result))
    return;

  View view;
  if (isInlinable(op)) {
    // A view of all of a buffer keeps no more alive than a copy would.
    std::optional<View> found = findView(result);
    view = found && schedule.buffers[found->buffer].bytes <=
                        getNumBytes(result.getType())
               ? *found
               : copy(result);
  } else if (isa<tensor::CollapseShapeOp>(op)) {
    std::optional<View> found = findView(result);
    view = found ? *found
                 : *getResultView(op, getView(op->getOperand(0), true), mesh);
  } else if (isa<arith::ConstantOp>(op)) {
    view = allocate(result);
    schedule.buffers.back().home = Buffer::Home::Constant;
  } else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    view = copy(insert.getDest());
    evaluate(insert.getSource(), getSubview(view, insert.getStaticOffsets(),
                                            insert.getStaticStrides()));
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    view = allocate(result);
    Shape starts(getRank(result)), steps(getRank(result), 1);
    for (Value input : concat.getInputs()) {
      evaluate(input, getSubview(view, starts, steps));
      starts[concat.getDim()] += getShape(input)[concat.getDim()];
    }
  } else if (auto generic = dyn_cast<GenericOp>(op);
             generic && isContraction(generic) &&
             !fusion.isSparseProduct(generic)) {
    return addProduct(generic);
  } else {
    auto scatter = dyn_cast<ScatterOp>(op);
    return addKernel(op,
                     scatter ? ValueRange(scatter.getTables()) : ValueRange());
  }
  views[result] = view;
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
  planMemory(schedule, sharing);
  for (unsigned result : schedule.results)
    if (function->hasAttr(kCopiesResultsAttr) &&
        schedule.getHome(result).home == Buffer::Home::Arena)
      schedule.copiedBytes += schedule.buffers[result].bytes;
  return std::move(schedule);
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
