//===- Collectives.cpp - Collectives as ops on whole tensors --------------===//

#include "../Importer.h"
#include "ManualOps.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

ManualMesh::ManualMesh(FlatSymbolRefAttr symbol, MeshAttr attr)
    : symbol(symbol), attr(attr) {
  for (int64_t size : llvm::reverse(attr.getSizes())) {
    strides.insert(strides.begin(), numDevices);
    numDevices *= size;
  }
}

Labels ManualMesh::getLabels(AxisSet set) const {
  Labels labels;
  for (auto [axis, size] : llvm::enumerate(attr.getSizes()))
    if ((set >> axis & 1) && size > 1)
      labels.push_back({int64_t(axis), size});
  return labels;
}

Labels ManualMesh::getLabels(AxesAttr axes, AxisSet among) const {
  Labels labels;
  for (AxisAttr axis : axes.getAxes())
    labels.append(
        getLabels(among & 1u << (llvm::find(attr.getNames(), axis.getName()) -
                                 attr.getNames().begin())));
  return labels;
}

Labels ManualMesh::getSplit(Operation *op, unsigned dim) const {
  return getLabels(op->getAttrOfType<ShardingAttr>("sharding").getDims()[dim],
                   getAxes(op));
}

AxisSet ManualMesh::getAxes(Operation *op) const {
  return getSet(getLabels(op->getAttrOfType<AxesAttr>("axes")));
}

AxisSet ManualMesh::getSet(ArrayRef<Label> labels) {
  AxisSet set = 0;
  for (Label label : labels)
    set |= 1u << label.name;
  return set;
}

int64_t ManualMesh::getCoordinate(int64_t device,
                                  ArrayRef<Label> labels) const {
  int64_t coordinate = 0;
  for (Label label : labels)
    coordinate =
        coordinate * label.size + device / strides[label.name] % label.size;
  return coordinate;
}

static bool is(Operation *op, StringRef name) {
  return op->getName().stripDialect() == name;
}

/// The axes but those along which `peers` and `roles` only repeat themselves.
static Labels findActiveAxes(const ManualMesh &mesh, ArrayRef<int64_t> peers,
                             ArrayRef<int64_t> roles) {
  return llvm::filter_to_vector(mesh.getLabels(~0u), [&](Label axis) {
    return llvm::any_of(llvm::seq(mesh.numDevices), [&](int64_t device) {
      int64_t coordinate = mesh.getCoordinate(device, axis),
              peer = peers[device],
              offset = coordinate * mesh.strides[axis.name];
      return roles[device] != roles[device - offset] ||
             (peer >= 0 && (mesh.getCoordinate(peer, axis) != coordinate ||
                            peers[device - offset] != peer - offset));
    });
  });
}

FailureOr<Peers> Peers::read(Operation *op, const ManualMesh &mesh) {
  bool isPermute = is(op, "collective_permute");
  auto table = op->getAttrOfType<DenseIntElementsAttr>(
      isPermute ? "source_target_pairs" : "replica_groups");
  auto refuse = [&] {
    return emitError(op->getLoc())
           << "'" << op->getName() << "' expected "
           << (isPermute ? "pairs of" : "groups of one size that hold all")
           << " the " << mesh.numDevices << " devices of the mesh, each once";
  };
  if (!table || table.getType().getRank() != 2 ||
      !table.getElementType().isSignlessInteger(64) ||
      (isPermute ? table.getType().getDimSize(1) != 2 ||
                       table.size() > 2 * mesh.numDevices
                 : table.size() != mesh.numDevices))
    return refuse();
  Shape devices(table.getValues<int64_t>());
  if (llvm::any_of(devices, [&](int64_t device) {
        return device < 0 || device >= mesh.numDevices;
      }))
    return refuse();

  // A device's peer is its source, or the next member of its group.
  Peers joined{.groupSize = table.getType().getDimSize(1)};
  Shape peers(mesh.numDevices, -1), roles = peers;
  for (auto [i, device] : llvm::enumerate(devices)) {
    int64_t role = i % joined.groupSize;
    if (isPermute && role == 0)
      continue;
    if (std::exchange(roles[device], role) >= 0)
      return refuse();
    peers[device] = devices[i - role + (role + 1) % joined.groupSize];
  }
  joined.axes = findActiveAxes(mesh, peers, roles);
  auto getPlace = [&](int64_t device) {
    return mesh.getCoordinate(device, joined.axes);
  };
  Labels others = mesh.getLabels(~ManualMesh::getSet(joined.axes));
  auto isFirst = [&](int64_t device) {
    return mesh.getCoordinate(device, others) == 0;
  };
  if (isPermute) {
    for (int64_t device :
         llvm::make_filter_range(llvm::seq(mesh.numDevices), isFirst))
      joined.order.push_back(peers[device] < 0 ? -1 : getPlace(peers[device]));
    return joined;
  }

  // A group may list its axes in any order. A step along a major one is a
  // longer one in the group.
  llvm::stable_sort(joined.axes, [&](Label first, Label second) {
    return roles[mesh.strides[first.name]] > roles[mesh.strides[second.name]];
  });
  for (int64_t device : llvm::make_filter_range(devices, isFirst))
    joined.order.push_back(getPlace(device));
  if (std::ssize(joined.order) == joined.groupSize &&
      llvm::is_sorted(joined.order))
    joined.order.clear();
  return joined;
}

AxisSet Peers::getVarying(Operation *op, AxisSet ofOperand) const {
  AxisSet own = ManualMesh::getSet(axes);
  bool givesAllTheSame =
      order.empty() && (is(op, "all_reduce") || is(op, "all_gather"));
  return givesAllTheSame ? ofOperand & ~own : ofOperand | own;
}

/// Combines `value` over `group` by the body of `op`.
static Labeled reduce(At &b, Operation *op, const Labeled &value,
                      ArrayRef<Label> group) {
  Block &body = op->getRegion(0).front();
  Labels kept = value.getLabelsBut(group);
  Shape dims = llvm::map_to_vector(kept, [&](Label label) -> int64_t {
    return llvm::find(value.labels, label) - value.labels.begin();
  });
  Access total(
      buildSplat(b, getSizes(kept), *arith::getNeutralElement(&body.front())),
      getProjection(b.getContext(), value.labels.size(), dims));
  return {buildGeneric(b, value.labels.size(), {value.tensor}, total,
                       [&](At &at, ValueRange x) {
                         return inlineBody(at, body, {x[1], x[0]});
                       })
              .getResult(0),
          kept};
}

/// The collective among the instances that differ along `group`.
static Labeled applyInGroup(At &b, Operation *op, Labeled value,
                            const Labels &group, Peers::PinFn pinTerms) {
  auto getDim = [&](StringRef name) {
    return value.getLabel(
        Label::ofDim(op->getAttrOfType<IntegerAttr>(name).getInt(), 0).name);
  };
  auto gather = [&](Labels parts, Label dim) {
    parts.push_back(dim);
    value = value.merge(b, parts, dim.name);
  };
  auto scatter = [&](Label dim) {
    Labels parts = group;
    parts.push_back({dim.name, dim.size / llvm::product_of(getSizes(group))});
    value = value.split(b, dim.name, parts);
  };
  if (is(op, "all_gather")) {
    gather(group, getDim("all_gather_dim"));
  } else if (is(op, "all_to_all")) {
    for (Label &label : value.labels)
      if (llvm::is_contained(group, label))
        label = label.getSpare();
    scatter(getDim("split_dimension"));
    gather(llvm::map_to_vector(group,
                               [](Label label) { return label.getSpare(); }),
           getDim("concat_dimension"));
  } else {
    value = reduce(b, op, value, group);
    if (std::optional<Combiner> combiner =
            getCombiner(&op->getRegion(0).front().front()))
      value.tensor = pinTerms(value.tensor, *combiner);
    if (is(op, "reduce_scatter"))
      scatter(getDim("scatter_dimension"));
  }
  return value;
}

Labeled Peers::apply(At &b, Operation *op, Labeled value,
                     PinFn pinTerms) const {
  if (order.empty())
    return applyInGroup(b, op, value, axes, pinTerms);
  constexpr int64_t kPlace = kMaxMeshAxes + kMaxRank;
  value = value.merge(b, axes, kPlace).take(b, order);
  if (!is(op, "collective_permute")) {
    // The members of each group are brought together, and back afterwards.
    Labels parts{{kPlace + 1, std::ssize(order) / groupSize},
                 {kPlace + 2, groupSize}};
    Shape back(order.size());
    for (auto [i, place] : llvm::enumerate(order))
      back[place] = i;
    value =
        applyInGroup(b, op, value.split(b, kPlace, parts), {parts[1]}, pinTerms)
            .merge(b, parts, kPlace)
            .take(b, back);
  }
  return value.split(b, kPlace, axes);
}
