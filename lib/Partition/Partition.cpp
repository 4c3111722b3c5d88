//===- Partition.cpp - Make the per-device program ------------------------===//

#include "Spmd/Partition/Partition.h"
#include "Collectives.h"
#include "ExchangeFolding.h"
#include "Ownership.h"
#include "Reasons.h"
#include "Spmd/Plan/StoredStrategy.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/NarrowTypes.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// Builds a new body beside the old one, whose types the rules still read.
class Partitioner {
public:
  Partitioner(func::FuncOp function, Resharder &resharder, GatherPolicy gathers)
      : function(function), mesh(resharder.getMesh()), collectives(resharder),
        generated(function.front()), gathers(gathers) {}
  LogicalResult run(Region *keep);

private:
  struct Local {
    Value value;
    Sharding sharding;
  };

  void partitionBlock(Block &block);
  void partitionOp(Operation *op);
  void partitionControlFlow(Operation *op);
  Strategy getStrategy(Operation *op, const ShardingRule &rule,
                       ArrayRef<std::optional<Sharding>> results) const;
  SmallVector<Value> buildLocal(Operation *op, const ShardingRule &rule,
                                const Strategy &strategy);
  /// This device's block of the value of `use`, under `sharding`.
  Value get(OpOperand &use, const Sharding &sharding);
  Value generate(Value value, const Sharding &sharding);
  void define(Value value, Value local, const Sharding &sharding);
  std::optional<Sharding> getPlanned(OpResult result);
  const Sharding &resolve(ShardingAttr attr, Value value);
  void reportGathers(Operation *op, const ShardingRule &rule,
                     const Strategy &strategy);
  void tag(Operation *op, ArrayRef<Value> results);

  /// A builder at the end of what `block` has become so far.
  ImplicitLocOpBuilder at(Block *block, Location loc) {
    ImplicitLocOpBuilder b(loc, loc.getContext());
    b.setInsertionPointToEnd(blocks.lookup(block));
    return b;
  }

  func::FuncOp function;
  const Mesh &mesh;
  CollectiveBuilder collectives;
  GeneratedValues generated;
  OwnershipMasks ownership;
  GatherPolicy gathers;
  bool hasFailed = false;

  DenseMap<Block *, Block *> blocks;
  DenseMap<Value, Local> locals;
  DenseMap<Value, SmallVector<Local, 1>> generatedLocals;
  IRMapping scalars;
  SharedTensors shared;
  /// By `getSlotsKey`.
  std::map<Shape, SmallVector<Axes, 4>> routes;
  /// The sharding that each operand of a terminator must have.
  DenseMap<OpOperand *, Sharding> required;
  std::map<std::pair<const void *, int64_t>, Sharding> resolved;
};
} // namespace

const Sharding &Partitioner::resolve(ShardingAttr attr, Value value) {
  auto [entry, isNew] =
      resolved.try_emplace({attr.getAsOpaquePointer(), getRank(value)});
  if (isNew)
    entry->second = attr ? mesh.resolve(attr, getRank(value))
                         : Sharding::replicated(getRank(value));
  return entry->second;
}

std::optional<Sharding> Partitioner::getPlanned(OpResult result) {
  Operation *op = result.getOwner();
  if (auto reshard = dyn_cast<ReshardOp>(op))
    return resolve(reshard.getSharding(), result);
  auto all = op->getDiscardableAttr(kShardingAttr);
  if (!all || !isTensor(result))
    return std::nullopt;
  return resolve(
      cast<ShardingAttr>(cast<ArrayAttr>(all)[result.getResultNumber()]),
      result);
}

void Partitioner::define(Value value, Value local, const Sharding &sharding) {
  if (isTensor(value))
    locals[value] = {local, sharding};
  else
    scalars.map(value, local);
}

Value Partitioner::generate(Value value, const Sharding &sharding) {
  for (const Local &made : generatedLocals[value])
    if (made.sharding == sharding)
      return made.value;
  Operation *op = value.getDefiningOp();
  ImplicitLocOpBuilder b = at(op->getBlock(), op->getLoc());
  auto type = cast<RankedTensorType>(value.getType());
  Value local;
  if (isUndefined(value)) {
    local = buildEmpty(b, sharding.getLocalShape(type.getShape()),
                       type.getElementType());
  } else {
    ShardingRule rule = getShardingRule(op);
    Strategy strategy(rule);
    // Whatever would have to move is better made whole, and sliced.
    if (!adoptSharding(rule, rule.results[0], sharding, strategy) ||
        (!rule.operands.empty() && getOperandExchange(rule, strategy, 0)))
      strategy = Strategy(rule);
    local = collectives.buildReshard(b, buildLocal(op, rule, strategy).front(),
                                     type, getResultSharding(rule, strategy, 0),
                                     sharding);
  }
  generatedLocals[value].push_back({local, sharding});
  return local;
}

Value Partitioner::get(OpOperand &use, const Sharding &sharding) {
  Value value = use.get();
  if (!isTensor(value))
    return scalars.lookup(value);
  if (generated.contains(value))
    return generate(value, sharding);
  const Local &local = locals.find(value)->second;
  if (local.sharding == sharding)
    return local.value;
  Operation *user = use.getOwner();
  ImplicitLocOpBuilder b = at(user->getBlock(), user->getLoc());
  Explainer explainer(*b.getBlock(), mesh);
  Value result = collectives.buildReshard(
      b, local.value, cast<RankedTensorType>(value.getType()), local.sharding,
      sharding);
  explainer.explainReshard(use, local.sharding, sharding);
  return result;
}

Strategy
Partitioner::getStrategy(Operation *op, const ShardingRule &rule,
                         ArrayRef<std::optional<Sharding>> results) const {
  if (std::optional<Strategy> stored = readStrategy(op, rule, mesh))
    return *stored;
  auto findSharding = [&](Value operand) -> const Sharding * {
    auto local = locals.find(operand);
    return local == locals.end() ? nullptr : &local->second.sharding;
  };
  return inferStrategy(
      rule, llvm::map_to_vector(op->getOperands(), findSharding),
      llvm::map_to_vector(results, [](const std::optional<Sharding> &result) {
        return result ? &*result : nullptr;
      }));
}

SmallVector<Value> Partitioner::buildLocal(Operation *op,
                                           const ShardingRule &rule,
                                           const Strategy &strategy) {
  ImplicitLocOpBuilder b = at(op->getBlock(), op->getLoc());
  auto exchange = [&](const Exchange &moves, ValueRange sources, Value dest) {
    return collectives.buildExchange(b, moves, sources, dest);
  };
  LocalBuilder local(op, rule, strategy, mesh, b, scalars, exchange);
  local.shared = &shared;
  for (auto [i, operand] : llvm::enumerate(op->getOpOperands())) {
    Value value = get(operand, getOperandSharding(rule, strategy, i));
    std::optional<Exchange> cut = getOperandExchange(rule, strategy, i);
    if (TypedAttr splat = cut ? getSplatValue(value) : TypedAttr())
      value = buildSplat(b, cut->localShape, splat);
    else if (cut)
      value = exchange(*cut, value, Value());
    local.operands.push_back(value);
    local.isCutOut.push_back(cut.has_value());
  }
  auto shardable = dyn_cast<ShardableOpInterface>(op);
  SmallVector<Value> given = local.operands;
  SmallVector<Value> results =
      shardable ? shardable.buildLocal(local) : local.cloneOp();
  hasFailed |= local.hasFailed;
  ownership.record(op, rule, strategy, given, results);
  for (auto [i, result] : llvm::enumerate(results))
    if (std::optional<Exchange> cut = getResultExchange(rule, strategy, i))
      result = exchange(*cut, result, Value());
  return results;
}

/// Whether all of `dim` must reach each device, though `axes` split it.
static bool isNeededWhole(const ShardingRule &rule, const DimRule &dim,
                          const Axes &axes) {
  if (dim.size <= 1 || axes.empty())
    return false;
  if (dim.factors.empty())
    return true;
  // A top-k condenses nothing if k covers a block.
  const Factor &factor = rule.factors[dim.factors[0]];
  return factor.kind == Factor::Whole ||
         (factor.kind == Factor::Summarized && factor.summary > 1 &&
          factor.summary >= axes.getBlockSize(dim.size));
}

void Partitioner::reportGathers(Operation *op, const ShardingRule &rule,
                                const Strategy &strategy) {
  bool hasRule = isa<ShardableOpInterface>(op);
  if (!hasRule && llvm::any_of(op->getOperands(), isTensor) &&
      mesh.getNumDevices() > 1)
    emitRemark(op->getLoc())
        << "'" << op->getName() << "' has no sharding rule, "
        << "so it runs whole on every device";
  if (auto opaque = dyn_cast<OpaqueOp>(op); opaque && rule.factors.empty() &&
                                            !opaque.getOnce() &&
                                            mesh.getNumDevices() > 1)
    emitRemark(op->getLoc())
        << opaque.describe() << " has no sharding rule or batch dimension "
        << "to split, so it runs whole on every device";
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    Value source = operand;
    while (auto reshard = source.getDefiningOp<ReshardOp>())
      source = reshard.getInput();
    auto local = locals.find(source);
    if (gathers == GatherPolicy::Ignore || local == locals.end())
      continue;
    const Sharding &have = local->second.sharding;
    for (auto [position, dim] : llvm::enumerate(rule.operands[i].dims)) {
      if (!isNeededWhole(rule, dim, have.dims[position]))
        continue;
      Sharding want = getOperandSharding(rule, strategy, i);
      want.dims[position] = {};
      if (want.getSplitAxes().getSize() >= have.getSplitAxes().getSize())
        continue;
      hasFailed |= gathers == GatherPolicy::Error;
      (hasFailed ? emitError(op->getLoc()) : emitRemark(op->getLoc()))
          << "gathering " << operand.getType() << " from " << mesh.str(have)
          << " to " << mesh.str(want) << " puts "
          << getNumBytes(want.getLocalType(operand.getType()))
          << " bytes on each device, because '" << op->getName()
          << "' needs dimension " << position << " of operand " << i
          << " whole";
      break;
    }
  }
}

/// Records which value of the whole program a new op makes a shard of.
void Partitioner::tag(Operation *op, ArrayRef<Value> results) {
  Operation *local = results.empty() ? nullptr : results[0].getDefiningOp();
  if (!local || !llvm::equal(local->getResults(), results) ||
      local != &blocks.lookup(op->getBlock())->back() ||
      isa<ConstraintOp>(op) || !op->hasAttr(kIdAttr) || local->hasAttr(kIdAttr))
    return;
  NamedAttrList attrs(local->getRawDictionaryAttrs());
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (attr.getName() == kIdAttr || attr.getName() == kShardingAttr)
      attrs.set(attr.getName(), attr.getValue());
  local->setDiscardableAttrs(attrs.getDictionary(op->getContext()));
}

void Partitioner::partitionOp(Operation *op) {
  auto planned = llvm::map_to_vector<1>(
      op->getResults(), [&](OpResult result) { return getPlanned(result); });
  if (isa<ReshardOp, ConstraintOp>(op) && planned[0])
    return define(op->getResult(0), get(op->getOpOperand(0), *planned[0]),
                  *planned[0]);

  ShardingRule rule = getShardingRule(op);
  Strategy strategy = getStrategy(op, rule, planned);
  if (Shape key = getSlotsKey(rule); !key.empty()) {
    // A plan by hand may give the ops of one layer of experts several routes.
    auto first = routes.try_emplace(key, getRoute(rule, strategy)).first;
    if (first->second != getRoute(rule, strategy))
      strategy = withRoute(rule, strategy, first->second);
  }
  reportGathers(op, rule, strategy);
  Explainer explainer(*blocks.lookup(op->getBlock()), mesh);
  SmallVector<Value> results = buildLocal(op, rule, strategy);
  ImplicitLocOpBuilder b = at(op->getBlock(), op->getLoc());
  for (auto [i, result] : llvm::enumerate(results)) {
    Sharding made = getResultSharding(rule, strategy, i);
    if (planned[i])
      result = collectives.buildReshard(b, result, rule.results[i].type, made,
                                        *planned[i]);
    define(op->getResult(i), result, planned[i].value_or(made));
  }
  explainer.explainOp(op, rule, strategy);
  tag(op, results);
}

void Partitioner::partitionControlFlow(Operation *op) {
  DenseMap<Value, Sharding> shardings;
  for (const Carried &carried : getCarried(op)) {
    Value last = carried.targets.back();
    if (!isTensor(last))
      continue;
    // Only what enters a `while` has no result to say how it is sharded.
    std::optional<Sharding> sharding;
    if (auto result = dyn_cast<OpResult>(last))
      sharding = getPlanned(result);
    else if (auto first = locals.find(carried.sources[0]->get());
             first != locals.end())
      sharding = first->second.sharding;
    for (Value target : carried.targets)
      shardings[target] =
          sharding.value_or(Sharding::replicated(getRank(last)));
    for (OpOperand *source : carried.sources)
      required[source] = shardings[last];
  }
  auto getLocalType = [&](Value value) -> Type {
    return isTensor(value) ? shardings[value].getLocalType(value.getType())
                           : value.getType();
  };

  // The copy joins its block last, after all that its regions hoist out.
  Operation *copy = op->cloneWithoutRegions();
  for (OpOperand &operand : op->getOpOperands())
    copy->setOperand(operand.getOperandNumber(),
                     get(operand, required.lookup(&operand)));
  for (auto [region, newRegion] :
       llvm::zip(op->getRegions(), copy->getRegions())) {
    for (Block &block : region) {
      Block *newBlock = blocks[&block] = &newRegion.emplaceBlock();
      for (BlockArgument argument : block.getArguments())
        define(argument,
               newBlock->addArgument(getLocalType(argument), argument.getLoc()),
               shardings.lookup(argument));
      partitionBlock(block);
    }
  }
  for (auto [result, newResult] :
       llvm::zip(op->getResults(), copy->getResults())) {
    newResult.setType(getLocalType(result));
    define(result, newResult, shardings.lookup(result));
  }
  blocks.lookup(op->getBlock())->push_back(copy);
}

void Partitioner::partitionBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (isControlFlow(&op))
      partitionControlFlow(&op);
    else if (op.getNumResults() != 1 || !generated.contains(op.getResult(0)))
      partitionOp(&op);
  }
  Operation *terminator = block.getTerminator(), *copy = terminator->clone();
  for (OpOperand &operand : terminator->getOpOperands())
    copy->setOperand(operand.getOperandNumber(),
                     get(operand, required.lookup(&operand)));
  blocks.lookup(&block)->push_back(copy);
}

LogicalResult Partitioner::run(Region *keep) {
  Builder b(function.getContext());
  if (std::optional<int64_t> bound = findIndexBound(function))
    function->setAttr(kIndexBoundAttr, b.getI64IntegerAttr(*bound));
  Block &whole = function.front();
  locals.reserve(whole.getOperations().size() + whole.getNumArguments());
  Region body;
  Block *entry = blocks[&whole] = &body.emplaceBlock();
  // Returns the sharding among `attrs`, and adds the whole type to them.
  auto describe = [&](DictionaryAttr &attrs, Value value) {
    NamedAttrList list(attrs);
    Sharding sharding =
        resolve(attrs.getAs<ShardingAttr>(kShardingAttr), value);
    list.erase(kAnnotationAttr);
    list.set(kShardingAttr, mesh.getAttr(sharding));
    list.set(kGlobalAttr, TypeAttr::get(value.getType()));
    attrs = list.getDictionary(b.getContext());
    return sharding;
  };
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  for (auto [argument, attrs] : llvm::zip(whole.getArguments(), arguments)) {
    Sharding sharding = describe(attrs, argument);
    define(argument,
           entry->addArgument(sharding.getLocalType(argument.getType()),
                              argument.getLoc()),
           sharding);
  }
  for (auto [operand, attrs] : llvm::zip(whole.back().getOpOperands(), results))
    required[&operand] = describe(attrs, operand.get());

  partitionBlock(whole);
  walkProgram(*entry,
              [](Operation *op) { op->removeDiscardableAttr(kStrategyAttr); });
  ownership.apply();
  narrowAccumulators(*entry);
  eraseDeadOps(*entry);
  foldExchanges(*entry, collectives);
  packGathers(*entry);
  if (keep)
    keep->takeBody(function.getBody());
  function.getBody().takeBody(body);
  function.setFunctionType(b.getFunctionType(entry->getArgumentTypes(),
                                             entry->back().getOperandTypes()));
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
  function->removeAttr(kPlannedAttr);
  function->setAttr(kPerDeviceAttr, b.getI64IntegerAttr(kPerDeviceVersion));
  return failure(hasFailed);
}

LogicalResult spmd::partition(func::FuncOp function, Resharder &resharder,
                              GatherPolicy gathers, Region *keep) {
  return Partitioner(function, resharder, gathers).run(keep);
}

void spmd::foldExchanges(func::FuncOp function, Resharder &resharder) {
  CollectiveBuilder collectives(resharder);
  foldExchanges(function.front(), collectives);
}
