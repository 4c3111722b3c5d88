//===- SplitModule.cpp - Divide a lowered module among cores --------------===//

#include "SplitModule.h"
#include "spmd/Manifest.h"

using namespace mlir;
using namespace mlir::spmd;
using LLVM::LLVMFuncOp;

/// Setting LLVM up for a part takes as long as compiling this many ops.
static constexpr double kSetUpOps = 30;

SmallVector<OwningOpRef<ModuleOp>>
spmd::splitOffKernels(ModuleOp module, LLVM::Visibility visibility) {
  SmallVector<std::pair<int64_t, LLVMFuncOp>> kernels;
  int64_t total = 0;
  for (auto function : module.getOps<LLVMFuncOp>())
    if (function.getName().starts_with(spmd_runtime::kKernelPrefix))
      total += kernels
                   .emplace_back(llvm::range_size(function.getBody().getOps()),
                                 function)
                   .first;
  // This size weighs setting up against the wait for the last part.
  int64_t share = std::sqrt(kSetUpOps * total), filled = share;
  SmallVector<OwningOpRef<ModuleOp>> parts;
  if (2 * share >= total)
    return parts;

  SymbolTable symbols(module);
  for (auto [count, kernel] : kernels) {
    if (filled >= share) {
      parts.push_back(ModuleOp::create(module.getLoc()));
      filled = 0;
    }
    filled += count;
    kernel.setLinkage(LLVM::Linkage::External);
    kernel.setVisibility_(visibility);
    // The declaration stays behind.
    LLVMFuncOp moved = kernel.cloneWithoutRegions();
    moved.getBody().takeBody(kernel.getBody());
    parts.back()->push_back(moved);
  }
  for (OwningOpRef<ModuleOp> &part : parts) {
    SymbolTable own(*part);
    part->walk([&](LLVM::CallOp call) {
      if (std::optional<StringRef> name = call.getCallee();
          name && !own.lookup(*name))
        own.insert(symbols.lookup(*name)->cloneWithoutRegions(),
                   part->getBody()->begin());
    });
  }
  return parts;
}
