//===- SpmdDialect.cpp - The dialect and its annotations ------------------===//

#include "Bytecode.h"
#include "Spmd/Dialect/ClusterDescription.h"
#include "Spmd/Dialect/Order.h"
#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Dialect/Upgrade.h"
#include "Verifiers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::spmd;

template <typename AttrT>
static ParseResult parseList(OpAsmParser &parser, ArrayAttr &list) {
  SmallVector<Attribute> attrs;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return success(attrs.emplace_back(AttrT::parse(parser, {})) != nullptr);
      }))
    return failure();
  list = parser.getBuilder().getArrayAttr(attrs);
  return success();
}

template <typename AttrT>
static void printList(OpAsmPrinter &printer, ArrayAttr list) {
  printer << "[";
  llvm::interleaveComma(list.getAsRange<AttrT>(), printer,
                        [&](AttrT attr) { attr.print(printer); });
  printer << "]";
}

static ParseResult parseDims(OpAsmParser &parser, ArrayAttr &dims) {
  return parseList<AxesAttr>(parser, dims);
}

static void printDims(OpAsmPrinter &printer, Operation *, ArrayAttr dims) {
  printList<AxesAttr>(printer, dims);
}

static ParseResult parseRoutes(OpAsmParser &parser, ArrayAttr &routes) {
  SmallVector<Attribute> sources;
  if (parser.parseCommaSeparatedList([&] {
        ArrayAttr dims;
        ParseResult parsed = parseList<RouteAttr>(parser, dims);
        sources.push_back(dims);
        return parsed;
      }))
    return failure();
  routes = parser.getBuilder().getArrayAttr(sources);
  return success();
}

static void printRoutes(OpAsmPrinter &printer, Operation *, ArrayAttr routes) {
  llvm::interleaveComma(
      routes.getAsRange<ArrayAttr>(), printer,
      [&](ArrayAttr dims) { printList<RouteAttr>(printer, dims); });
}

#include "Spmd/Dialect/SpmdDialect.cpp.inc"
#include "Spmd/Dialect/SpmdInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "Spmd/Dialect/SpmdOps.cpp.inc"

namespace {
struct SpmdInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void SpmdDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "Spmd/Dialect/SpmdOps.cpp.inc"
      >();
  addInterfaces<SpmdBytecode, SpmdInlinerInterface>();
}

FailureOr<Mesh> spmd::lookupMesh(Operation *user, FlatSymbolRefAttr symbol,
                                 EmitErrorFn emitError) {
  // MLIR gives up at an unregistered op with a region.
  if (!user->isRegistered() && user->getParentOp())
    user = user->getParentOp();
  if (auto mesh = SymbolTable::lookupNearestSymbolFrom<MeshOp>(user, symbol))
    return Mesh(mesh);
  return emitError() << "there is no mesh named " << symbol
                     << "; declare it with 'spmd.mesh " << symbol
                     << " = <x = 2, ...>'";
}

LogicalResult spmd::verifyAxes(const Mesh &mesh, ArrayRef<AxesAttr> dims,
                               EmitErrorFn emitError,
                               ArrayRef<AxisAttr> partial,
                               ArrayRef<AxisAttr> replicated) {
  SmallVector<AxisAttr> axes;
  SmallVector<std::string> places;
  auto add = [&](ArrayRef<AxisAttr> list, const Twine &place) {
    llvm::append_range(axes, list);
    if (!list.empty())
      places.append(list.size(), place.str());
  };
  for (auto [i, dim] : llvm::enumerate(dims))
    add(dim.getAxes(), "dimension " + Twine(i));
  add(partial, "'partial'");
  add(replicated, "'replicated'");
  return mesh.verify(axes, places, emitError);
}

LogicalResult spmd::verifySharding(Operation *user, Attribute attr, Type type,
                                   EmitErrorFn emitError) {
  auto sharding = dyn_cast<ShardingAttr>(attr);
  if (!sharding)
    return emitError()
           << "expected a sharding such as #spmd.row<@mesh, x>, not " << attr;
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return emitError() << "only a ranked tensor can be sharded, not " << type;
  int64_t rank = tensor.getRank();
  if (sharding.getAnyRank()) {
    int64_t split = llvm::count_if(sharding.getDims(), [](AxesAttr dim) {
      return !dim.getAxes().empty();
    });
    if (rank < split)
      return emitError() << sharding << " needs a rank of at least " << split
                         << ", but " << type << " has rank " << rank;
  } else if (int64_t(sharding.getDims().size()) != rank) {
    return emitError() << "the sharding has " << sharding.getDims().size()
                       << " dimensions, but " << type << " has rank " << rank;
  }
  FailureOr<Mesh> mesh = lookupMesh(user, sharding.getMesh(), emitError);
  if (failed(mesh))
    return failure();
  return verifyAxes(*mesh, sharding.getDims(rank), emitError,
                    sharding.getPartial(), sharding.getReplicated());
}

LogicalResult ConstraintOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySharding(*this, getSharding(), getType(),
                        [&] { return emitOpError(); });
}

LogicalResult ReshardOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySharding(*this, getSharding(), getType(),
                        [&] { return emitOpError(); });
}

/// Checks an attribute of an argument or result that has `type` and `all`.
static LogicalResult verifySignatureAttr(Operation *op, NamedAttribute attr,
                                         Type type, DictionaryAttr all,
                                         EmitErrorFn emitError) {
  StringRef name = attr.getName();
  if (name == kUnsignedAttr ||
      (name == kAnnotationAttr && isa<UnitAttr>(attr.getValue())))
    return success();
  if (name == kShardingAttr || name == kAnnotationAttr)
    return verifySharding(op, attr.getValue(), type, emitError);
  if (name == kNameAttr)
    return isa<StringAttr>(attr.getValue())
               ? success()
               : emitError() << "expected '" << name << "' to be a string";
  if (name == kTiedAttr)
    return isa<IntegerAttr>(attr.getValue())
               ? success()
               : emitError() << "expected '" << name << "' to be an integer";
  if (name == kLoadAttr)
    return isa<LoadAttr>(attr.getValue())
               ? success()
               : emitError() << "expected '" << name << "' to be a #spmd.load";
  if (name == kOrderAttr) {
    auto global = all.getAs<TypeAttr>(kGlobalAttr);
    return verifyOrder(attr.getValue(), global ? global.getValue() : type,
                       emitError);
  }
  if (name != kGlobalAttr)
    return emitError() << "unknown attribute '" << name << "'; expected '"
                       << kShardingAttr << "'";

  auto typeAttr = dyn_cast<TypeAttr>(attr.getValue());
  auto global =
      typeAttr ? dyn_cast<RankedTensorType>(typeAttr.getValue()) : nullptr;
  auto sharding = all.getAs<ShardingAttr>(kShardingAttr);
  if (!global || !global.hasStaticShape() || !sharding)
    return emitError() << "expected '" << kGlobalAttr
                       << "' to be a static tensor type, beside a sharding";
  if (failed(verifySharding(op, sharding, global, emitError)))
    return failure();
  Type local = lookupMesh(op, sharding.getMesh(), emitError)
                   ->resolve(sharding, global.getRank())
                   .getLocalType(global);
  if (local != type)
    return emitError() << "a shard of " << global << " is " << local << ", not "
                       << type;
  return success();
}

LogicalResult SpmdDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  return verifySignatureAttr(op, attr, function.getArgumentTypes()[index],
                             function.getArgAttrDict(index), [&] {
                               return mlir::emitError(op->getLoc())
                                      << "argument " << index << ": ";
                             });
}

LogicalResult SpmdDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                       unsigned index,
                                                       NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  return verifySignatureAttr(op, attr, function.getResultTypes()[index],
                             function.getResultAttrDict(index), [&] {
                               return mlir::emitError(op->getLoc())
                                      << "result " << index << ": ";
                             });
}

LogicalResult SpmdDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  StringRef name = attr.getName();
  if (name == kPerDeviceAttr) {
    auto version = dyn_cast<IntegerAttr>(attr.getValue());
    if (!version || version.getValue() != kPerDeviceVersion)
      return mlir::emitError(op->getLoc())
             << "the per-device program has format " << attr.getValue()
             << ", but this release reads format " << kPerDeviceVersion;
    return success();
  }
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return mlir::emitError(op->getLoc()) << "expected '" << name << "' to be "
                                         << what << ", not " << attr.getValue();
  };
  auto text = dyn_cast<StringAttr>(attr.getValue());
  if (name == kOriginAttr)
    return expect(isa<OriginAttr>(attr.getValue()), "a #spmd.origin");
  if (name == kReasonAttr)
    return expect(text != nullptr, "a string");
  if (name == kLoadAttr)
    return expect(isa<LoadAttr>(attr.getValue()), "a #spmd.load");
  if (auto number = dyn_cast<IntegerAttr>(attr.getValue()); llvm::is_contained(
          {kGroupAttr, kIndexBoundAttr, kMemoryBudgetAttr, kMicrobatchesAttr},
          name))
    return expect(number && number.getType().isSignlessInteger(64) &&
                      number.getInt() >= 0,
                  "an i64 that is not negative");
  if (llvm::is_contained({kInlinedAttr, kRecomputedAttr, kKeepsOrderAttr,
                          kFullPrecisionAttr, kCommutativeAttr, kOnXlaAttr,
                          kCopiesResultsAttr, kAccumulatesAttr, kOverlappedAttr,
                          kRareAttr},
                         name))
    return expect(isa<UnitAttr>(attr.getValue()), "a unit attribute");
  if (name == kPipelineAttr) {
    auto pipeline = dyn_cast<PipelineAttr>(attr.getValue());
    return pipeline ? verifyPipeline(op, pipeline)
                    : expect(false, "a #spmd.pipeline");
  }
  if (auto all = dyn_cast<ArrayAttr>(attr.getValue()); name == kLayoutsAttr)
    return expect(all && llvm::all_of(all, llvm::IsaPred<LayoutAttr>),
                  "an array of #spmd.layout");
  if (name == kSummaryAttr)
    return expect(text != nullptr, "a string");
  if (name == kModelFlopsAttr)
    return expect(isa<FloatAttr>(attr.getValue()), "a float");
  if (name == kSkewAttr) {
    auto skew = dyn_cast<FloatAttr>(attr.getValue());
    return expect(skew && skew.getValueAsDouble() >= 1 &&
                      skew.getValueAsDouble() <= kMaxDevices,
                  "a float from 1 to 65536");
  }
  if (name == kPhaseAttr)
    return expect(text && symbolizePhase(text), R"("forward" or "backward")");
  if (name == kCostAttr)
    return expect(isa<CostAttr>(attr.getValue()) ||
                      isFormerCost(attr.getValue()),
                  "a #spmd.cost");
  if (name == kClusterAttr) {
    if (!isa<DictionaryAttr>(attr.getValue()))
      return expect(isa<ClusterAttr>(attr.getValue()), "a #spmd.cluster");
    if (llvm::Error error =
            ClusterDescription::get(attr.getValue()).takeError())
      return mlir::emitError(op->getLoc())
             << name << ": " << toString(std::move(error));
    return success();
  }
  if (name == kStrategyAttr) {
    auto strategy = dyn_cast<StrategyAttr>(attr.getValue());
    if (!strategy)
      return expect(false, "a #spmd.strategy");
    if (strategy.getRouted() &&
        failed(verifyGroup(op, strategy.getFactors().getMesh(),
                           strategy.getRouted())))
      return failure();
    Shape factors(strategy.getFactors().getDims().size(), 1);
    return verifySharding(
        op, strategy.getFactors(),
        RankedTensorType::get(factors, Float32Type::get(getContext())),
        [&] { return op->emitOpError() << "strategy: "; });
  }
  if (name == kIdAttr || name == kPlannedAttr)
    return success();
  if (name != kShardingAttr)
    return mlir::emitError(op->getLoc())
           << "unknown attribute '" << name << "'; expected '" << kShardingAttr
           << "'";

  auto shardings = dyn_cast<ArrayAttr>(attr.getValue());
  if (!shardings || shardings.size() != op->getNumResults())
    return op->emitOpError()
           << "has " << op->getNumResults() << " results; expected '"
           << kShardingAttr << "' to be an array with a sharding for each";
  for (auto [sharding, result] : llvm::zip(shardings, op->getResults())) {
    if (isa<UnitAttr>(sharding) && !isTensor(result))
      continue;
    unsigned number = result.getResultNumber();
    if (failed(verifySharding(op, sharding, result.getType(), [&] {
          return op->emitOpError() << "result " << number << ": ";
        })))
      return failure();
  }
  return success();
}
