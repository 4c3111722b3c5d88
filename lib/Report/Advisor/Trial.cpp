//===- Trial.cpp - Compile a changed program, and price it ----------------===//

#include "Spmd/Report/Trial.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Overlap/Overlap.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Planner/Planner.h"
#include "Spmd/Propagation/Propagation.h"
#include "Spmd/Report/Summary.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

#include "llvm/Support/Threading.h"

using namespace mlir;
using namespace mlir::spmd;

static MeshOp getMeshOp(func::FuncOp function) {
  return *function->getParentOfType<ModuleOp>().getOps<MeshOp>().begin();
}

std::vector<Tiling> spmd::getTilings(func::FuncOp function, const Mesh &mesh) {
  std::vector<Tiling> tilings;
  auto add = [&](const std::string &name, DictionaryAttr attrs) {
    auto type =
        cast<RankedTensorType>(attrs.getAs<TypeAttr>(kGlobalAttr).getValue());
    Sharding sharding =
        mesh.resolve(attrs.getAs<ShardingAttr>(kShardingAttr), type.getRank());
    tilings.push_back(
        {name, type, sharding, mesh.spell(sharding), mesh.getNumDevices(),
         getPipelineAttr(function) ? attrs.getAs<OrderAttr>(kOrderAttr)
                                   : nullptr});
  };
  for (auto [i, argument] : llvm::enumerate(function.getArguments()))
    add(getName(argument), function.getArgAttrDict(i));
  for (unsigned i : llvm::seq(function.getNumResults()))
    add("result" + std::to_string(i), function.getResultAttrDict(i));
  return tilings;
}

Figures::Figures(func::FuncOp function, const Simulation &simulation,
                 const Breakdown &breakdown, int64_t budget)
    : byPhase(breakdown.byPhase), computeSeconds(simulation.computeSeconds),
      communicationSeconds(simulation.communicationSeconds),
      stepSeconds(simulation.getStepSeconds()), ratio(simulation.getRatio()),
      peakBytes(simulation.peakBytes), fits(simulation.peakBytes <= budget) {
  MeshOp op = getMeshOp(function);
  mesh = spellMesh(op.getAxes());
  if (auto text = function->getAttrOfType<StringAttr>(kSummaryAttr))
    summary = text.str();
  if (auto all = function->getAttrOfType<ArrayAttr>(kLayoutsAttr))
    llvm::append_range(layouts, all.getAsRange<LayoutAttr>());
  devices = Mesh(op).getNumDevices();
  tilings = getTilings(function, Mesh(op));
}

Trial::Trial(func::FuncOp whole)
    : module(ModuleOp::create(whole.getLoc())), function(whole.clone()) {
  module->push_back(getMeshOp(whole).clone());
  module->push_back(function);
  removePlan(function);
}

MeshAttr Trial::getMesh() const { return getMeshOp(function).getAxes(); }

void Trial::setMesh(MeshAttr mesh) { getMeshOp(function).setAxesAttr(mesh); }

void Trial::walkAnnotations(
    function_ref<void(ShardingAttr, Type)> visit) const {
  func::FuncOp op = function;
  for (auto [i, type] : llvm::enumerate(op.getArgumentTypes()))
    if (auto sharding = op.getArgAttrOfType<ShardingAttr>(i, kShardingAttr))
      visit(sharding, type);
  for (auto [i, type] : llvm::enumerate(op.getResultTypes()))
    if (auto sharding = op.getResultAttrOfType<ShardingAttr>(i, kShardingAttr))
      visit(sharding, type);
  walkProgram(op.front(), [&](Operation *inner) {
    if (auto constraint = dyn_cast<ConstraintOp>(inner))
      visit(constraint.getSharding(), constraint.getType());
  });
}

bool Trial::hasAnnotations() const {
  bool found = false;
  walkAnnotations([&](ShardingAttr, Type) { found = true; });
  return found;
}

void Trial::removeAnnotations() {
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  for (DictionaryAttr &attrs :
       llvm::concat<DictionaryAttr>(arguments, results)) {
    NamedAttrList list(attrs);
    list.erase(kShardingAttr);
    attrs = list.getDictionary(function.getContext());
  }
  function.setAllArgAttrs(arguments);
  function.setAllResultAttrs(results);
  walkProgram(function.front(), [](Operation *op) {
    if (!isa<ConstraintOp>(op))
      return;
    op->replaceAllUsesWith(op->getOperands());
    op->erase();
  });
}

std::optional<Figures> Trial::compile(PlanKind plan,
                                      const Conditions &conditions,
                                      std::optional<int64_t> devices) && {
  // The user did not write this program, so remarks on it would only confuse.
  // Other threads that share the context must still be heard.
  ScopedDiagnosticHandler silence(function.getContext(),
                                  [own = llvm::get_threadid()](Diagnostic &) {
                                    return success(llvm::get_threadid() == own);
                                  });
  // A part of an axis may not exist in a changed mesh.
  bool isValid = true;
  walkAnnotations([&](ShardingAttr sharding, Type type) {
    isValid &= succeeded(verifySharding(function, sharding, type, [&] {
      return emitError(function.getLoc());
    }));
  });
  if (!isValid)
    return std::nullopt;

  const Cluster &cluster = conditions.cluster;
  if (devices)
    setMesh(MeshAttr::get(function.getContext(), {}, {}));
  // Only a search for the mesh may also split in time, since the program's own
  // mesh comes with its own split.
  PlannerOptions options{.memoryBudget = conditions.memoryBudget,
                         .devices = devices,
                         .seconds = conditions.seconds,
                         .mustFit = false,
                         .tradesTimeForMemory = devices.has_value(),
                         .leavesRoomForOverlap = conditions.overlaps,
                         .maxLayouts = conditions.maxLayouts};
  if (plan == PlanKind::Minimize &&
      failed(minimizeReshards(*module, cluster, options)))
    return std::nullopt;
  Mesh mesh(getMeshOp(function));
  Resharder resharder(mesh, cluster, getStageAxes(function, mesh));
  if (plan == PlanKind::Propagate &&
      failed(planByPropagation(function, resharder)))
    return std::nullopt;
  recordSummary(function, mesh);
  if (failed(partition(function, resharder, GatherPolicy::Ignore)))
    return std::nullopt;
  arrange(function, mesh, cluster);
  if (conditions.overlaps) {
    function->setAttr(kMemoryBudgetAttr, Builder(function).getI64IntegerAttr(
                                             conditions.memoryBudget));
    overlap(function, mesh, cluster);
  }
  Schedule schedule = Schedule::estimate(function, mesh);
  Simulation simulation(schedule, mesh, cluster);
  return Figures(function, simulation,
                 Breakdown(function, schedule, simulation, cluster),
                 conditions.memoryBudget);
}
