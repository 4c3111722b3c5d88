//===- HostSymbols.cpp - Keep a host's symbols from the passes ------------===//

#include "HostSymbols.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::spmd;

/// The private functions that foreign ops refer to, directly or not.
static llvm::SetVector<Operation *> findReferred(ModuleOp module) {
  llvm::SetVector<Operation *> found;
  if (llvm::all_of(module.getOps<func::FuncOp>(),
                   [](func::FuncOp op) { return op.isPublic(); }))
    return found;
  SymbolTable symbols(module);
  auto addReferred = [&](Operation *op) {
    op->getAttrDictionary().walk([&](SymbolRefAttr symbol) {
      auto function = symbols.lookup<func::FuncOp>(symbol.getRootReference());
      if (function && !function.isPublic())
        found.insert(function);
    });
  };
  addReferred(module);
  module.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isForeign(op))
      return WalkResult::advance();
    op->walk(addReferred);
    return WalkResult::skip();
  });
  for (size_t i = 0; i < found.size(); ++i)
    found[i]->walk(addReferred);
  return found;
}

HostSymbols::HostSymbols(ModuleOp module) : module(module) {
  if (llvm::none_of(module.getOps<func::FuncOp>(),
                    [](func::FuncOp op) { return op.isPublic(); }))
    return;
  llvm::SetVector<Operation *> referred = findReferred(module);
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    // The program may call it too, so the original stays to be inlined.
    if (referred.contains(&op)) {
      kept.emplace_back(op.clone());
    } else if ((isa<ModuleOp>(op) && &op != getWholeProgram(module)) ||
               op.getName().getDialectNamespace() == "llvm") {
      op.remove();
      kept.emplace_back(&op);
    }
  }
}

HostSymbols::~HostSymbols() {
  // A pass that failed early has not dropped the originals.
  DenseSet<StringAttr> names;
  for (auto function : module.getOps<func::FuncOp>())
    names.insert(function.getSymNameAttr());
  for (OwningOpRef<Operation *> &op : kept)
    if (auto function = dyn_cast<func::FuncOp>(*op);
        !function || !names.contains(function.getSymNameAttr()))
      module.push_back(op.release());
}
