//===- Regions.cpp - Convert shard_map regions ----------------------------===//

#include "../Importer.h"
#include "Mapper.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

static Operation *findRegionAround(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !isNamed(op, "sdy.manual_computation"));
  return op;
}

/// The region that is mapped as a whole, with `op` and any regions in it.
static Operation *findOutermostRegion(Operation *op) {
  while (Operation *outer = findRegionAround(op))
    op = outer;
  return op;
}

/// A region without operands or results names no mesh, and needs none.
static ManualMesh getManualMesh(Operation *outermost) {
  auto axes = outermost->getAttrOfType<MeshAttr>(kMeshAxesAttr);
  return {outermost->getAttrOfType<FlatSymbolRefAttr>(kMeshSymbolAttr),
          axes ? axes : MeshAttr::get(outermost->getContext(), {}, {})};
}

/// A positive integer constant of rank 0.
static std::optional<int64_t> getDivisor(Value value) {
  Operation *op = value.getDefiningOp();
  auto splat =
      isNamed(op, "stablehlo.constant")
          ? dyn_cast_or_null<DenseIntElementsAttr>(getSourceAttr(op, "value"))
          : nullptr;
  int64_t number = splat && splat.size() == 1
                       ? (*splat.begin()).getLimitedValue(kMaxDevices + 1)
                       : 0;
  return number > 0 && number <= kMaxDevices ? std::optional(number)
                                             : std::nullopt;
}

/// JAX spells `axis_index` as `partition_id / stride % size`. As one op, it is
/// seen to be the same along the other axes.
static void foldAxisIndex(Operation *remainder) {
  if (!isNamed(remainder, "stablehlo.remainder") ||
      remainder->getNumOperands() != 2 || remainder->getNumResults() != 1)
    return;
  Operation *divide = remainder->getOperand(0).getDefiningOp();
  if (!isNamed(divide, "stablehlo.divide") || divide->getNumOperands() != 2)
    return;
  Operation *device = divide->getOperand(0).getDefiningOp();
  std::optional<int64_t> stride = getDivisor(divide->getOperand(1)),
                         size = getDivisor(remainder->getOperand(1));
  if (!isNamed(device, "stablehlo.partition_id") || device->hasAttr("size") ||
      !stride || !size ||
      device->getResultTypes() != remainder->getResultTypes())
    return;
  OpBuilder b(remainder);
  Operation *folded = b.clone(*device);
  folded->setAttr("stride", b.getI64IntegerAttr(*stride));
  folded->setAttr("size", b.getI64IntegerAttr(*size));
  remainder->replaceAllUsesWith(folded);
  remainder->erase();
}

static Operation *buildStandIn(At &b, StringRef name, ValueRange operands,
                               Type type, ArrayRef<NamedAttribute> attrs,
                               bool hasBody = false) {
  OperationState state(b.getLoc(), name, operands, type, attrs);
  if (hasBody)
    state.addRegion();
  return b.OpBuilder::create(state);
}

static Values convertPartitionId(SourceOp &op) {
  op.expect(findRegionAround(op.op), "to be in a shard_map region");
  int64_t stride = op.getInt("stride", 1, kMaxDevices, 1),
          size = op.getInt("size", 1, kMaxDevices, kMaxDevices);
  if (!op.ok())
    return {};
  return buildStandIn(op.b, kCoordinateOp, {},
                      RankedTensorType::get({}, op.b.getI32Type()),
                      {{"stride", op.b.getI64IntegerAttr(stride)},
                       {"size", op.b.getI64IntegerAttr(size)}})
      ->getResults();
}

/// The table of the groups whose devices differ along the axes that
/// `references` name. Null unless those are whole axes of `mesh`, each once.
static Attribute tabulateGroups(const ManualMesh &mesh, ArrayAttr references) {
  ArrayRef<StringAttr> names = mesh.attr.getNames();
  Labels within;
  for (Attribute reference : references) {
    auto fields = dyn_cast<DictionaryAttr>(reference);
    auto name = fields && fields.size() == 1 ? fields.getAs<StringAttr>("name")
                                             : nullptr;
    const StringAttr *found = llvm::find(names, name);
    AxisSet axis = 1u << (found - names.begin());
    if (found == names.end() || (ManualMesh::getSet(within) & axis))
      return {};
    llvm::append_range(within, mesh.getLabels(axis));
  }
  Labels order = mesh.getLabels(~ManualMesh::getSet(within));
  llvm::append_range(order, within);
  Shape members(mesh.numDevices);
  for (int64_t device : llvm::seq(mesh.numDevices))
    members[mesh.getCoordinate(device, order)] = device;
  int64_t groupSize = 1;
  for (Label axis : within)
    groupSize *= axis.size;
  return DenseIntElementsAttr::get(
      RankedTensorType::get({mesh.numDevices / groupSize, groupSize},
                            IntegerType::get(references.getContext(), 64)),
      ArrayRef(members));
}

/// Makes a stand-in for each operand, with the attributes checked.
static Values convertCollective(SourceOp &op) {
  StringRef name = op.op->getName().getStringRef();
  StringRef tableName =
      name.ends_with("permute") ? "source_target_pairs" : "replica_groups";
  Attribute groups = op.getAttr(tableName);
  if (auto axes = dyn_cast_or_null<ArrayAttr>(groups))
    groups = tabulateGroups(getManualMesh(findOutermostRegion(op.op)), axes);
  auto table = dyn_cast_or_null<DenseIntElementsAttr>(groups);
  if (!op.expect(findRegionAround(op.op), "to be in a shard_map region") ||
      !op.expect(table && table.getType().getRank() == 2,
                 "a table of '" + tableName + "', or whole axes of the mesh"))
    return {};
  int64_t groupSize = std::max<int64_t>(table.getType().getDimSize(1), 1);

  Values results;
  for (Value operand : op.operands) {
    SmallVector<NamedAttribute> attrs{{tableName, table}};
    Shape shape(getShape(operand));
    auto resize = [&](StringRef kind, StringRef key, bool grows) {
      if (!name.ends_with(kind) || !op.ok())
        return;
      int64_t dim = op.getInt(key, 0, std::ssize(shape) - 1);
      if (op.ok() && op.expect(grows ? shape[dim] <= kMaxSize / groupSize
                                     : shape[dim] % groupSize == 0,
                               "a dimension that suits the size of its groups"))
        shape[dim] = grows ? shape[dim] * groupSize : shape[dim] / groupSize;
      attrs.emplace_back(key, op.b.getI64IntegerAttr(dim));
    };
    resize("all_gather", "all_gather_dim", /*grows=*/true);
    resize("reduce_scatter", "scatter_dimension", /*grows=*/false);
    resize("all_to_all", "split_dimension", /*grows=*/false);
    resize("all_to_all", "concat_dimension", /*grows=*/true);
    bool reduces = op.op->getNumRegions() != 0;
    if (!op.ok() || (reduces && !op.expectCombiner(0, operand)))
      return {};
    Operation *standIn = buildStandIn(
        op.b, name, operand,
        cast<RankedTensorType>(operand.getType()).clone(shape), attrs, reduces);
    results.push_back(standIn->getResult(0));
    if (!reduces)
      continue;
    op.buildBody(standIn, operand.getType());
    Block &body = standIn->getRegion(0).front();
    op.expect(
        body.getOperations().size() == 2 &&
            body.front().hasTrait<OpTrait::IsCommutative>() &&
            arith::getNeutralElement(&body.front()),
        "a body that is one sum, product, minimum, maximum or bitwise op");
  }
  return results;
}

/// The shardings under `key`, if each cuts one of `globals` into one of
/// `locals`.
static SmallVector<ShardingAttr>
readShardings(SourceOp &op, StringRef key, const ManualMesh &mesh,
              AxisSet manual, TypeRange globals, TypeRange locals) {
  auto given = dyn_cast_or_null<ArrayAttr>(op.getAttr(key));
  if (!op.expect(given && given.size() == globals.size() &&
                     locals.size() == globals.size() &&
                     llvm::all_of(given, llvm::IsaPred<ShardingAttr>),
                 "'" + key + "' to have a sharding for each tensor"))
    return {};
  auto shardings = llvm::to_vector(given.getAsRange<ShardingAttr>());
  for (auto [sharding, global, local] : llvm::zip(shardings, globals, locals)) {
    auto type = cast<RankedTensorType>(global);
    Shape shape(type.getShape());
    op.expect(sharding.getPartial().empty() &&
                  sharding.getDims().size() == shape.size(),
              "shardings of the tensors' ranks, with no unreduced axis");
    AxisSet used = 0;
    for (auto [size, dim] : llvm::zip(shape, sharding.getDims()))
      for (Label axis : mesh.getLabels(dim, manual)) {
        op.expect(size % axis.size == 0 && !(used & ManualMesh::getSet(axis)),
                  "manual axes that divide the sizes, each once");
        used |= ManualMesh::getSet(axis);
        size /= axis.size;
      }
    op.expect(local == type.clone(shape),
              "a body on the shards of its tensors");
  }
  return shardings;
}

static Values convertManualComputation(SourceOp &op) {
  Operation *outermost = findOutermostRegion(op.op);
  Region &body = op.op->getRegion(0);
  auto axes = dyn_cast_or_null<AxesAttr>(op.getAttr("manual_axes"));
  if (!op.expect(axes && body.hasOneBlock() && !body.front().empty() &&
                     isNamed(&body.front().back(), "sdy.return"),
                 "manual axes, and one block that ends in 'sdy.return'"))
    return {};
  ManualMesh mesh = getManualMesh(outermost);
  AxisSet manual = ManualMesh::getSet(mesh.getLabels(axes));
  TypeRange returned = body.front().back().getOperandTypes();
  auto inShardings =
      readShardings(op, "in_shardings", mesh, manual, op.op->getOperandTypes(),
                    body.getArgumentTypes());
  auto outShardings = readShardings(op, "out_shardings", mesh, manual,
                                    op.op->getResultTypes(), returned);
  if (!op.ok())
    return {};
  body.walk(foldAxisIndex);

  // An inner region is mapped with the outermost one.
  Block local;
  At b = op.b;
  if (outermost == op.op)
    b.setInsertionPointToEnd(&local);
  auto cross = [&](StringRef name, Value value, Type type,
                   ShardingAttr sharding) {
    return buildStandIn(b, name, value, getSignlessType(type),
                        {{"sharding", sharding}, {"axes", axes}})
        ->getResult(0);
  };
  Values arguments;
  for (auto [operand, type, sharding] :
       llvm::zip(op.operands, body.getArgumentTypes(), inShardings))
    arguments.push_back(cross(
        kEnterOp, ConstraintOp::create(b, operand, sharding), type, sharding));
  Values results = op.inlineRegion(b, 0, arguments);
  for (auto [result, type, sharding] :
       llvm::zip(results, op.op->getResultTypes(), outShardings))
    result = ConstraintOp::create(b, cross(kExitOp, result, type, sharding),
                                  sharding);
  if (op.ok() && outermost == op.op &&
      failed(RegionMapper(op.b, mesh, manual).run(local, results)))
    op.abandon();
  return op.ok() ? results : Values();
}

void spmd::addManualConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["sdy.manual_computation"] = {0, any, any, 1, convertManualComputation};
  all["stablehlo.all_gather"] = {1, any, any, 0, convertCollective};
  all["stablehlo.all_reduce"] = {1, any, any, 1, convertCollective};
  all["stablehlo.all_to_all"] = {1, any, any, 0, convertCollective};
  all["stablehlo.collective_permute"] = {1, 1, 1, 0, convertCollective};
  all["stablehlo.partition_id"] = {0, 0, 1, 0, convertPartitionId};
  all["stablehlo.reduce_scatter"] = {1, 1, 1, 1, convertCollective};
}
