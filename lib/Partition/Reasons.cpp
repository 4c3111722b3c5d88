//===- Reasons.cpp - Say why each collective is needed --------------------===//
//
// Reasons are read off the planned program, so they are the same whether
// propagation, the planner or the user made the plan.
//
//===----------------------------------------------------------------------===//

#include "Reasons.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

static Value skipReshards(Value value) {
  while (auto reshard = value.getDefiningOp<ReshardOp>())
    value = reshard.getInput();
  return value;
}

/// The earliest use that `use` serves, through any reshards.
static OpOperand &findConsumer(OpOperand &use) {
  Operation *reshard = use.getOwner();
  if (!isa<ReshardOp>(reshard) || reshard->use_empty())
    return use;
  auto getOuter = [&](OpOperand &later) {
    return reshard->getBlock()->findAncestorOpInBlock(*later.getOwner());
  };
  return findConsumer(
      *llvm::min_element(reshard->getUses(), [&](OpOperand &a, OpOperand &b) {
        return getOuter(a)->isBeforeInBlock(getOuter(b));
      }));
}

/// The sharding that the plan gives the result `value`, or null.
static ShardingAttr getPlanned(Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result)
    return {};
  auto all = result.getOwner()->getAttrOfType<ArrayAttr>(kShardingAttr);
  return all ? dyn_cast<ShardingAttr>(all[result.getResultNumber()])
             : ShardingAttr();
}

static bool isPartial(Value value) {
  auto reshard = value.getDefiningOp<ReshardOp>();
  ShardingAttr sharding = reshard ? reshard.getSharding() : getPlanned(value);
  return sharding && !sharding.getPartial().empty();
}

/// The first partial value of those through which a sum stays pending.
static Value findFirstTerm(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    auto earlier = llvm::find_if(op->getOperands(), [](Value operand) {
      return isPartial(operand) && isPartial(skipReshards(operand));
    });
    if (earlier == op->operand_end())
      break;
    value = skipReshards(*earlier);
  }
  return value;
}

/// The origin of the op that makes `value`, or of the loop that carries it.
static OriginAttr getMaker(Value value) {
  Operation *op = value.getDefiningOp();
  return getOrigin((op ? op : value.getParentBlock()->getParentOp())->getLoc());
}

static std::string describeUser(OpOperand &use) {
  if (isa<func::ReturnOp>(use.getOwner()))
    return "result " + std::to_string(use.getOperandNumber());
  return describe(getOrigin(use.getOwner()->getLoc()));
}

/// As "`h` is sharded [-, tp] by the matmul at model.py:41".
static std::string describeSupply(Value value, const std::string &sharding) {
  std::string text = describe(value) + " is sharded " + sharding;
  if (isa<OpResult>(value))
    return getName(value).empty() ? text
                                  : text + " by " + describe(getMaker(value));
  auto function = dyn_cast<func::FuncOp>(value.getParentBlock()->getParentOp());
  if (!function)
    return text;
  bool isFree = function.getArgAttrOfType<UnitAttr>(
                    cast<BlockArgument>(value).getArgNumber(),
                    kAnnotationAttr) != nullptr;
  return text + (isFree ? " by the plan" : " by its annotation");
}

/// As "that dimension whole".
static std::string describeDemand(const Sharding &from, const Sharding &to,
                                  const Mesh &mesh) {
  auto dims = llvm::seq(from.dims.size());
  auto changed = llvm::filter_to_vector(
      dims, [&](size_t i) { return from.dims[i] != to.dims[i]; });
  bool isWhole = to.getSplitAxes().empty();
  if (changed.size() == 1 && to.dims[changed[0]].empty())
    return isWhole ? "that dimension whole"
                   : llvm::formatv("dimension {0} whole", changed[0]).str();
  return isWhole ? "it whole" : "it sharded " + mesh.spell(to);
}

/// As ", since it splits its result over dp".
static std::string describeRival(Operation *user, const Axes &lost,
                                 const Mesh &mesh) {
  if (user->getNumResults() != 1 || isa<ConstraintOp>(user) ||
      isControlFlow(user))
    return "";
  ShardingAttr planned = getPlanned(user->getResult(0));
  if (!planned)
    return "";
  Axes split =
      mesh.resolve(planned, getRank(user->getResult(0))).getSplitAxes();
  Axes shared = lost.without(lost.without(split));
  return shared.empty()
             ? ""
             : ", since it splits its result over " + mesh.spell(shared);
}

static void explain(Operation *collective, const std::string &reason,
                    OriginAttr blamed, Phase phase, StringRef name) {
  MLIRContext *context = collective->getContext();
  collective->setDiscardableAttr(kReasonAttr, StringAttr::get(context, reason));
  Location loc = collective->getLoc();
  collective->setLoc(withOrigin(
      loc,
      OriginAttr::get(context, phase, collective->getName().stripDialect(),
                      name, blamed ? blamed.getSource() : getSourceLine(loc))));
}

static Phase getPhase(OriginAttr origin) {
  return origin ? origin.getPhase() : Phase::Forward;
}

SmallVector<Operation *> Explainer::getUnexplained() const {
  SmallVector<Operation *> found;
  auto consider = [&](Operation *op) {
    if (isa<CollectiveOpInterface>(op) && !op->hasAttr(kReasonAttr))
      found.push_back(op);
  };
  for (Operation &op : llvm::make_range(
           last ? std::next(last->getIterator()) : block.begin(), block.end()))
    isControlFlow(&op) ? op.walk(consider) : consider(&op);
  return found;
}

void Explainer::explainReshard(OpOperand &direct, const Sharding &from,
                               const Sharding &to) const {
  SmallVector<Operation *> collectives = getUnexplained();
  if (collectives.empty())
    return;
  Value value = skipReshards(direct.get());
  OpOperand &use = findConsumer(direct);
  OriginAttr maker = getMaker(value),
             user = getOrigin(use.getOwner()->getLoc());
  Phase phase = std::max(getPhase(maker), getPhase(user));
  std::string name = getName(value);

  std::string reason;
  OriginAttr blamed;
  if (Axes summed = from.partial.without(to.partial); !summed.empty()) {
    // Every step on the way, a slice or a gather too, serves the reduction.
    blamed = getMaker(findFirstTerm(value));
    std::string subject = blamed ? describe(blamed) : "the caller",
                consumer = describeUser(use);
    reason = llvm::formatv(
        "{0} leaves {1}a partial {2} over {3}, but {4} needs it complete",
        subject, name.empty() ? "" : "`" + name + "` as ",
        stringifyCombiner(from.combiner), mesh.spell(summed),
        consumer == subject ? "a later op there" : consumer);
    if (from.dims != to.dims)
      reason += " and sharded " + mesh.spell(to);
  } else {
    bool isHandedOver = use.getOwner()->hasTrait<OpTrait::IsTerminator>();
    blamed = isHandedOver && maker ? maker : user;
    reason = llvm::formatv(
        "{0}, but {1} needs {2}{3}", describeSupply(value, mesh.spell(from)),
        describeUser(use), describeDemand(from, to, mesh),
        describeRival(use.getOwner(),
                      from.getSplitAxes().without(to.getSplitAxes()), mesh));
  }
  for (Operation *collective : collectives)
    explain(collective, reason, blamed, phase, name);
}

static bool hasHalo(const TensorRule &tensor, const Strategy &strategy) {
  return llvm::any_of(tensor.dims, [&](const DimRule &dim) {
    return dim.kind == DimRule::Window && dim.extent > 1 &&
           !getDimAxes(dim, strategy).empty();
  });
}

void Explainer::explainOp(Operation *op, const ShardingRule &rule,
                          const Strategy &strategy) const {
  OriginAttr origin = getOrigin(op->getLoc());
  for (Operation *collective : getUnexplained()) {
    Axes axes = strategy.getUsedAxes();
    const char *format = "{0} is split over {1}, and moves elements from one "
                         "device's block to another's";
    if (Axes routed = getRoutedAxes(rule, strategy); !routed.empty()) {
      axes = routed;
      format = isa<AllGatherOp>(collective)
                   ? "{0} is routed over {1}, so each device needs to know how "
                     "many rows the others send"
               : rule.routing->hasExperts
                   ? "{0} has its tokens and its experts split over {1}, so "
                     "each token goes to the devices of its experts and back"
                   : "{0} has its indices and its table split over {1}, so "
                     "each index goes to the device that has its row";
    } else if (isa<AllGatherOp>(collective)) {
      axes = getFactorAxes(rule, strategy, Factor::Summarized);
      format = "{0} runs along a dimension that is split over {1}, so each "
               "device needs a summary of the other blocks";
    } else if (!isa<ExchangeOpInterface>(collective)) {
      format = "{0} is split over {1}, and leaves a partial result that the "
               "plan wants complete";
    } else if (llvm::any_of(rule.operands, [&](const TensorRule &operand) {
                 return hasHalo(operand, strategy);
               })) {
      format = "{0} is split over {1}, and its windows reach into the "
               "neighbours' blocks";
    }
    explain(
        collective,
        llvm::formatv(format, describe(origin),
                      mesh.spell(axes.empty() ? strategy.getUsedAxes() : axes)),
        origin, getPhase(origin), "");
  }
}
