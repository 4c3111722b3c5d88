//===- ToStableHlo.cpp - The module that XLA compiles ---------------------===//

#include "Exporter.h"
#include "Spmd/Export/Passes.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Schedule/Schedule.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/ExpandStages.h"
#include "Spmd/Utils/Program.h"

#include "Spmd/Utils/ExpandRagged.h"
#include "Spmd/Utils/NarrowTypes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/xxhash.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDTOSTABLEHLOPASS
#include "Spmd/Export/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;

/// The axes of `mesh` as Shardy lists them.
static std::string spellAxes(const Mesh &mesh, bool hasSizes) {
  MeshAttr attr = mesh.getAttr();
  SmallVector<std::string> axes;
  for (auto [name, size] : llvm::zip(attr.getNames(), attr.getSizes()))
    axes.push_back(debugString(name) +
                   (hasSizes ? "=" + std::to_string(size) : ""));
  return llvm::join(axes, ", ");
}

/// It follows from the axes, since JAX does not rename the uses of a mesh when
/// it merges modules.
static std::string getSymbol(const Mesh &mesh) {
  return "mesh_" + llvm::utohexstr(uint32_t(llvm::xxh3_64bits(
                                       spellAxes(mesh, /*hasSizes=*/true))),
                                   /*LowerCase=*/true);
}

namespace {
/// The arguments or the results of the exported function.
struct Ports {
  Ports(HloBuilder &b, const Mesh &mesh, ArrayAttr all);

  SmallVector<Type> globalTypes;
  SmallVector<DictionaryAttr> attrs;
  /// Of all of them, for the manual region.
  Attribute shardings;
};
} // namespace

Ports::Ports(HloBuilder &b, const Mesh &mesh, ArrayAttr all) {
  SmallVector<std::string> texts;
  for (Attribute attr : all ? all.getValue() : ArrayRef<Attribute>()) {
    auto own = cast<DictionaryAttr>(attr);
    auto type = cast<RankedTensorType>(
        b.convertType(own.getAs<TypeAttr>(kGlobalAttr).getValue()));
    if (own.contains(kUnsignedAttr) && type.getElementTypeBitWidth() > 1)
      type = type.clone(b.getIntegerType(type.getElementTypeBitWidth(), false));
    globalTypes.push_back(type);

    auto dims = llvm::map_to_vector(
        own.getAs<ShardingAttr>(kShardingAttr).getDims(type.getRank()),
        [](AxesAttr dim) -> std::string {
          auto names = llvm::map_to_vector(dim.getAxes(), [](AxisAttr axis) {
            return debugString(axis.getName());
          });
          return llvm::interleaved(names, ", ", "{", "}");
        });
    texts.push_back(llvm::formatv("<@{}, {}>", getSymbol(mesh),
                                  llvm::interleaved_array(dims)));
    NamedAttrList list;
    for (NamedAttribute kept : own)
      if (!kept.getName().strref().starts_with("spmd."))
        list.push_back(kept);
    if (mesh.getNumDevices() > 1)
      list.set("sdy.sharding", b.spell("sharding" + texts.back(), "sdy"));
    attrs.push_back(list.getDictionary(b.getContext()));
  }
  shardings = b.spell(
      llvm::formatv("sharding_per_value<{}>", llvm::interleaved_array(texts)),
      "sdy");
}

static bool hasEffects(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        auto flag = inner->getAttrOfType<BoolAttr>("has_side_effect");
        return flag && flag.getValue() ? WalkResult::interrupt()
                                       : WalkResult::advance();
      })
      .wasInterrupted();
}

/// The builders make what may be needed, and MLIR knows none of it to be pure.
static void eraseUnused(Block &block) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(block)))) {
    if (op.use_empty() && !hasEffects(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      eraseUnused(region.front());
  }
}

static void widenProducts(Block &block, HloBuilder &b) {
  block.walk([&](Operation *op) {
    if (!isHlo(op, "dot_general"))
      return;
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    for (OpOperand &operand : op->getOpOperands())
      if (Type type = getElementTypeOrSelf(operand.get());
          type.isBF16() || isNarrow(type))
        operand.set(b.convert(operand.get(), op->getResult(0).getType()));
  });
}

static void removeOrigins(Operation *op) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FusedLoc loc) -> std::optional<Attribute> {
    if (!isa_and_nonnull<OriginAttr>(loc.getMetadata()))
      return std::nullopt;
    return LocationAttr(FusedLoc::get(loc.getContext(), loc.getLocations()));
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

static LogicalResult exportFunction(func::FuncOp function, const Mesh &mesh,
                                    int64_t budget,
                                    SpmdToStableHloPassOptions options) {
  HloBuilder b(function.getLoc(), function);
  Ports arguments(b, mesh, function.getArgAttrsAttr()),
      results(b, mesh, function.getResAttrsAttr());
  auto exported = func::FuncOp::create(
      b, function.getName(),
      b.getFunctionType(arguments.globalTypes, results.globalTypes));
  exported.setAllArgAttrs(arguments.attrs);
  exported.setAllResultAttrs(results.attrs);
  Block *entry = exported.addEntryBlock();
  for (auto [argument, original] :
       llvm::zip(entry->getArguments(), function.getArguments()))
    argument.setLoc(original.getLoc());
  b.setInsertionPointToEnd(entry);

  SmallVector<Type> localTypes;
  for (auto [original, type] :
       llvm::zip(function.getArguments(), arguments.globalTypes))
    localTypes.push_back(cast<ShapedType>(type).clone(getShape(original)));
  Exporter exporter(b, mesh, options);
  exporter.fences = placeFences(function, mesh, budget);
  auto buildBody = [&](ValueRange shards) {
    if (usesToken(function))
      exporter.token = b.emit("create_token", {},
                              TypeRange(OpaqueType::get(
                                  b.getStringAttr("stablehlo"), "token")))
                           ->getResult(0);
    Values values(shards);
    for (auto [value, type] : llvm::zip(values, function.getArgumentTypes()))
      value = b.convert(value, b.convertType(type));
    values = exporter.exportBlock(function.front(), values);
    for (auto [value, type] : llvm::zip(values, results.globalTypes))
      value = b.convert(value, type);
    return values;
  };
  // XLA does not partition for one device, and so would not lower the region.
  Block *body = entry;
  if (mesh.getNumDevices() == 1) {
    func::ReturnOp::create(b, buildBody(entry->getArguments()));
  } else {
    Attribute axes = b.spell(
        "manual_axes{" + spellAxes(mesh, /*hasSizes=*/false) + "}", "sdy");
    Operation *manual = b.emit("sdy.manual_computation", entry->getArguments(),
                               results.globalTypes,
                               {{"in_shardings", arguments.shardings},
                                {"out_shardings", results.shardings},
                                {"manual_axes", axes}},
                               1);
    b.fill(manual->getRegion(0), localTypes, buildBody, "sdy.return");
    func::ReturnOp::create(b, manual->getResults());
    body = &manual->getRegion(0).front();
  }
  function.erase();

  eraseUnused(*body);
  protectRecomputation(*body, b);
  if (options.cpu)
    widenProducts(*body, b);
  removeOrigins(exported);
  return failure(exporter.hasFailed);
}

static LogicalResult exportModule(ModuleOp module,
                                  SpmdToStableHloPassOptions options) {
  if (failed(prepare(module)))
    return failure();
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  for (func::FuncOp function : functions)
    if (!function->hasAttr(kPerDeviceAttr) || function.isExternal())
      return emitError(function.getLoc())
             << "@" << function.getName() << " is not a per-device program; "
             << "run --spmd-pipeline first";
  auto meshes = module.getOps<MeshOp>();
  if (functions.empty() || !llvm::hasSingleElement(meshes))
    return emitError(module.getLoc(), "expected a per-device program on one "
                                      "mesh; run --spmd-pipeline first");
  dropWholeProgram(module);
  FailureOr<Cluster> cluster = Cluster::of(module);
  if (failed(cluster) || failed(verifyNoElidedConstants(module)))
    return failure();

  MeshOp meshOp = *meshes.begin();
  Mesh mesh(meshOp);
  Resharder resharder(mesh, *cluster);
  for (func::FuncOp function : functions) {
    if (failed(verifyLowerable(function, llvm::IsaPred<OpaqueOp>)))
      return failure();
    evenOutBoundary(function, resharder);
    if (options.cpu)
      expandRaggedOps(function, mesh);
    expandStages(function, mesh);
    int64_t budget = getMemoryBudget(function).value_or(cluster->getMemory());
    if (failed(exportFunction(function, mesh, budget, options)))
      return failure();
  }
  // XLA runs the function of this name.
  if (functions.size() == 1)
    (*module.getOps<func::FuncOp>().begin()).setName("main");

  HloBuilder b(meshOp.getLoc(), meshOp);
  std::string axes = spellAxes(mesh, /*hasSizes=*/true);
  if (mesh.getNumDevices() > 1)
    b.emit("sdy.mesh", {}, TypeRange(),
           {{"sym_name", b.getStringAttr(getSymbol(mesh))},
            {"mesh", b.spell("mesh<[" + axes + "]>", "sdy")}});
  meshOp.erase();
  module->removeAttr(kClusterAttr);
  module->setAttr("mhlo.num_partitions",
                  b.getI32IntegerAttr(mesh.getNumDevices()));
  module->setAttr("mhlo.num_replicas", b.getI32IntegerAttr(1));
  return success();
}

namespace {
struct ToStableHloPass : spmd::impl::SpmdToStableHloPassBase<ToStableHloPass> {
  using SpmdToStableHloPassBase::SpmdToStableHloPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerStableHloSyntax(registry);
    registry
        .insert<arith::ArithDialect, linalg::LinalgDialect, math::MathDialect,
                scf::SCFDialect, SpmdDialect, tensor::TensorDialect>();
  }

  void runOnOperation() override {
    if (failed(exportModule(getOperation(), {cudnn, cpu, gloo})))
      signalPassFailure();
  }
};
} // namespace
