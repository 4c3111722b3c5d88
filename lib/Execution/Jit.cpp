//===- Jit.cpp - Machine code from the LLVM dialect -----------------------===//

#include "Jit.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "spmd/runtime.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
namespace orc = llvm::orc;

/// Kernels are simple loop nests, so this much makes them as fast as -O3 does,
/// in a fraction of the time.
static constexpr StringLiteral kPipeline =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm,indvars),simplifycfg,inject-tli-mappings,"
    "loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm)"
    ")";

static llvm::Error optimize(llvm::Module &module,
                            llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [](StringRef, llvm::Any unit) {
        const auto *function = llvm::any_cast<const llvm::Function *>(&unit);
        return !function || !(*function)->hasOptNone();
      });
  llvm::PassBuilder builder(&machine, {}, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPipeline))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<orc::LLJIT>> spmd::createJit(ModuleOp module) {
  [[maybe_unused]] static bool isReady =
      !llvm::InitializeNativeTarget() &&
      !llvm::InitializeNativeTargetAsmPrinter();
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *context);
  if (!code)
    return llvm::createStringError(
        "the module cannot be translated to LLVM IR");

  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  // A product fused into a sum in one kernel but not in another would give one
  // value two results.
  host->getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  code->setDataLayout((*machine)->createDataLayout());
  code->setTargetTriple((*machine)->getTargetTriple());
  if (llvm::Error error = optimize(*code, **machine))
    return error;

  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(*host).create();
  if (!jit)
    return jit.takeError();
  orc::SymbolMap runtime;
  auto add = [&](StringRef name, auto *function) {
    runtime[(*jit)->mangleAndIntern(name)] =
        orc::ExecutorSymbolDef::fromPtr(function);
  };
  add("spmdStart", spmdStart);
  add("spmdWait", spmdWait);
  add("spmdMultiply", spmdMultiply);
  add("spmdCountLookups", spmdCountLookups);
  add("spmdIsHealthy", spmdIsHealthy);
  if (llvm::Error error = llvm::joinErrors(
          (*jit)->getMainJITDylib().define(orc::absoluteSymbols(runtime)),
          (*jit)->addIRModule({std::move(code), std::move(context)})))
    return error;
  return jit;
}
