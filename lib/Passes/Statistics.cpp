//===- Statistics.cpp - Count the program after each pass -----------------===//

#include "Spmd/Passes.h"
#include "Spmd/Utils/Program.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
struct StatisticsPrinter : PassInstrumentation {
  explicit StatisticsPrinter(raw_ostream &os) : os(os) {}

  void runAfterPass(Pass *pass, Operation *root) override {
    auto module = dyn_cast<ModuleOp>(root);
    if (!module || pass->getArgument().empty())
      return;
    llvm::MapVector<StringRef, int64_t> counts;
    DenseSet<std::pair<Operation *, Attribute>> groups;
    auto count = [&](Operation *op) {
      auto collective = dyn_cast<CollectiveOpInterface>(op);
      Attribute group = op->getDiscardableAttr(kGroupAttr);
      counts["ops"] += 1;
      counts["reshards"] += isa<ReshardOp>(op);
      counts["collectives"] += bool(collective);
      counts["combined"] += collective && collective.getJoined();
      counts["async"] += collective && collective.getAsync();
      counts["inlined"] += op->hasAttr(kInlinedAttr);
      counts["groups"] +=
          group && groups.insert({op->getParentOp(), group}).second;
    };
    for (auto function : module.getOps<func::FuncOp>())
      for (Block &block : function)
        walkProgram(block, count);
    os << pass->getArgument() << ":";
    for (auto [name, number] : counts)
      os << " " << name << "=" << number;
    os << "\n";
  }

  raw_ostream &os;
};
} // namespace

std::unique_ptr<PassInstrumentation>
spmd::createStatisticsPrinter(raw_ostream &os) {
  return std::make_unique<StatisticsPrinter>(os);
}
