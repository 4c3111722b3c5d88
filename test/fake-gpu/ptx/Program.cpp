//===- Program.cpp - Checking PTX and compiling it with ORC ---------------===//

#include "ptx/Emitter.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

/// Guards every program, and the JIT.
static std::mutex compilerMutex;

static orc::LLJIT &getJit() {
  static orc::LLJIT *jit = [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    auto host = cantFail(orc::JITTargetMachineBuilder::detectHost());
    // Tests have tiny tensors, so compiling costs more than running.
    host.setCodeGenOptLevel(CodeGenOptLevel::None);
    host.getOptions().AllowFPOpFusion = FPOpFusion::Strict;
    orc::LLJITBuilder builder;
    builder.setJITTargetMachineBuilder(host);
    builder.setPlatformSetUp(orc::setUpInactivePlatform);
    return cantFail(builder.create()).release();
  }();
  return *jit;
}

/// Finds the faults that the real driver reports on loading.
static Error check(const ptx::Module &module, const ptx::Function &function) {
  uint64_t size = 0;
  for (const Variable *parameter : function.parameters)
    size = alignTo(size, parameter->alignment) + parameter->size;
  uint64_t limit = module.version >= 81 ? 32764 : 4352;
  if (function.isEntry && size > limit)
    return createStringError(
        formatv("{0} has {1} bytes of parameters; the limit is {2}",
                function.name, size, limit));

  for (const Statement &statement : function.body) {
    StringRef mnemonic = statement.opcode.split('.').first;
    if (statement.label.empty() && !findHandler(mnemonic, /*isFloat=*/false) &&
        !findHandler(mnemonic, /*isFloat=*/true))
      return createStringError(formatv("line {0}: unknown instruction '{1}'",
                                       statement.line, statement.opcode));
    for (const Operand &operand : statement.operands)
      if (mnemonic == "call" && operand.kind == Operand::Name &&
          !module.find(operand.name))
        return createStringError(formatv("line {0}: unresolved function '{1}'",
                                         statement.line, operand.name));
  }
  return Error::success();
}

Expected<Program &> Program::get(StringRef text) {
  std::lock_guard lock(compilerMutex);
  static auto &programs = *new StringMap<Program>;
  auto &entry = *programs.try_emplace(text).first;
  Program &program = entry.getValue();
  if (program.module)
    return program;

  Expected<std::unique_ptr<ptx::Module>> parsed = parseModule(entry.getKey());
  if (!parsed)
    return parsed.takeError();
  for (const auto &function : (*parsed)->functions)
    if (Error error = check(**parsed, function.getValue()))
      return error;
  if (StringRef(std::getenv("FAKE_GPU_ASSEMBLE")) == "1")
    if (Error error = assemble(**parsed, text))
      return error;
  program.module = std::move(*parsed);
  return program;
}

Expected<const Kernel &> Program::compile(const ptx::Function &entry) {
  std::lock_guard lock(compilerMutex);
  if (auto found = kernels.find(&entry); found != kernels.end())
    return found->second;

  auto context = std::make_unique<LLVMContext>();
  context->setDiscardValueNames(true);
  auto code = std::make_unique<llvm::Module>(entry.name, *context);
  code->setDataLayout(getJit().getDataLayout());
  Kernel kernel{("kernel " + entry.name).str()};
  Expected<llvm::Function *> function =
      Translator(*module, *code, kernel).run(entry);
  if (!function)
    return function.takeError();
  std::string problems;
  raw_string_ostream stream(problems);
  if (verifyModule(*code, &stream))
    return createStringError(kernel.name + " misuses a type: " + problems);

  // Kernels of different programs may share a name.
  static unsigned numKernels = 0;
  std::string symbol = "ptx." + std::to_string(numKernels++);
  (*function)->setName(symbol);
  if (Error error = getJit().addIRModule({std::move(code), std::move(context)}))
    return error;
  Expected<orc::ExecutorAddr> address = getJit().lookup(symbol);
  if (!address)
    return address.takeError();
  kernel.resume = address->toPtr<decltype(kernel.resume)>();
  return kernels[&entry] = std::move(kernel);
}
