//===- KernelLibrary.cpp - The kernels of a module ------------------------===//

#include "KernelLibrary.h"
#include "gpu/GpuEmitter.h"
#include "gpu/Ptx.h"

using namespace mlir;
using namespace mlir::spmd;
using LLVM::LLVMFuncOp;

KernelLibrary::KernelLibrary(ModuleOp module, Target target)
    : target(target), body(target == Target::Cuda ? createGpuModule(module)
                                                  : module.getBody()) {}

static LLVM::LLVMFunctionType getProcedureType(MLIRContext *context,
                                               ArrayRef<Type> parameters) {
  return LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context),
                                     parameters);
}

int64_t KernelLibrary::intern(LLVMFuncOp function) {
  llvm::hash_code hash = 0;
  function.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (int64_t number : byHash[hash]) {
    if (function.getArgAttrsAttr() != functions[number].getArgAttrsAttr() ||
        !OperationEquivalence::isRegionEquivalentTo(
            &function.getBody(), &functions[number].getBody(),
            OperationEquivalence::IgnoreLocations))
      continue;
    function.erase();
    return number;
  }
  function.setName(spmd_runtime::kKernelPrefix + std::to_string(size()));
  body->push_back(functions.emplace_back(function));
  return byHash[hash].emplace_back(size() - 1);
}

KernelLibrary::Call
KernelLibrary::add(const Mesh &mesh, const Schedule &schedule, const Task &task,
                   function_ref<Launch(ElementEmitter &)> emit) {
  ImplicitLocOpBuilder b(task.op->getLoc(), task.op->getContext());
  auto function =
      LLVMFuncOp::create(b, "kernel", getProcedureType(b.getContext(), {}));
  Block *entry =
      b.createBlock(&function.getBody(), {}, b.getI64Type(), b.getLoc());
  ElementEmitter elements(b, mesh, schedule, task);
  Launch launch = emit(elements);
  LLVM::ReturnOp::create(b, ValueRange());

  function.setFunctionType(getProcedureType(
      b.getContext(), llvm::to_vector(entry->getArgumentTypes())));
  function.setNoUnwind(true);
  if (target == Target::Cuda) {
    markAsKernel(function, GpuEmitter::kThreads);
  } else {
    function.setLinkage(LLVM::Linkage::Internal);
    function.setNoInline(true);
  }
  for (BlockArgument argument : entry->getArguments()) {
    if (!isa<LLVM::LLVMPointerType>(argument.getType()))
      continue;
    // Buffers that share a home are one parameter, and other homes are apart,
    // unless they are a row and its stack, which are then only read.
    // But LLVM would then move a load above a barrier.
    if (!launch.sharesBuffers)
      function.setArgAttr(argument.getArgNumber(),
                          LLVM::LLVMDialect::getNoAliasAttrName(),
                          b.getUnitAttr());
    const auto *buffer = std::get_if<unsigned>(
        &elements.getParameters()[argument.getArgNumber() - 1]);
    function.setArgAttr(
        argument.getArgNumber(), LLVM::LLVMDialect::getAlignAttrName(),
        b.getI64IntegerAttr(buffer ? schedule.getAlignment(*buffer)
                                   : kBufferAlignment));
  }
  int64_t number = intern(function);
  return {functions[number], number, launch,
          llvm::to_vector(elements.getParameters())};
}

LLVMFuncOp KernelLibrary::getUnpacker(const Call &call) {
  LLVMFuncOp &unpacker = unpackers[call.number];
  if (unpacker)
    return unpacker;
  LLVMFuncOp kernel = call.function;
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), body);
  Type pointer = LLVM::LLVMPointerType::get(b.getContext()),
       word = b.getI64Type();
  SmallVector<Type> types{pointer};
  for (const ElementEmitter::Parameter &parameter : call.parameters)
    if (std::holds_alternative<Bound>(parameter))
      types.push_back(word);
  unpacker = LLVMFuncOp::create(b, (kernel.getName() + "_part").str(),
                                getProcedureType(b.getContext(), types),
                                LLVM::Linkage::Internal);
  unpacker.setNoInline(true);
  unpacker.setOptimizeNone(true);
  Block *entry = unpacker.addEntryBlock(b);
  b.setInsertionPointToStart(entry);
  Values operands;
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    const Bound *bound =
        i == 0 ? nullptr : std::get_if<Bound>(&call.parameters[i - 1]);
    if (bound) {
      operands.push_back(entry->getArgument(1 + int(*bound)));
      continue;
    }
    Value address = LLVM::GEPOp::create(b, pointer, word, entry->getArgument(0),
                                        ArrayRef<LLVM::GEPArg>(int32_t(i)));
    operands.push_back(LLVM::LoadOp::create(b, type, address));
  }
  LLVM::CallOp::create(b, kernel, operands);
  LLVM::ReturnOp::create(b, ValueRange());
  return unpacker;
}
