//===- MachineCode.cpp - Machine code from the LLVM dialect ---------------===//

#include "MachineCode.h"
#include "Linker.h"
#include "SplitModule.h"
#include "Spmd/Execution/Executable.h"
#include "spmd/Manifest.h"

#include "mlir/IR/Threading.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::spmd;
namespace orc = llvm::orc;

/// Kernels are simple loop nests, so this much makes them as fast as -O3 does,
/// in a fraction of the time.
static constexpr StringLiteral kPipeline =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),simplifycfg,inject-tli-mappings,"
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

static bool usesBFloat(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return llvm::any_of(op->getResultTypes(), llvm::IsaPred<BFloat16Type>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

llvm::Expected<Machine> Machine::getHost() {
  [[maybe_unused]] static bool isReady =
      !llvm::InitializeNativeTarget() &&
      !llvm::InitializeNativeTargetAsmPrinter();
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  // A product fused into a sum in one kernel but not in another would give one
  // value two results.
  host->getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  host->setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  return Machine{std::move(*host)};
}

std::string Machine::describe() const {
  std::vector<std::string> features = target.getFeatures().getFeatures();
  llvm::sort(features);
  return llvm::formatv("{0} {1} {2} {3}", target.getTargetTriple().str(),
                       target.getCPU(), llvm::join(features, ","),
                       level.value_or(0));
}

/// Gives the part that has the global `symbol` what is needed only once.
static void addProgram(llvm::Module &code, StringRef symbol,
                       const Machine &machine) {
  llvm::GlobalVariable *program = code.getNamedGlobal(symbol);
  if (!program)
    return;
  program->setName(spmd_runtime::kProgramSymbol);
  if (auto *word = llvm::Type::getInt64Ty(code.getContext()); machine.level)
    code.insertGlobalVariable(new llvm::GlobalVariable(
        word, /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage,
        llvm::ConstantInt::get(word, *machine.level),
        spmd_runtime::kProcessorSymbol));
}

static llvm::Error emitObject(llvm::Module &code, Machine machine,
                              std::string &object) {
  auto target = machine.target.createTargetMachine();
  if (!target)
    return target.takeError();
  code.setDataLayout((*target)->createDataLayout());
  code.setTargetTriple((*target)->getTargetTriple());
  if (llvm::Error error = optimize(code, **target))
    return error;

  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if ((*target)->addPassesToEmitFile(passes, stream, nullptr,
                                     llvm::CodeGenFileType::ObjectFile))
    return llvm::createStringError(
        "LLVM cannot write object files for this machine");
  passes.run(code);
  object = std::string(bytes);
  return llvm::Error::success();
}

static llvm::Error compileObject(ModuleOp part, StringRef symbol,
                                 const Machine &machine, std::string &object) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
      part, context, "step", /*disableVerification=*/true);
  if (!code)
    return llvm::createStringError(
        "the module cannot be translated to LLVM IR");
  addProgram(*code, symbol, machine);
  if (usesBFloat(part))
    defineBFloatRounding(*code);
  return emitObject(*code, machine, object);
}

std::mutex &spmd::getWarmUpMutex() {
  static std::mutex mutex;
  return mutex;
}

std::future<void> spmd::warmUpCodeGeneration() {
  return std::async(std::launch::async, [] {
    std::lock_guard lock(getWarmUpMutex());
    llvm::LLVMContext context;
    llvm::Module code("", context);
    defineBFloatRounding(code);
    std::string object;
    // Compiling a program will meet any error again.
    llvm::Expected<Machine> host = Machine::getHost();
    llvm::consumeError(host ? emitObject(code, *host, object)
                            : host.takeError());
  });
}

llvm::Expected<Objects> spmd::compileObjects(ModuleOp module, StringRef symbol,
                                             const Machine &machine) {
  MLIRContext *context = module.getContext();
  registerBuiltinDialectTranslation(*context);
  registerLLVMDialectTranslation(*context);
  // The JIT may load two objects too far apart for a direct reference.
  SmallVector<OwningOpRef<ModuleOp>> parts =
      splitOffKernels(module, machine.level ? LLVM::Visibility::Hidden
                                            : LLVM::Visibility::Default);
  Objects objects(parts.size() + 1);
  std::vector<std::string> errors(objects.size());
  parallelFor(context, 0, objects.size(), [&](size_t i) {
    errors[i] = toString(compileObject(i == 0 ? module : *parts[i - 1], symbol,
                                       machine, objects[i]));
  });
  for (const std::string &error : errors)
    if (!error.empty())
      return llvm::createStringError(error);
  return objects;
}

llvm::Expected<std::unique_ptr<orc::LLJIT>>
spmd::createJit(const Objects &objects, const Machine &machine) {
  // The runtime's functions are found among the symbols of this process.
  auto jit =
      orc::LLJITBuilder().setJITTargetMachineBuilder(machine.target).create();
  if (!jit)
    return jit.takeError();
  if (std::optional<std::string> builtins = findBuiltins())
    if (llvm::Error error = (*jit)->linkStaticLibraryInto(
            (*jit)->getMainJITDylib(), builtins->c_str()))
      return error;
  for (const std::string &object : objects)
    if (llvm::Error error =
            (*jit)->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
      return error;
  return jit;
}
