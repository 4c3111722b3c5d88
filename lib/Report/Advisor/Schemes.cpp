//===- Schemes.cpp - Annotate a program by a scheme -----------------------===//

#include "Schemes.h"

using namespace mlir;
using namespace mlir::spmd;

BareProgram::BareProgram(func::FuncOp whole) : bare(whole) {
  bare.removeAnnotations();
  func::FuncOp function = bare.getFunction();
  Mesh mesh = Mesh::of(function);
  // Only annotations can make building a graph fail.
  roles = findRoles(**Graph::build(function, mesh));

  // A gradient that came out in another sharding than its weight has would
  // leave some of the step's traffic unpaid.
  Builder b(function.getContext());
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  for (auto [attrs, role] : llvm::zip(all, roles)) {
    NamedAttrList list(attrs);
    if (role.result)
      list.set(kTiedAttr, b.getI32IntegerAttr(*role.result));
    attrs = list.getDictionary(b.getContext());
  }
  function.setAllArgAttrs(all);
}

std::optional<unsigned> BareProgram::findLargestWeight() const {
  std::optional<unsigned> largest;
  ArrayRef<Type> types = bare.getFunction().getArgumentTypes();
  // One that is stored transposed would show its rows as columns.
  auto getRank = [&](unsigned i) {
    return std::pair(roles[i].row < roles[i].column, getNumBytes(types[i]));
  };
  for (auto [i, role] : llvm::enumerate(roles))
    if (role.isWeight() && role.column &&
        (!largest || getRank(i) > getRank(*largest)))
      largest = i;
  return largest;
}

/// The greatest divisor of `devices` that is at most its square root.
static int64_t getShorterSide(int64_t devices) {
  int64_t side = std::sqrt(devices);
  while (devices % side != 0)
    --side;
  return side;
}

static MeshAttr getMesh(Scheme scheme, int64_t devices, Builder b) {
  if (scheme != Scheme::Grid)
    return MeshAttr::get(
        b.getContext(),
        b.getStringAttr(scheme == Scheme::DataParallel ? "dp" : "tp"), devices);
  int64_t side = getShorterSide(devices);
  return MeshAttr::get(b.getContext(),
                       {b.getStringAttr("x"), b.getStringAttr("y")},
                       {devices / side, side});
}

/// The annotation of an argument, or null if it is left to propagation.
static ShardingAttr getAnnotation(Scheme scheme, const Role &role, int64_t rank,
                                  const Mesh &mesh) {
  Axis outer = *mesh.getAxes().begin(),
       inner = *std::prev(mesh.getAxes().end());
  bool isOpen = !role.isWeight() && scheme == Scheme::Grid;
  SmallVector<AxesAttr> dims(rank, mesh.getAttr(Axes(), isOpen));
  auto split = [&](std::optional<unsigned> dim, Axis axis) {
    if (dim)
      dims[*dim] = mesh.getAttr(Axes(axis));
  };
  if (role.isWeight()) {
    if (scheme == Scheme::Row || scheme == Scheme::Grid)
      split(role.row, outer);
    if (scheme == Scheme::Column || scheme == Scheme::Grid)
      split(role.column, inner);
  } else if (role.batch && scheme != Scheme::Row && scheme != Scheme::Column) {
    if (scheme == Scheme::Grid)
      split(role.features, inner);
    split(role.batch, outer);
  } else {
    return {};
  }
  return ShardingAttr::get(mesh.getSymbol().getContext(), mesh.getSymbol(),
                           dims,
                           /*anyRank=*/false, {}, Combiner::Sum, {});
}

static void annotate(func::FuncOp function, Scheme scheme,
                     ArrayRef<Role> roles) {
  Mesh mesh = Mesh::of(function);
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  for (auto [attrs, argument, role] :
       llvm::zip(all, function.getArguments(), roles)) {
    NamedAttrList list(attrs);
    if (auto sharding = getAnnotation(scheme, role, getRank(argument), mesh))
      list.set(kShardingAttr, sharding);
    attrs = list.getDictionary(function.getContext());
  }
  function.setAllArgAttrs(all);
}

Entrant BareProgram::compile(Scheme scheme, int64_t devices,
                             const Conditions &conditions) const {
  auto refuse = [&](StringRef why) {
    return Entrant{scheme, std::nullopt, why.str()};
  };
  if (scheme != Scheme::Hybrid &&
      llvm::none_of(roles, std::mem_fn(&Role::isWeight)))
    return refuse("no matmul or lookup reads a weight");
  if (scheme == Scheme::DataParallel &&
      llvm::none_of(roles, [](const Role &role) { return role.batch; }))
    return refuse("no argument has a batch");
  if (scheme == Scheme::Grid && getShorterSide(devices) == 1)
    return refuse("a prime number of devices makes no grid");

  Trial trial(bare.getFunction());
  std::optional<Figures> figures;
  if (scheme == Scheme::Hybrid) {
    figures = std::move(trial).compile(PlanKind::Minimize, conditions, devices);
  } else {
    func::FuncOp function = trial.getFunction();
    trial.setMesh(getMesh(scheme, devices, Builder(function.getContext())));
    annotate(function, scheme, roles);
    figures = std::move(trial).compile(PlanKind::Propagate, conditions);
  }
  return figures ? Entrant{scheme, std::move(figures)}
                 : refuse("it does not compile");
}
