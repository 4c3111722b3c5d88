//===- Advice.cpp - Changes that cut communication ------------------------===//
//
// Meshes are searched a prime factor at a time, with propagation, which is
// quick. Only the mesh that a search ends on is given to the planner.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Report/Advice.h"
#include "Schemes.h"
#include "Spmd/Support/Divisors.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// Unless the user asks for it, a larger program is not given to the planner.
static constexpr size_t kMaxPlannedOps = 2000;
/// And a search compiles about this many ops in all.
static constexpr size_t kMaxSearchedOps = 20000;
/// The least gains that are worth a change: in speed, or in work a device.
static constexpr double kMinSpeedup = 1.02, kMinEfficiency = 1.1;

/// The meshes in which one axis is split more coarsely. The devices that this
/// frees go to another axis, or with `dropsDevices`, stay unused.
static SmallVector<MeshAttr> getNeighbours(MeshAttr mesh, bool dropsDevices) {
  SmallVector<MeshAttr> all;
  for (auto [from, size] : llvm::enumerate(mesh.getSizes())) {
    if (size == 1)
      continue;
    int64_t factor = getLeastFactor(size);
    for (size_t to : llvm::seq(mesh.getSizes().size())) {
      if ((to == from) != dropsDevices)
        continue;
      Shape sizes(mesh.getSizes());
      sizes[from] /= factor;
      sizes[to] *= dropsDevices ? 1 : factor;
      all.push_back(MeshAttr::get(mesh.getContext(), mesh.getNames(), sizes));
    }
  }
  return all;
}

static double getDeviceSeconds(const Figures &figures) {
  return figures.stepSeconds * figures.devices;
}

namespace {
class Advisor {
public:
  Advisor(func::FuncOp whole, const Figures &own, const Conditions &conditions,
          AdvicePolicy policy);
  Advice run() &&;

private:
  std::optional<Figures> compile(MeshAttr mesh, PlanKind plan);
  void searchMeshes(bool dropsDevices);
  /// Suggests `change` if it is worth making.
  void consider(const Twine &change, std::optional<Figures> figures);
  bool isAllowed(const Figures &figures) const {
    return figures.fits || figures.peakBytes <= own.peakBytes;
  }

  Trial unplanned;
  const Figures &own;
  const Conditions &conditions;
  bool wasMinimized, mayPlan;
  /// The trials after which a search takes no further step.
  size_t patience;
  Advice advice;
};
} // namespace

Advisor::Advisor(func::FuncOp whole, const Figures &own,
                 const Conditions &conditions, AdvicePolicy policy)
    : unplanned(whole), own(own), conditions(conditions),
      wasMinimized(getMemoryBudget(whole).has_value()) {
  size_t ops = 1;
  walkProgram(whole.front(), [&](Operation *) { ++ops; });
  mayPlan = policy == AdvicePolicy::Full || ops <= kMaxPlannedOps;
  patience =
      policy == AdvicePolicy::Full ? SIZE_MAX : kMaxSearchedOps / ops + 1;
}

std::optional<Figures> Advisor::compile(MeshAttr mesh, PlanKind plan) {
  ++advice.trials;
  Trial trial(unplanned.getFunction());
  trial.setMesh(mesh);
  return std::move(trial).compile(plan, conditions);
}

void Advisor::consider(const Twine &change, std::optional<Figures> figures) {
  if (!figures || !isAllowed(*figures) || figures->stepSeconds == 0)
    return;
  double speedup = own.stepSeconds / figures->stepSeconds;
  double efficiency = getDeviceSeconds(own) / getDeviceSeconds(*figures);
  if (speedup >= kMinSpeedup || efficiency >= kMinEfficiency)
    advice.suggestions.push_back(
        {change.str(), std::move(*figures), speedup, efficiency});
}

void Advisor::searchMeshes(bool dropsDevices) {
  // Without annotations propagation splits nothing, so it is no guide.
  bool needsPlanner = !unplanned.hasAnnotations();
  if (needsPlanner && (!mayPlan || !dropsDevices))
    return;
  PlanKind plan = needsPlanner ? PlanKind::Minimize : PlanKind::Propagate;
  MeshAttr mesh = unplanned.getMesh();
  std::optional<Figures> best;
  for (unsigned first = advice.trials; advice.trials - first < patience;) {
    MeshAttr start = mesh;
    for (MeshAttr next : getNeighbours(start, dropsDevices)) {
      std::optional<Figures> figures = compile(next, plan);
      // The planner may yet make a mesh fit on which propagation does not.
      if (figures && (isAllowed(*figures) || (wasMinimized && mayPlan)) &&
          (!best || getDeviceSeconds(*figures) < getDeviceSeconds(*best)))
        std::tie(mesh, best) = std::pair(next, std::move(figures));
    }
    if (mesh == start || needsPlanner ||
        (dropsDevices && best->ratio >= kHealthyRatio))
      break;
  }
  if (!best)
    return;
  std::string change = "change the mesh to " + best->mesh;
  if (wasMinimized && !mayPlan)
    change += ", with plan=propagate";
  else if (wasMinimized && !needsPlanner)
    best = compile(mesh, PlanKind::Minimize);
  consider(change, std::move(best));
}

Advice Advisor::run() && {
  searchMeshes(/*dropsDevices=*/false);
  searchMeshes(/*dropsDevices=*/true);
  if (mayPlan && !wasMinimized)
    consider("use plan=minimize",
             compile(unplanned.getMesh(), PlanKind::Minimize));
  if (mayPlan && unplanned.hasAnnotations()) {
    ++advice.trials;
    consider("remove the mesh and the annotations, and plan for devices=" +
                 Twine(own.devices),
             BareProgram(unplanned.getFunction())
                 .compile(Scheme::Hybrid, own.devices, conditions)
                 .figures);
  }
  llvm::stable_sort(advice.suggestions,
                    [](const Suggestion &a, const Suggestion &b) {
                      return a.speedup > b.speedup;
                    });
  return std::move(advice);
}

Advice spmd::advise(func::FuncOp whole, const Figures &own,
                    const Conditions &conditions, AdvicePolicy policy) {
  if (policy == AdvicePolicy::Off || own.ratio >= kHealthyRatio)
    return {};
  return Advisor(whole, own, conditions, policy).run();
}
