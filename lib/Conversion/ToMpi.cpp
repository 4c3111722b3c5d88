//===- ToMpi.cpp - Leave nothing of spmd, and call MPI --------------------===//

#include "Loops.h"
#include "MpiCollectives.h"
#include "Spmd/Conversion/Passes.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Partition/Partition.h"
#include "Spmd/Utils/ExpandStages.h"
#include "Spmd/Utils/Program.h"

#include "Spmd/Utils/ExpandAttention.h"
#include "Spmd/Utils/ExpandRagged.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MPI/IR/MPI.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/AttrTypeSubElements.h"

namespace mlir::spmd {
#define GEN_PASS_DEF_SPMDTOMPIPASS
#include "Spmd/Conversion/Passes.h.inc"
} // namespace mlir::spmd

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

static Value buildCoordinate(At &b, Value rank, const Axes &axes) {
  using namespace arith;
  Value coordinate = buildIndex(b, 0);
  for (Axis axis : axes) {
    Value size = buildIndex(b, axis.size);
    Value digit = RemUIOp::create(
        b, DivUIOp::create(b, rank, buildIndex(b, axis.stride)), size);
    coordinate = AddIOp::create(b, MulIOp::create(b, coordinate, size), digit);
  }
  return coordinate;
}

static Value expandSlice(At &b, const MpiWorld &world, SliceOp op) {
  Values starts;
  for (auto [axes, size] :
       llvm::zip(world.mesh.resolve(op.getDims()), getShape(op))) {
    Value coordinate = buildCoordinate(b, world.rank, axes);
    starts.push_back(arith::MulIOp::create(b, coordinate, buildIndex(b, size)));
  }
  auto read = [&](At &at, ValueRange) -> Value {
    Values position;
    for (auto [dim, start, size] :
         llvm::enumerate(starts, getShape(op.getInput()))) {
      Value index =
          arith::AddIOp::create(at, start, linalg::IndexOp::create(at, dim));
      // Padding repeats the last element.
      position.push_back(
          arith::MinUIOp::create(at, index, buildIndex(at, size - 1)));
    }
    return tensor::ExtractOp::create(at, op.getInput(), position);
  };
  return buildElementwise(b, getShape(op), op.getType().getElementType(), {},
                          read);
}

static FailureOr<Values> expand(At &b, const MpiWorld &world, Operation *op) {
  if (isa<CollectiveOpInterface>(op)) {
    FailureOr<Value> result = expandCollective(b, world, op);
    return failed(result) ? FailureOr<Values>(failure()) : Values{*result};
  }
  if (auto coordinate = dyn_cast<CoordinateOp>(op))
    return Values{buildCoordinate(b, world.rank,
                                  world.mesh.resolve(coordinate.getAxes()))};
  if (auto attention = dyn_cast<AttentionOp>(op))
    return expandAttention(b, Attention(attention), [&](AxesAttr attr) {
      Axes axes = world.mesh.resolve(attr);
      return std::pair(buildCoordinate(b, world.rank, axes), axes.getSize());
    });
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return emitError(op->getLoc(), opaque.describeRefusal());
  if (auto slice = dyn_cast<SliceOp>(op))
    return Values{expandSlice(b, world, slice)};
  if (Values results = expandTensorOp(b, op); !results.empty())
    return results;
  return emitError(op->getLoc())
         << "'" << op->getName() << "' has no place in a per-device program";
}

static LogicalResult convert(func::FuncOp function, const Mesh &mesh) {
  expandRaggedOps(function, mesh);
  expandStages(function, mesh);
  // Inner ops come first, so the bodies that are copied hold none of ours.
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa_and_nonnull<SpmdDialect>(op->getDialect()) && !isa<YieldOp>(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  At b = At::atBlockBegin(function.getLoc(), &function.front());
  Value communicator =
      mpi::CommWorldOp::create(b, mpi::CommType::get(b.getContext()));
  // Upstream's lowering replaces the status too, so it has to be there.
  Value rank = mpi::CommRankOp::create(b, mpi::RetvalType::get(b.getContext()),
                                       b.getI32Type(), communicator)
                   .getRank();
  MpiWorld world{mesh, communicator,
                 arith::IndexCastOp::create(b, b.getIndexType(), rank)};
  for (Operation *op : ops) {
    At at(op->getLoc(), op);
    FailureOr<Values> results = expand(at, world, op);
    if (failed(results))
      return failure();
    op->replaceAllUsesWith(*results);
    op->erase();
  }
  return success();
}

static DictionaryAttr dropOurs(DictionaryAttr attrs) {
  return DictionaryAttr::get(
      attrs.getContext(),
      llvm::filter_to_vector(attrs, [](NamedAttribute attr) {
        return !attr.getName().strref().starts_with("spmd.");
      }));
}

/// Without the dialect, a tool could not even read its attributes.
static void removeAttributes(func::FuncOp function) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](DictionaryAttr attrs) { return dropOurs(attrs); });
  replacer.addReplacement([](FusedLoc loc) -> std::optional<Attribute> {
    if (!isa_and_nonnull<OriginAttr>(loc.getMetadata()))
      return std::nullopt;
    return LocationAttr(FusedLoc::get(loc.getContext(), loc.getLocations()));
  });
  replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/true);
  function.walk([](Operation *op) {
    op->setDiscardableAttrs(dropOurs(op->getDiscardableAttrDictionary()));
  });
}

/// The planner may have ordered a pipeline's layers, unasked.
static LogicalResult restoreLayerOrder(func::FuncOp function,
                                       const Mesh &mesh) {
  if (!getPipelineAttr(function))
    return success();
  FailureOr<Cluster> cluster =
      Cluster::of(function->getParentOfType<ModuleOp>());
  if (failed(cluster))
    return failure();
  Resharder resharder(mesh, *cluster);
  return undoOrders(function, resharder);
}

static LogicalResult convert(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kPerDeviceAttr) && !function.isExternal())
      functions.push_back(function);
    else if (function.isPublic())
      return emitError(function.getLoc())
             << "@" << function.getName() << " is not a per-device program; "
             << "run --spmd-pipeline first";
    for (unsigned i : llvm::seq(function.getNumArguments()))
      if (function.getArgAttr(i, kOrderAttr) && !getPipelineAttr(function))
        return emitError(function.getLoc())
               << "argument " << i << " is balanced, and upstream dialects "
               << "cannot record its order; apply '" << kOrderAttr
               << "' in the host, and remove it first";
  }
  auto meshes = module.getOps<MeshOp>();
  if (functions.empty() || !llvm::hasSingleElement(meshes))
    return emitError(module.getLoc(), "expected a per-device program on one "
                                      "mesh; run --spmd-pipeline first");
  MeshOp mesh = *meshes.begin();
  Mesh devices(mesh);
  for (func::FuncOp function : functions) {
    if (failed(restoreLayerOrder(function, devices)) ||
        failed(convert(function, devices)))
      return failure();
    removeAttributes(function);
  }
  module->removeAttr(kClusterAttr);
  dropWholeProgram(module);
  mesh.erase();
  return success();
}

namespace {
struct ToMpiPass : spmd::impl::SpmdToMpiPassBase<ToMpiPass> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }
};
} // namespace
