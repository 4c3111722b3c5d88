//===- Waypoints.cpp - The shardings that a reshard may pass --------------===//

#include "Waypoints.h"
#include "Spmd/Cost/Resharder.h"

using namespace mlir;
using namespace mlir::spmd;

std::vector<Sharding> spmd::getAllShardings(int64_t rank, ArrayRef<Axis> atoms,
                                            bool withPartial) {
  // Each list is a dimension's atoms; the last is the partial ones.
  using Lists = SmallVector<SmallVector<Axis, 2>>;
  std::vector<Lists> all{Lists(rank + 1)};
  for (Axis atom : atoms) {
    for (size_t i : llvm::seq(all.size())) {
      for (int64_t list : llvm::seq(rank + withPartial)) {
        size_t length = list < rank ? all[i][list].size() : 0;
        for (size_t position = 0; position <= length; ++position) {
          Lists grown = all[i];
          grown[list].insert(grown[list].begin() + position, atom);
          all.push_back(std::move(grown));
        }
      }
    }
  }
  std::vector<Sharding> shardings;
  for (const Lists &lists : all) {
    Sharding &sharding = shardings.emplace_back();
    for (ArrayRef<Axis> list : lists) {
      sharding.dims.emplace_back();
      for (Axis atom : list)
        sharding.dims.back().append(atom);
    }
    sharding.partial = sharding.dims.pop_back_val().sorted();
  }
  return shardings;
}

std::optional<SmallVector<Axis>> spmd::getAtoms(const Mesh &mesh,
                                                ArrayRef<Axis> used) {
  SmallVector<Axis> atoms;
  for (Axis whole : mesh.getAxes()) {
    SmallVector<int32_t> cuts{whole.stride * whole.size, whole.stride};
    for (Axis part : used)
      if (part.meshAxis == whole.meshAxis)
        cuts.append({part.stride * part.size, part.stride});
    llvm::sort(cuts, std::greater<>());
    for (auto [top, bottom] : llvm::zip(cuts, llvm::drop_begin(cuts))) {
      if (top % bottom != 0)
        return std::nullopt;
      if (top != bottom)
        atoms.push_back({whole.meshAxis, bottom, top / bottom});
    }
  }
  return atoms;
}

bool spmd::hasDigit(const Axes &sorted, Axis part) {
  return llvm::any_of(sorted, [&](Axis axis) {
    return part.meshAxis == axis.meshAxis && part.stride % axis.stride == 0 &&
           axis.stride * axis.size % (part.stride * part.size) == 0;
  });
}

/// `base` with each dimension extended by the axes of `guide` that it is free
/// to take: those in `reduced`, and if `slices`, the unused ones.
static Sharding extendToward(Sharding base, const Sharding &guide,
                             const Axes &reduced, bool slices) {
  Axes taken = base.getUsedAxes().without(reduced);
  for (auto [axes, wanted] : llvm::zip(base.dims, guide.dims))
    for (Axis axis : wanted)
      if (!taken.overlaps(axis) && (slices || reduced.overlaps(axis)) &&
          !base.getSplitAxes().overlaps(axis) &&
          (!base.partial.overlaps(axis) || hasDigit(base.partial, axis)))
        axes.append(axis);
  base.partial = base.partial.without(base.getSplitAxes());
  return base;
}

SmallVector<Sharding, 16> spmd::getShortlist(const Sharding &from,
                                             const Sharding &to) {
  SmallVector<Sharding, 16> list{from};
  auto add = [&](Sharding sharding) {
    if (!llvm::is_contained(list, sharding))
      list.push_back(std::move(sharding));
  };
  auto addReduced = [&](const Sharding &sharding) {
    if (sharding.partial != to.partial)
      add(sharding.withPartial(to.partial, to.combiner));
  };
  add(to);
  addReduced(from);
  Axes reduced = from.partial.without(to.partial);
  for (const Sharding &sliced : {from, extendToward(from, to, {}, true)}) {
    add(sliced);
    addReduced(sliced);
    if (reduced.empty())
      continue;
    Sharding scattered = extendToward(sliced, to, reduced, false);
    add(scattered);
    addReduced(scattered);
  }
  add(extendToward(to, from, {}, true));
  Axes leaving = from.getSplitAxes().without(to.getUsedAxes());
  for (size_t dim : llvm::seq(leaving.empty() ? 0 : to.dims.size())) {
    Sharding gathered = to;
    gathered.dims[dim].append(leaving);
    add(std::move(gathered));
  }
  return list;
}
