//===- Lowering.cpp - Lower a module to the LLVM dialect ------------------===//

#include "Spmd/CodeGen/Lowering.h"
#include "Spmd/Utils/Program.h"
#include "StepEmitter.h"
#include "ToLLVM.h"
#include "gpu/Ptx.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

using namespace mlir;
using namespace mlir::spmd;

FailureOr<Target> spmd::parseTarget(StringRef name, Location loc) {
  if (name == "cpu")
    return Target::Cpu;
  if (name == "cuda")
    return Target::Cuda;
  return emitError(loc) << "there is no target '" << name
                        << "'; there are 'cpu' and 'cuda'";
}

void spmd::registerLoweringDialects(DialectRegistry &registry) {
  registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
  registerPtxDialects(registry);
}

LogicalResult spmd::lowerModule(ModuleOp module, Target target) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  Mesh mesh = Mesh::of(module);
  KernelLibrary kernels(module, target);
  for (func::FuncOp function : functions) {
    FailureOr<Schedule> schedule = Schedule::build(function, mesh);
    if (failed(schedule) || failed(verifyNoElidedConstants(function)))
      return failure();
    emitStep(function, *schedule, mesh, kernels);
    function.erase();
  }
  if (target == Target::Cuda) {
    FailureOr<std::string> ptx = compileToPtx(kernels.body);
    if (failed(ptx))
      return failure();
    auto b =
        ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
    addBytes(b, kPtxSymbol, *ptx + '\0');
  }
  (*module.getOps<MeshOp>().begin()).erase();
  module->removeAttr(kClusterAttr);
  declareExternals(module);
  return convertToLLVM(module);
}
