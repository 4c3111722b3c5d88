//===- ControlFlow.cpp - Loops and branches -------------------------------===//

#include "Exporter.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// Exports one loop or branch. If that has ordered effects, the token is the
/// last of the values that it carries.
class ControlFlowExporter {
public:
  ControlFlowExporter(Exporter &exporter, Operation *op)
      : exporter(exporter), b(exporter.b), carriesToken(usesToken(op)) {}

  Values run(scf::ForOp op);
  Values run(scf::WhileOp op);
  Values run(scf::IfOp op);
  Values run(scf::IndexSwitchOp op);

private:
  Values addToken(Values values) const {
    if (carriesToken)
      values.push_back(exporter.token);
    return values;
  }
  Values takeToken(Values values) const {
    if (carriesToken)
      exporter.token = values.pop_back_val();
    return values;
  }
  Values exportRegion(Region &region, Values arguments) const {
    return addToken(
        exporter.exportBlock(region.front(), takeToken(std::move(arguments))));
  }
  Values branch(Operation *op, StringRef name, Value selector,
                ArrayRef<Region *> regions);

  Exporter &exporter;
  HloBuilder &b;
  bool carriesToken;
};
} // namespace

Values ControlFlowExporter::run(scf::ForOp op) {
  Value lower = exporter.get(op.getLowerBound()),
        step = exporter.get(op.getStep()), count;
  if (std::optional<int64_t> known = getTripCount(op)) {
    count = b.integer(step.getType(), *known);
  } else {
    Value span = b.apply("subtract", {exporter.get(op.getUpperBound()), lower});
    count = b.apply("divide",
                    {b.apply("add", {span, b.apply("add", step, -1)}), step});
  }
  Values inits = addToken(exporter.get(op.getInitArgs()));
  return takeToken(b.repeat(count, inits, [&](ValueRange x) {
    Values arguments(x);
    arguments[0] = b.apply("add", {lower, b.apply("multiply", {x[0], step})});
    return exportRegion(op.getRegion(), arguments);
  }));
}

/// XLA's condition yields nothing but its verdict, and may not communicate. So
/// it is run before the loop and at the end of the body, and its verdict is
/// carried.
Values ControlFlowExporter::run(scf::WhileOp op) {
  Values inits =
      exportRegion(op.getBefore(), addToken(exporter.get(op.getInits())));
  TypeRange types = ValueRange(inits).getTypes();
  Operation *loop = b.emit("while", inits, types, {}, 2);
  b.fill(loop->getRegion(0), types, [](ValueRange x) { return Values{x[0]}; });
  b.fill(loop->getRegion(1), types, [&](ValueRange x) {
    return exportRegion(op.getBefore(),
                        exportRegion(op.getAfter(), x.drop_front()));
  });
  return takeToken(loop->getResults().drop_front());
}

Values ControlFlowExporter::branch(Operation *op, StringRef name,
                                   Value selector, ArrayRef<Region *> regions) {
  auto types = llvm::map_to_vector(
      op->getResultTypes(), [&](Type type) { return b.convertType(type); });
  Values before = addToken({});
  llvm::append_range(types, ValueRange(before).getTypes());
  Operation *branch = b.emit(name, selector, types, {}, regions.size());
  for (auto [region, target] : llvm::zip(regions, branch->getRegions()))
    b.fill(target, {}, [&](ValueRange) {
      return region->empty() ? before : exportRegion(*region, before);
    });
  return takeToken(branch->getResults());
}

Values ControlFlowExporter::run(scf::IfOp op) {
  return branch(op, "if", exporter.get(op.getCondition()),
                {&op.getThenRegion(), &op.getElseRegion()});
}

Values ControlFlowExporter::run(scf::IndexSwitchOp op) {
  Value number = b.integer(b.getI32Type(), op.getNumCases());
  for (auto [i, value] : llvm::enumerate(op.getCases()))
    number = b.select(b.compare("EQ", exporter.get(op.getArg()), value),
                      b.integer(b.getI32Type(), i), number);
  auto regions = llvm::to_vector(llvm::make_pointer_range(op.getCaseRegions()));
  regions.push_back(&op.getDefaultRegion());
  return branch(op, "case", number, regions);
}

Values spmd::exportControlFlow(Exporter &exporter, Operation *op) {
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case<scf::ForOp, scf::IfOp, scf::IndexSwitchOp, scf::WhileOp>(
          [&](auto op) { return ControlFlowExporter(exporter, op).run(op); })
      .Default([&](Operation *) {
        exporter.fail(op) << "has no counterpart in StableHLO";
        return Values();
      });
}
