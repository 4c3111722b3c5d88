//===- MachineCode.cpp - Machine code from the LLVM dialect ---------------===//

#include "MachineCode.h"
#include "Linker.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/IRBuilder.h"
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

/// Code generation calls this to round what it keeps in f32 registers, and
/// GCC's library has it only from version 13.
static void defineBFloatRounding(llvm::Module &module) {
  llvm::IRBuilder<> b(module.getContext());
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(b.getBFloatTy(), b.getFloatTy(), false),
      llvm::Function::WeakAnyLinkage, "__truncsfbf2", module);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  llvm::Value *real = function->getArg(0);
  llvm::Value *bits = b.CreateBitCast(real, b.getInt32Ty());
  llvm::Value *bias =
      b.CreateAdd(b.CreateAnd(b.CreateLShr(bits, 16), 1), b.getInt32(0x7fff));
  llvm::Value *isNan = b.CreateFCmpUNO(real, real),
              *quiet = b.CreateOr(bits, 0x400000);
  llvm::Value *rounded = b.CreateSelect(isNan, quiet, b.CreateAdd(bits, bias));
  b.CreateRet(
      b.CreateBitCast(b.CreateTrunc(b.CreateLShr(rounded, 16), b.getInt16Ty()),
                      b.getBFloatTy()));
}

llvm::Expected<orc::JITTargetMachineBuilder> spmd::describeHost() {
  [[maybe_unused]] static bool isReady =
      !llvm::InitializeNativeTarget() &&
      !llvm::InitializeNativeTargetAsmPrinter();
  auto host = orc::JITTargetMachineBuilder::detectHost();
  // A product fused into a sum in one kernel but not in another would give one
  // value two results.
  if (host)
    host->getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return host;
}

llvm::Expected<std::unique_ptr<llvm::Module>>
spmd::translate(ModuleOp module, llvm::LLVMContext &context,
                llvm::TargetMachine &machine) {
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return llvm::createStringError(
        "the module cannot be translated to LLVM IR");
  code->setDataLayout(machine.createDataLayout());
  code->setTargetTriple(machine.getTargetTriple());
  defineBFloatRounding(*code);
  if (llvm::Error error = optimize(*code, machine))
    return error;
  return code;
}

llvm::Expected<std::unique_ptr<orc::LLJIT>> spmd::createJit(ModuleOp module) {
  auto host = describeHost();
  if (!host)
    return host.takeError();
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  auto context = std::make_unique<llvm::LLVMContext>();
  auto code = translate(module, *context, **machine);
  if (!code)
    return code.takeError();
  // The runtime's functions are found among the symbols of this process.
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(*host).create();
  if (!jit)
    return jit.takeError();
  if (std::optional<std::string> builtins = findBuiltins())
    if (llvm::Error error = (*jit)->linkStaticLibraryInto(
            (*jit)->getMainJITDylib(), builtins->c_str()))
      return error;
  if (llvm::Error error =
          (*jit)->addIRModule({std::move(*code), std::move(context)}))
    return error;
  return jit;
}
