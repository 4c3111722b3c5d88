//===- Shardings.cpp - Shardy's meshes and groups -------------------------===//

#include "Importer.h"
#include "Spmd/Utils/Program.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr StringLiteral kShardyGroupAttr = "sdy.group_id";

/// A region is converted outside its module, where no symbol can be looked up.
static void recordMesh(Operation *manual, SymbolTable &symbols) {
  for (StringRef name : {"in_shardings", "out_shardings"})
    if (Attribute shardings = getSourceAttr(manual, name))
      shardings.walk([&](ShardingAttr sharding) {
        auto mesh = symbols.lookup<MeshOp>(sharding.getMesh().getAttr());
        if (!mesh || mesh.getAxes().getNames().empty())
          return;
        manual->setDiscardableAttr(kMeshSymbolAttr, sharding.getMesh());
        manual->setDiscardableAttr(kMeshAxesAttr, mesh.getAxes());
      });
}

void spmd::resolveShardyAttrs(ModuleOp module) {
  MLIRContext *context = module.getContext();
  SymbolTable symbols(module);
  DenseMap<Attribute, FlatSymbolRefAttr> declared;
  auto declare = [&](FlatSymbolRefAttr text) {
    FlatSymbolRefAttr &symbol = declared[text];
    if (symbol)
      return symbol;
    auto axes =
        dyn_cast_or_null<MeshAttr>(parseAttribute(text.getValue(), context));
    if (!axes)
      return text;
    OpBuilder b(context);
    return symbol = FlatSymbolRefAttr::get(
               symbols.insert(MeshOp::create(b, module.getLoc(), "mesh", axes),
                              module.getBody()->begin()));
  };

  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](ShardingAttr attr) -> std::pair<Attribute, WalkResult> {
        FlatSymbolRefAttr symbol = attr.getMesh();
        if (symbol.getValue().starts_with("#spmd.mesh<"))
          symbol = declare(symbol);
        // A mesh of one device has no axes, and its shardings no dimensions.
        auto mesh = symbols.lookup<MeshOp>(symbol.getAttr());
        bool isPlaced =
            mesh && mesh.getAxes().getNames().empty() && attr.getDims().empty();
        SmallVector<AxesAttr> dims(attr.getDims());
        if (isPlaced)
          dims.assign(2, AxesAttr::get(context, {}, /*open=*/false));
        return {ShardingAttr::get(context, symbol, dims,
                                  isPlaced || attr.getAnyRank(),
                                  attr.getPartial(), attr.getCombiner(),
                                  attr.getReplicated()),
                WalkResult::skip()};
      });
  module.walk([&](Operation *op) {
    if (isa<func::CallOp>(op))
      if (auto shardings =
              dyn_cast_or_null<ArrayAttr>(op->removeAttr(kShardyAttr));
          shardings && shardings.size() == op->getNumResults())
        op->setAttr(kShardingAttr, shardings);
    if (Attribute properties = op->getPropertiesAsAttribute();
        properties && !op->isRegistered())
      (void)op->setPropertiesFromAttribute(replacer.replace(properties),
                                           [&] { return op->emitError(); });
    replacer.replaceElementsIn(op);
    if (op->getName().getStringRef() == "sdy.manual_computation")
      recordMesh(op, symbols);
  });
}

void spmd::markGroupMember(ImplicitLocOpBuilder &b, Value value,
                           int64_t group) {
  BarrierOp::create(b, value)->setAttr(kShardyGroupAttr,
                                       b.getI64IntegerAttr(group));
}

/// Each member is paired with the one before it, for their later uses.
void spmd::joinShardingGroups(Operation *function) {
  DominanceInfo dominance(function);
  DenseMap<Attribute, Value> latest;
  function->walk([&](BarrierOp mark) {
    Attribute group = mark->getDiscardableAttr(kShardyGroupAttr);
    if (!group)
      return;
    Value member = mark.getInput();
    Value earlier = std::exchange(latest[group], member);
    if (earlier && earlier != member && getShape(earlier) == getShape(member) &&
        dominance.properlyDominates(earlier, mark)) {
      ImplicitLocOpBuilder b(mark.getLoc(), mark);
      Operation *pair = ShardingGroupOp::create(b, earlier, member);
      for (auto [input, result] :
           llvm::zip(Values{earlier, member}, pair->getResults()))
        input.replaceUsesWithIf(result, [&](OpOperand &use) {
          return dominance.properlyDominates(pair, use.getOwner());
        });
      latest[group] = pair->getResult(1);
    }
    mark.erase();
  });
}
