//===- Program.cpp - What holds for a whole program -----------------------===//

#include "Spmd/Utils/Program.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Origin.h"

#include "Spmd/Utils/NarrowTypes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::spmd;

LogicalResult spmd::verifySupportedType(Type type, Location loc) {
  if (auto shaped = dyn_cast<TensorType>(type)) {
    if (!shaped.hasStaticShape())
      return emitError(loc) << type << " has a dynamic shape, which is not "
                            << "supported; export the program for fixed sizes";
    if (shaped.getRank() > kMaxRank)
      return emitError(loc) << "a tensor has rank " << shaped.getRank()
                            << "; the limit is " << kMaxRank;
    double elements = 1;
    for (int64_t size : shaped.getShape())
      elements *= std::max<int64_t>(size, 1);
    if (elements > kMaxElements)
      return emitError(loc) << type << " passes the limit of 2^58 elements";
    if (llvm::any_of(shaped.getShape(),
                     [](int64_t size) { return size > kMaxSize; }))
      return emitError(loc)
             << type << " passes the limit of 2^48 elements in a dimension";
    if (cast<RankedTensorType>(type).getEncoding())
      return emitError(loc) << type << " has an encoding, which is not "
                            << "supported; use a dense tensor";
    type = shaped.getElementType();
  }
  if (isa<ComplexType>(type))
    return emitError(loc) << "complex numbers are not supported; compute the "
                          << "real and imaginary parts as two tensors";
  if (isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
          type) ||
      isNarrow(type) ||
      (type.isInteger() && llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                                              type.getIntOrFloatBitWidth())))
    return success();
  return emitError(loc) << "type " << type << " is not supported; use tensors "
                        << "of f8E4M3FN, f8E5M2, f16, bf16, f32, f64, or "
                           "integers of 1, 4, 8, 16, 32 or 64 bits";
}

bool spmd::isElidedConstant(Operation *op) {
  auto constant = dyn_cast<arith::ConstantOp>(op);
  auto resource = constant
                      ? dyn_cast<DenseResourceElementsAttr>(constant.getValue())
                      : nullptr;
  return resource && !resource.getRawHandle().getBlob();
}

LogicalResult spmd::verifyNoElidedConstants(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) -> WalkResult {
    if (!isElidedConstant(op))
      return success();
    return emitError(op->getLoc(),
                     "this constant's elements are not in the file; to run the "
                     "module, print it without eliding large constants");
  });
  return failure(walk.wasInterrupted());
}

LogicalResult spmd::verifyBoundaryHas(func::FuncOp function, StringRef name) {
  SmallVector<DictionaryAttr> attrs;
  function.getAllArgAttrs(attrs);
  function.getAllResultAttrs(attrs);
  if (llvm::all_of(attrs,
                   [&](DictionaryAttr all) { return all.contains(name); }))
    return success();
  return emitError(function.getLoc())
         << "expected '" << name
         << "' on every argument and result of a per-device program";
}

namespace {
class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  /// The ops of `function` once it is inlined, counted before any is copied.
  FailureOr<int64_t> count(func::FuncOp function, int64_t depth = 0);
  /// It must have been counted.
  void inlineAll(func::FuncOp function);

private:
  SymbolTable symbols;
  /// Negative while a function is being counted.
  DenseMap<Operation *, int64_t> counts;
  /// The calls that each function still has.
  DenseMap<Operation *, SmallVector<func::CallOp>> calls;
};
} // namespace

FailureOr<int64_t> Inliner::count(func::FuncOp function, int64_t depth) {
  auto [known, isNew] = counts.try_emplace(function, -1);
  if (!isNew && known->second >= 0)
    return known->second;
  if (!isNew)
    return emitError(function.getLoc())
           << "@" << function.getName()
           << " is recursive, which is not supported; use a loop";
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return emitError(function.getLoc())
           << "@" << function.getName() << " needs a body of one block that "
           << "ends in 'return'; use 'scf' for loops and branches";
  if (depth > kMaxNesting)
    return emitError(function.getLoc())
           << "calls nest past the limit of " << kMaxNesting;

  int64_t total = 0;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    ++total;
    if (auto call = dyn_cast<func::CallOp>(op)) {
      calls[function].push_back(call);
      FailureOr<int64_t> nested =
          count(symbols.lookup<func::FuncOp>(call.getCallee()), depth + 1);
      if (failed(nested))
        return failure();
      total += *nested;
    }
    if (total > kMaxOps)
      return emitError(op->getLoc())
             << "inlining takes @" << function.getName()
             << " past the limit of " << kMaxOps << " ops";
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  return counts[function] = total;
}

/// `value`, pinned to the sharding among `attrs` if there is one.
static Value pin(OpBuilder &b, Location loc, Value value,
                 DictionaryAttr attrs) {
  auto sharding = attrs ? attrs.getAs<ShardingAttr>(kShardingAttr) : nullptr;
  return sharding ? ConstraintOp::create(b, loc, value, sharding) : value;
}

void Inliner::inlineAll(func::FuncOp function) {
  for (func::CallOp call : std::exchange(calls[function], {})) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    inlineAll(callee);
    OpBuilder b(call);
    IRMapping mapping;
    for (auto [i, operand] : llvm::enumerate(call.getOperands()))
      mapping.map(callee.getArgument(i),
                  pin(b, call.getLoc(), operand, callee.getArgAttrDict(i)));
    for (Operation &op : callee.front().without_terminator())
      b.clone(op, mapping)->walk([&](Operation *copy) {
        copy->setLoc(CallSiteLoc::get(copy->getLoc(), call.getLoc()));
      });
    auto shardings = call->getAttrOfType<ArrayAttr>(kShardingAttr);
    for (auto [i, value] :
         llvm::enumerate(callee.front().back().getOperands())) {
      Value result = pin(b, call.getLoc(), mapping.lookup(value),
                         callee.getResultAttrDict(i));
      if (shardings && isa<ShardingAttr>(shardings[i]))
        result = ConstraintOp::create(b, call.getLoc(), result,
                                      cast<ShardingAttr>(shardings[i]));
      call.getResult(i).replaceAllUsesWith(result);
    }
    call.erase();
  }
}

/// Those that only calls can reach. If none is public, all are entries.
static llvm::SetVector<func::FuncOp> getPrivateFunctions(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  auto isPrivate = [](func::FuncOp function) { return !function.isPublic(); };
  if (llvm::all_of(functions, isPrivate))
    return {};
  return {llvm::from_range, llvm::make_filter_range(functions, isPrivate)};
}

void spmd::dropPrivateFunctions(ModuleOp module) {
  for (func::FuncOp function : getPrivateFunctions(module))
    function.erase();
}

LogicalResult spmd::inlineCalls(ModuleOp module) {
  // Inlining and conversion keep an op's location, but not its attributes.
  absorbOrigins(module);
  llvm::SetVector<func::FuncOp> called = getPrivateFunctions(module);
  Inliner inliner(module);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (called.contains(function))
      continue;
    if (failed(inliner.count(function)))
      return failure();
    inliner.inlineAll(function);
  }
  dropPrivateFunctions(module);
  return success();
}

FailureOr<func::FuncOp> spmd::findEntry(ModuleOp module, StringRef name) {
  if (auto named =
          module.lookupSymbol<func::FuncOp>(name.empty() ? "main" : name))
    return named;
  auto functions = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(),
      [](func::FuncOp function) { return function.isPublic(); });
  if (name.empty() && functions.size() == 1)
    return functions.front();
  if (functions.empty())
    return emitError(module.getLoc(), "the module has no public function");
  return emitError(module.getLoc())
         << "there is no function @" << (name.empty() ? "main" : name)
         << "; name one of these as the entry: "
         << llvm::join(llvm::map_range(functions,
                                       [](func::FuncOp function) {
                                         return function.getName();
                                       }),
                       ", ");
}

ModuleOp spmd::getWholeProgram(ModuleOp module) {
  return module.lookupSymbol<ModuleOp>(kWholeProgramSymbol);
}

void spmd::dropWholeProgram(ModuleOp module) {
  if (ModuleOp whole = getWholeProgram(module))
    whole.erase();
}

std::optional<int64_t> spmd::getMemoryBudget(func::FuncOp function) {
  auto budget = function->getAttrOfType<IntegerAttr>(kMemoryBudgetAttr);
  return budget ? std::optional(budget.getInt()) : std::nullopt;
}

std::optional<unsigned> spmd::getAliasedResult(func::FuncOp function,
                                               unsigned index) {
  auto alias = function.getArgAttrOfType<IntegerAttr>(index, kAliasAttr);
  if (!alias)
    return std::nullopt;
  return alias.getValue().getLimitedValue(UINT_MAX);
}

std::optional<unsigned> spmd::getTiedResult(func::FuncOp function,
                                            unsigned index) {
  if (std::optional<unsigned> aliased = getAliasedResult(function, index))
    return aliased;
  auto tied = function.getArgAttrOfType<IntegerAttr>(index, kTiedAttr);
  if (!tied)
    return std::nullopt;
  return tied.getValue().getLimitedValue(UINT_MAX);
}

bool spmd::isControlFlow(Operation *op) {
  return op->getNumRegions() != 0 &&
         isa_and_nonnull<scf::SCFDialect>(op->getDialect()) &&
         isa<RegionBranchOpInterface>(op) &&
         !op->hasTrait<OpTrait::HasParallelRegion>() &&
         op->hasTrait<OpTrait::SingleBlock>();
}

SmallVector<Carried> spmd::getCarried(Operation *op) {
  RegionBranchSuccessorMapping flows;
  cast<RegionBranchOpInterface>(op).getSuccessorOperandInputMapping(flows);
  SmallVector<OpOperand *> sources(
      llvm::make_pointer_range(op->getOpOperands()));
  SmallVector<Value> targets;
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      llvm::append_range(
          sources, llvm::make_pointer_range(block.back().getOpOperands()));
      llvm::append_range(targets, block.getArguments());
    }
  }
  llvm::append_range(targets, op->getResults());

  llvm::EquivalenceClasses<Value> identities;
  for (const auto &[source, reached] : flows)
    for (Value target : reached)
      identities.unionSets(reached.front(), target);
  llvm::MapVector<Value, Carried> all;
  for (Value target : targets)
    if (identities.contains(target))
      all[identities.getLeaderValue(target)].targets.push_back(target);
  for (OpOperand *source : sources)
    if (auto flow = flows.find(source); flow != flows.end())
      all[identities.getLeaderValue(flow->second.front())].sources.push_back(
          source);
  return llvm::to_vector(llvm::make_second_range(all));
}

std::optional<int64_t> spmd::getTripCount(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  std::optional<APInt> count = loop ? loop.getStaticTripCount() : std::nullopt;
  if (!count)
    return std::nullopt;
  return count->getLimitedValue(INT64_MAX);
}

ActionOp spmd::getTripAction(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()))
    return nullptr;
  auto action = loop.getUpperBound().getDefiningOp<ActionOp>();
  return action && action->getBlock() == op->getBlock() ? action : nullptr;
}

std::optional<double> spmd::getMeanTripCount(Operation *op) {
  ActionOp action = getTripAction(op);
  if (!action)
    return getTripCount(op);
  std::vector<int32_t> trips =
      PipelineSchedule::of(op).tabulate(action.getField());
  return llvm::sum_of(trips, 0.0) / trips.size();
}

bool spmd::isTickLoop(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && llvm::any_of(loop.getInductionVar().getUsers(),
                              llvm::IsaPred<ActionOp, TransferOp>);
}

llvm::SetVector<Value> spmd::getInputs(Operation *op) {
  llvm::SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

SmallVector<Block *, 2> spmd::getNestedBlocks(Operation *op) {
  SmallVector<Block *, 2> blocks;
  if (isControlFlow(op))
    for (Region &region : op->getRegions())
      llvm::append_range(blocks, llvm::make_pointer_range(region));
  return blocks;
}

void spmd::walkProgram(Block &block, function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    for (Block *nested : getNestedBlocks(&op))
      walkProgram(*nested, visit);
    visit(&op);
  }
}

bool spmd::isReadInLoop(Value value, Operation *user) {
  for (Operation *parent = user->getParentOp();
       parent != value.getParentRegion()->getParentOp();
       parent = parent->getParentOp())
    if (isa<LoopLikeOpInterface>(parent))
      return true;
  return false;
}
