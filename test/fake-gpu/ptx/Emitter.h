//===- Emitter.h - Translating PTX to LLVM IR -------------------*- C++ -*-===//
//
// Each mnemonic has a handler in one of the `*Instructions.cpp` files:
//
//   {"and", [](Emitter &e) { e.out(e.CreateAnd(e.in(1), e.in(2))); }},
//
// A handler takes the modifiers that it understands, and any left over are an
// error. Values of type f32 and f64 are floats, and all others are integers.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_PTX_EMITTER_H
#define FAKE_GPU_PTX_EMITTER_H

#include "ptx/Kernel.h"

#include "llvm/IR/IRBuilder.h"

namespace fakegpu::ptx {

class Emitter;
using Handler = void (*)(Emitter &);
using Handlers = llvm::ArrayRef<std::pair<llvm::StringRef, Handler>>;

Handlers getControlHandlers();
Handlers getDataHandlers();
Handlers getFloatHandlers();
Handlers getIntegerHandlers();
/// Returns null for an unknown instruction.
Handler findHandler(llvm::StringRef mnemonic, bool isFloat);

/// Translates a kernel and what it calls, and lays out their variables.
class Translator {
public:
  struct Translated {
    llvm::Function *code = nullptr;
    bool suspends = false;
  };

  Translator(const Module &source, llvm::Module &target, Kernel &kernel)
      : source(source), target(target), kernel(kernel) {}

  llvm::Expected<llvm::Function *> run(const Function &entry);
  /// The code is null for a recursive call, which fixed frames rule out.
  Translated translate(const Function &function);

  uint64_t allocate(Region::Storage storage, uint64_t size, uint64_t alignment);
  uint64_t getRegisterOffset(const Variable &variable);
  Region getRegion(const Variable &variable);
  uint64_t getAddress(const Variable &variable);
  void fail(const llvm::Twine &message);

  const Module &source;
  llvm::Module &target;
  Kernel &kernel;

private:
  unsigned place(const Variable &variable);
  void initialize(Region region);

  const Function *entry = nullptr;
  llvm::DenseMap<const Function *, Translated> functions;
  llvm::DenseMap<const Variable *, uint64_t> registerOffsets;
  llvm::DenseMap<const Variable *, unsigned> regionNumbers;
  std::string error;
};

/// Emits one function. After a failure it goes on with made-up values, so that
/// handlers need not check.
class Emitter : public llvm::IRBuilder<> {
public:
  Emitter(Translator &translator, const Function &function);
  Translator::Translated emitFunction();

  void fail(const llvm::Twine &message);

  /// Removes a modifier of the instruction, and says whether it was there.
  bool take(llvm::StringRef modifier);
  /// Returns the first of `choices` that is there, or an empty string.
  llvm::StringRef takeOneOf(llvm::ArrayRef<llvm::StringRef> choices);
  Space takeSpace();

  const Operand &getOperand(unsigned index);
  llvm::Type *getType(DataType dataType);
  llvm::Value *read(const Operand &operand, DataType dataType);
  /// Fits `value` to the register, which may be wider or narrower.
  void write(const Operand &operand, llvm::Value *value, bool isSigned = false);
  llvm::Value *in(unsigned index) { return in(index, type); }
  llvm::Value *in(unsigned index, DataType dataType) {
    return read(getOperand(index), dataType);
  }
  void out(llvm::Value *value) { write(getOperand(0), value, type.isSigned()); }

  /// Calls a function of this library, converting integers to its types.
  template <typename Result, typename... Parameters>
  llvm::Value *callHost(Result (*host)(Parameters...),
                        llvm::ArrayRef<llvm::Value *> values) {
    return callAddress(reinterpret_cast<uintptr_t>(host), getHostType<Result>(),
                       {getHostType<Parameters>()...}, values);
  }

  llvm::Value *getFrame() const { return code->getArg(0); }
  llvm::Value *getFrameSlot(uint64_t offset);
  /// Points to a variable in the frame or among the kernel's arguments.
  llvm::Value *getPointer(Region region, uint64_t offset = 0);
  /// Registers the instruction as a site, and returns its number.
  llvm::Value *addSite(Site::Kind kind, Space space = {}, unsigned size = 0);

  llvm::BasicBlock *addBlock();
  llvm::BasicBlock *getLabel(llvm::StringRef name);
  /// Falls through to `block`, unless the current one has ended.
  void continueIn(llvm::BasicBlock *block);
  /// Returns to the scheduler, and starts at `resumption` when next called.
  void suspend(llvm::BasicBlock *resumption);
  void callFunction(llvm::Function *callee, bool suspends);

  Translator &translator;
  const Function &function;
  const Statement *statement = nullptr;
  /// The types that the opcode names, and the last of them.
  llvm::SmallVector<DataType, 2> types;
  DataType type = kU32;

private:
  template <typename T>
  llvm::Type *getHostType() {
    if constexpr (std::is_void_v<T>)
      return getVoidTy();
    else if constexpr (std::is_pointer_v<T>)
      return getPtrTy();
    else
      return llvm::Type::getScalarTy<T>(getContext());
  }
  llvm::Value *callAddress(uintptr_t address, llvm::Type *result,
                           llvm::ArrayRef<llvm::Type *> parameters,
                           llvm::ArrayRef<llvm::Value *> values);

  void emitInstruction();
  void emitPrologue(llvm::BasicBlock *start);
  llvm::Value *readBits(const Operand &operand, DataType dataType);
  llvm::Value *readRegister(const Variable &variable);
  llvm::Value *readSpecialRegister(llvm::StringRef name);

  llvm::Function *code;
  llvm::SmallVector<llvm::StringRef, 4> modifiers;
  llvm::StringMap<llvm::BasicBlock *> labels;
  /// What the current block has already loaded or stored.
  llvm::DenseMap<const Variable *, llvm::Value *> registerValues;
  /// The frame holds an index into these, at `resumptionOffset`.
  std::vector<llvm::BasicBlock *> resumptions;
  uint64_t resumptionOffset;
};

} // namespace fakegpu::ptx

#endif // FAKE_GPU_PTX_EMITTER_H
