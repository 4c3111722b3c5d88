//===- Origin.cpp - What an op was in the user's program ------------------===//

#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

/// With `kPhaseAttr`, the keys of the hints that a fused location may hold.
static constexpr StringLiteral kActionKey = "spmd.action";

static Location withHint(Location loc, StringRef key, Attribute value) {
  MLIRContext *context = loc.getContext();
  return FusedLoc::get(
      context, {loc}, DictionaryAttr::get(context, NamedAttribute(key, value)));
}

Location spmd::withAction(Location loc, StringRef action) {
  return withHint(loc, kActionKey, StringAttr::get(loc.getContext(), action));
}

OriginAttr spmd::getOrigin(Location loc) {
  auto fused = dyn_cast<FusedLocWith<OriginAttr>>(loc);
  return fused ? fused.getMetadata() : OriginAttr();
}

Location spmd::withOrigin(Location loc, OriginAttr origin) {
  if (getOrigin(loc))
    return FusedLoc::get(loc.getContext(), cast<FusedLoc>(loc).getLocations(),
                         origin);
  return FusedLoc::get(loc.getContext(), {loc}, origin);
}

namespace {
/// What a location says. Where its frames disagree, the innermost wins.
struct Clues {
  /// The first line, and the first that is not in an installed library.
  FileLineColRange line, ownLine;
  StringRef name, action, module;
  /// The last part of JAX's name stack, which is one of the two.
  StringRef primitive, callee;
  std::optional<Phase> annotatedPhase, stackPhase;

  void addOuter(const Clues &outer);
  std::string getSource() const;
};

/// Remembers each call, since the ops of a program share their outer frames.
class ClueReader {
public:
  Clues read(Location loc);

private:
  Clues readName(NameLoc loc);
  DenseMap<Location, Clues> known;
};
} // namespace

void Clues::addOuter(const Clues &outer) {
  line = line ? line : outer.line;
  ownLine = ownLine ? ownLine : outer.ownLine;
  name = name.empty() ? outer.name : name;
  action = action.empty() ? outer.action : action;
  module = module.empty() ? outer.module : module;
  primitive = primitive.empty() ? outer.primitive : primitive;
  annotatedPhase = annotatedPhase ? annotatedPhase : outer.annotatedPhase;
  // What the backward pass calls belongs to it, however that was traced.
  stackPhase = std::max(stackPhase, outer.stackPhase);
}

std::string Clues::getSource() const {
  FileLineColRange best = ownLine ? ownLine : line;
  if (!best)
    return "unknown";
  std::string source =
      (best.getFilename().getValue() + ":" + Twine(best.getStartLine())).str();
  return module.empty() ? source : source + " in `" + module.str() + "`";
}

std::pair<StringRef, StringRef> spmd::splitSource(StringRef source) {
  return source.consume_back("`") ? source.rsplit(" in `")
                                  : std::pair(source, StringRef());
}

Clues ClueReader::readName(NameLoc loc) {
  Clues clues = read(loc.getChildLoc());
  StringRef name = loc.getName();
  if (name.consume_front("%")) {
    clues.name = name;
    return clues;
  }
  if (name.consume_front("module ")) {
    clues.module = name;
    return clues;
  }
  // A name stack reads like "jit(step)/transpose(jvp(layer))/dot_general".
  if (name.contains("transpose("))
    clues.stackPhase = Phase::Backward;
  else if (name.contains("jvp("))
    clues.stackPhase =
        std::max<std::optional<Phase>>(clues.stackPhase, Phase::Forward);
  if (!name.starts_with("jit("))
    return clues;
  // That of a call ends like "jvp(jit(log_softmax))".
  StringRef last = name.rsplit('/').second;
  if (last.contains("jit("))
    clues.callee = last.rsplit('(').second.trim("_)");
  else if (last != "jit" && !last.contains('('))
    clues.primitive = last;
  return clues;
}

Clues ClueReader::read(Location loc) {
  Clues clues;
  if (auto file = dyn_cast<FileLineColRange>(loc)) {
    clues.line = file;
    if (!file.getFilename().getValue().contains("-packages/"))
      clues.ownLine = file;
    return clues;
  }
  if (auto name = dyn_cast<NameLoc>(loc))
    return readName(name);
  if (auto found = known.find(loc); found != known.end())
    return found->second;
  if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    clues = read(call.getCallee());
    Clues caller = read(call.getCaller());
    // JAX's own functions have no lines, and the user knows them by name.
    caller.primitive = clues.line ? "" : caller.callee;
    clues.addOuter(caller);
  } else if (auto fused = dyn_cast<FusedLoc>(loc)) {
    for (Location part : fused.getLocations())
      clues.addOuter(read(part));
    if (auto hints = dyn_cast_or_null<DictionaryAttr>(fused.getMetadata())) {
      Clues hinted;
      if (auto action = hints.getAs<StringAttr>(kActionKey))
        hinted.action = action;
      if (auto phase = hints.getAs<StringAttr>(kPhaseAttr))
        hinted.annotatedPhase = symbolizePhase(phase);
      clues.addOuter(hinted);
    }
  }
  return known[loc] = clues;
}

std::string spmd::getSourceLine(Location loc) {
  OriginAttr origin = getOrigin(loc);
  return origin ? origin.getSource().str() : ClueReader().read(loc).getSource();
}

bool spmd::hasNameStacks(func::FuncOp function) {
  ClueReader reader;
  return llvm::any_of(function.front(), [&](Operation &op) {
    return !reader.read(op.getLoc()).primitive.empty();
  });
}

static StringRef getAction(Operation *op, const Clues &clues) {
  if (!clues.action.empty())
    return clues.action;
  auto prefer = [&](StringRef plain) {
    return clues.primitive.empty() ? plain : clues.primitive;
  };
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([&](linalg::GenericOp generic) -> StringRef {
        if (generic.getNumReductionLoops() == 0)
          return prefer("elementwise op");
        if (!isContraction(generic))
          return prefer("reduction");
        return isMatrixProduct(generic) ? "matmul" : "convolution";
      })
      .Case([](GatherOp) { return "lookup"; })
      .Case([](AttentionOp) { return "attention"; })
      .Case<GroupedMatmulOp, RoutedMatmulOp>(
          [](auto) { return "grouped matmul"; })
      .Case([&](ReduceOp) { return prefer("reduction"); })
      .Case([&](ScanOp) { return prefer("running reduction"); })
      .Case([](ConstraintOp) { return "annotation"; })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          [](auto) { return "reshape"; })
      .Case([](tensor::ExtractSliceOp) { return "slice"; })
      .Case([&](tensor::InsertSliceOp) { return prefer("insertion"); })
      .Case([](tensor::ConcatOp) { return "concatenation"; })
      .Case([](LoopLikeOpInterface) { return "loop"; })
      .Case([](RegionBranchOpInterface) { return "branch"; })
      .Case<scf::YieldOp, scf::ConditionOp>(
          [](auto) { return "end of the block"; })
      .Default(
          [](Operation *other) { return other->getName().stripDialect(); });
}

/// The ops on which `loss` depends.
static DenseSet<Operation *> findAncestors(Value loss) {
  DenseSet<Operation *> ancestors;
  DenseMap<Value, SmallVector<OpOperand *, 2>> sources;
  llvm::SetVector<Value> values;
  values.insert(loss);
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    Operation *op = isa<OpResult>(value)
                        ? value.getDefiningOp()
                        : value.getParentBlock()->getParentOp();
    if (isa<func::FuncOp>(op))
      continue;
    if (!isControlFlow(op)) {
      ancestors.insert(op);
      values.insert_range(op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), values);
      continue;
    }
    // One loop may do forward and backward work, so values are followed singly.
    if (ancestors.insert(op).second) {
      for (const Carried &carried : getCarried(op))
        for (Value target : carried.targets)
          sources[target] = carried.sources;
      values.insert_range(
          llvm::make_filter_range(op->getOperands(), std::not_fn(isTensor)));
    }
    for (OpOperand *source : sources.lookup(value))
      values.insert(source->get());
  }
  return ancestors;
}

static Value findLoss(func::FuncOp function) {
  for (auto [i, result] :
       llvm::enumerate(function.front().back().getOperands())) {
    auto global = function.getResultAttrOfType<TypeAttr>(i, kGlobalAttr);
    auto type = dyn_cast<RankedTensorType>(global ? global.getValue()
                                                  : result.getType());
    if (type && type.hasStaticShape() && type.getNumElements() == 1 &&
        isa<FloatType>(type.getElementType()))
      return result;
  }
  return nullptr;
}

static bool isMadeBackward(Value value) {
  OriginAttr origin = getOrigin(value.getLoc());
  return origin && origin.getPhase() == Phase::Backward;
}

/// Messages never speak of constants and the like.
static bool needsOrigin(Operation *op) {
  return op->getNumOperands() != 0 || isa<OpaqueOp>(op);
}

void spmd::assignOrigins(func::FuncOp function) {
  ClueReader reader;
  Value loss = findLoss(function);
  std::optional<DenseSet<Operation *>> ancestors;
  auto inferPhase = [&](Operation *op) {
    // A terminator adds no work, so what it is handed keeps its own phase.
    if (op->hasTrait<OpTrait::IsTerminator>())
      return Phase::Forward;
    if (loss && !ancestors)
      ancestors = findAncestors(loss);
    bool isBackward = loss ? !ancestors->contains(op)
                           : llvm::any_of(op->getOperands(), isMadeBackward);
    return isBackward ? Phase::Backward : Phase::Forward;
  };
  walkProgram(function.front(), [&](Operation *op) {
    if (getOrigin(op->getLoc()) || !needsOrigin(op))
      return;
    Clues clues = reader.read(op->getLoc());
    std::optional<Phase> phase =
        clues.annotatedPhase ? clues.annotatedPhase : clues.stackPhase;
    op->setLoc(withOrigin(
        op->getLoc(),
        OriginAttr::get(op->getContext(), phase ? *phase : inferPhase(op),
                        getAction(op, clues), clues.name, clues.getSource())));
  });
}

/// The name in the location of an argument.
static StringRef getGivenName(BlockArgument argument) {
  auto named = dyn_cast<NameLoc>(argument.getLoc());
  return named ? named.getName().getValue().ltrim('%') : "";
}

static bool isEverReported(Operation *op, func::FuncOp function) {
  if (!needsOrigin(op))
    return false;
  if (function->hasAttr(kPerDeviceAttr))
    return isa<OpaqueOp>(op) || llvm::any_of(op->getResults(), isTensor);
  // A plan's reshards have taken over the origin of the return.
  return !isa<func::ReturnOp>(op) || !function->hasAttr(kPlannedAttr);
}

void spmd::saveOrigins(ModuleOp module) {
  if (ModuleOp whole = getWholeProgram(module))
    saveOrigins(whole);
  StringAttr key = StringAttr::get(module.getContext(), kOriginAttr);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    bool hasOrigins = false;
    walkProgram(function.front(), [&](Operation *op) {
      OriginAttr origin = getOrigin(op->getLoc());
      hasOrigins |= origin != nullptr;
      if (origin && isEverReported(op, function))
        op->setDiscardableAttr(key, origin);
    });
    if (!hasOrigins)
      continue;
    SmallVector<DictionaryAttr> all;
    function.getAllArgAttrs(all);
    for (auto [argument, attrs] : llvm::zip(function.getArguments(), all)) {
      StringRef name = getGivenName(argument);
      if (name.empty())
        continue;
      NamedAttrList list(attrs);
      list.set(kNameAttr, StringAttr::get(module.getContext(), name));
      attrs = list.getDictionary(module.getContext());
    }
    function.setAllArgAttrs(all);
  }
}

/// A location that leads messages to the source of `origin`, if that is known.
static Location locate(OriginAttr origin, Location fallback) {
  auto [file, digits] = splitSource(origin.getSource()).first.rsplit(':');
  unsigned line;
  if (digits.getAsInteger(10, line))
    return withOrigin(fallback, origin);
  return withOrigin(FileLineColLoc::get(origin.getContext(), file, line, 1),
                    origin);
}

void spmd::absorbOrigins(ModuleOp module) {
  Builder b(module.getContext());
  StringAttr originKey = b.getStringAttr(kOriginAttr);
  StringAttr phaseKey = b.getStringAttr(kPhaseAttr);
  // Inner ops are visited first, so their own phases are the innermost hints.
  module.walk([&](Operation *op) {
    if (op->getRawDictionaryAttrs().empty())
      return;
    if (op->getDiscardableAttr(originKey)) {
      auto origin = dyn_cast<OriginAttr>(op->removeDiscardableAttr(originKey));
      if (origin && !getOrigin(op->getLoc()))
        op->setLoc(locate(origin, op->getLoc()));
    }
    if (op->getDiscardableAttr(phaseKey)) {
      Attribute phase = op->removeDiscardableAttr(phaseKey);
      op->walk([&](Operation *inner) {
        inner->setLoc(withHint(inner->getLoc(), kPhaseAttr, phase));
      });
    }
  });
  for (auto function : module.getOps<func::FuncOp>())
    for (auto [i, argument] : llvm::enumerate(function.getArguments()))
      if (auto name = function.getArgAttrOfType<StringAttr>(i, kNameAttr))
        argument.setLoc(NameLoc::get(name, argument.getLoc()));
}

std::string spmd::getName(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument) {
    OriginAttr origin = getOrigin(value.getLoc());
    return origin ? origin.getName().str() : "";
  }
  StringRef given = getGivenName(argument);
  if (given.empty() && isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return "arg" + std::to_string(argument.getArgNumber());
  return given.str();
}

std::string spmd::describe(OriginAttr origin) {
  if (!origin)
    return "an op of unknown origin";
  StringRef source = splitSource(origin.getSource()).first;
  return ("the " + origin.getAction() + " at " +
          source.substr(source.find_last_of("/\\") + 1))
      .str();
}

std::string spmd::describe(Value value) {
  if (std::string name = getName(value); !name.empty())
    return "`" + name + "`";
  if (isa<BlockArgument>(value))
    return "a value carried by " +
           describe(getOrigin(value.getParentBlock()->getParentOp()->getLoc()));
  if (OriginAttr origin = getOrigin(value.getLoc()))
    return "the result of " + describe(origin);
  return "a constant";
}
