//===- Emitter.cpp - The operands and control flow of a function ----------===//

#include "ptx/Emitter.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/Module.h"

#include <bit>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

Emitter::Emitter(Translator &translator, const ptx::Function &function)
    : IRBuilder(translator.target.getContext()), translator(translator),
      function(function),
      code(llvm::Function::Create(
          FunctionType::get(getInt32Ty(), {getPtrTy(), getPtrTy()}, false),
          GlobalValue::InternalLinkage, function.name, translator.target)),
      resumptionOffset(translator.allocate(Region::Frame, 4, 4)) {
  code->setDoesNotThrow();
}

Translator::Translated Emitter::emitFunction() {
  BasicBlock *prologue = addBlock(), *start = addBlock();
  for (const Statement &current : function.body)
    if (!current.label.empty())
      labels[current.label] = addBlock();
  SetInsertPoint(start);
  for (const Statement &current : function.body) {
    statement = &current;
    if (current.label.empty())
      emitInstruction();
    else
      continueIn(labels[current.label]);
  }
  if (!GetInsertBlock()->getTerminator())
    CreateRet(getInt32(0));
  SetInsertPoint(prologue);
  emitPrologue(start);
  return {code, !resumptions.empty()};
}

void Emitter::emitPrologue(BasicBlock *start) {
  if (resumptions.empty()) {
    CreateBr(start);
    return;
  }
  // A poisoned frame matches no case, and so starts at the top.
  Value *slot = getFrameSlot(resumptionOffset);
  Value *index = CreateLoad(getInt32Ty(), slot);
  CreateStore(getInt32(~0u), slot);
  SwitchInst *choice = CreateSwitch(index, start);
  for (auto [number, block] : enumerate(resumptions))
    choice->addCase(getInt32(number), block);
}

void Emitter::emitInstruction() {
  auto [mnemonic, suffixes] = statement->opcode.split('.');
  modifiers.clear();
  types.clear();
  suffixes.split(modifiers, '.', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  erase_if(modifiers, [&](StringRef modifier) {
    std::optional<DataType> named = parseType(modifier);
    if (named)
      types.push_back(*named);
    return named.has_value();
  });
  type = types.empty() ? kU32 : types.back();
  Handler handler = findHandler(mnemonic, type.isFloat());
  if (!handler)
    return fail("unknown instruction");

  if (GetInsertBlock()->getTerminator())
    continueIn(addBlock());
  BasicBlock *skip = nullptr;
  if (statement->guard) {
    BasicBlock *guarded = addBlock();
    CreateCondBr(read(*statement->guard, kPredicate), guarded,
                 skip = addBlock());
    continueIn(guarded);
  }
  handler(*this);
  if (skip)
    continueIn(skip);
  if (!modifiers.empty())
    fail("unknown modifier '." + modifiers.front() + "'");
}

void Emitter::fail(const Twine &message) {
  translator.fail("line " + Twine(statement->line) + ": '" + statement->opcode +
                  "': " + message);
}

//===----------------------------------------------------------------------===//
// Modifiers and operands
//===----------------------------------------------------------------------===//

bool Emitter::take(StringRef modifier) {
  auto *found = find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

StringRef Emitter::takeOneOf(ArrayRef<StringRef> choices) {
  for (StringRef choice : choices)
    if (take(choice))
      return choice;
  return "";
}

Space Emitter::takeSpace() {
  return parseSpace(takeOneOf({"param", "local", "shared", "global", "const"}))
      .value_or(Space::Generic);
}

const Operand &Emitter::getOperand(unsigned index) {
  if (index < statement->operands.size())
    return statement->operands[index];
  fail("too few operands");
  static const Operand zero;
  return zero;
}

Type *Emitter::getType(DataType dataType) {
  if (!dataType.isFloat() || dataType.isNarrowFloat())
    return getIntNTy(dataType.bits);
  return dataType.bits == 32 ? getFloatTy() : getDoubleTy();
}

Value *Emitter::getFrameSlot(uint64_t offset) {
  return CreatePtrAdd(getFrame(), getInt64(offset));
}

Value *Emitter::getPointer(Region region, uint64_t offset) {
  return CreatePtrAdd(code->getArg(region.storage == Region::Arguments),
                      getInt64(region.offset + offset));
}

Value *Emitter::readRegister(const Variable &variable) {
  Value *&value = registerValues[&variable];
  if (!value)
    value = CreateLoad(getIntNTy(variable.type.bits),
                       getFrameSlot(translator.getRegisterOffset(variable)));
  return value;
}

Value *Emitter::readSpecialRegister(StringRef name) {
  auto [base, axis] = name.split('.');
  size_t offset = StringSwitch<size_t>(base)
                      .Case("%tid", offsetof(Thread, index))
                      .Case("%ntid", offsetof(Thread, blockShape))
                      .Case("%ctaid", offsetof(Thread, blockIndex))
                      .Case("%nctaid", offsetof(Thread, gridShape))
                      .Case("%laneid", offsetof(Thread, lane))
                      .Default(0);
  size_t component = StringRef("xyz").find(axis);
  if (offset && component != StringRef::npos)
    return CreateLoad(getInt32Ty(), getFrameSlot(offset + 4 * component));
  if (name != "WARP_SZ")
    fail("unknown name '" + name + "'");
  return getInt32(kWarpSize);
}

Value *Emitter::readBits(const Operand &operand, DataType dataType) {
  switch (operand.kind) {
  case Operand::Float64:
    if (dataType.bits == 32)
      return getInt32(
          std::bit_cast<uint32_t>(float(std::bit_cast<double>(operand.value))));
    [[fallthrough]];
  case Operand::Integer:
  case Operand::Float32:
    return getInt64(operand.value);
  case Operand::Name:
    return readSpecialRegister(operand.name);
  case Operand::Symbol: {
    const Variable &variable = *operand.variable;
    Value *base = variable.space == Space::Register
                      ? readRegister(variable)
                      : getInt64(translator.getAddress(variable));
    if (operand.value == 0)
      return base;
    return CreateAdd(CreateZExt(base, getInt64Ty()), getInt64(operand.value));
  }
  case Operand::Address:
  case Operand::List:
    break;
  }
  // The first element is the least significant.
  Value *packed = nullptr;
  for (auto [index, element] : enumerate(operand.elements)) {
    unsigned bits = dataType.bits / operand.elements.size();
    Value *part = CreateZExt(read(element, {DataType::Unsigned, bits}),
                             getIntNTy(dataType.bits));
    packed = packed ? CreateOr(packed, CreateShl(part, index * bits)) : part;
  }
  if (!packed)
    fail("empty operand");
  return packed ? packed : getInt64(0);
}

Value *Emitter::read(const Operand &operand, DataType dataType) {
  Value *bits =
      CreateZExtOrTrunc(readBits(operand, dataType), getIntNTy(dataType.bits));
  return CreateBitCast(operand.isNegated ? CreateNot(bits) : bits,
                       getType(dataType));
}

void Emitter::write(const Operand &operand, Value *value, bool isSigned) {
  unsigned width = value->getType()->getPrimitiveSizeInBits();
  value = CreateBitCast(value, getIntNTy(width));
  if (operand.kind == Operand::List) {
    for (auto [index, element] : enumerate(operand.elements)) {
      unsigned bits = width / operand.elements.size();
      write(element,
            CreateTrunc(CreateLShr(value, index * bits), getIntNTy(bits)),
            isSigned);
    }
  } else if (const Variable *variable = operand.variable;
             variable && variable->space == Space::Register) {
    value = CreateIntCast(value, getIntNTy(variable->type.bits), isSigned);
    CreateStore(value, getFrameSlot(translator.getRegisterOffset(*variable)));
    registerValues[variable] = value;
  } else if (operand.name != "_") {
    fail("the destination is not a register");
  }
}

//===----------------------------------------------------------------------===//
// Calls and branches
//===----------------------------------------------------------------------===//

Value *Emitter::callAddress(uintptr_t address, Type *result,
                            ArrayRef<Type *> parameters,
                            ArrayRef<Value *> values) {
  SmallVector<Value *> arguments;
  for (auto [parameter, value] : zip_equal(parameters, values))
    arguments.push_back(parameter->isIntegerTy()
                            ? CreateIntCast(value, parameter, type.isSigned())
                            : value);
  return CreateCall(FunctionType::get(result, parameters, false),
                    CreateIntToPtr(getInt64(address), getPtrTy()), arguments);
}

Value *Emitter::addSite(Site::Kind kind, Space space, unsigned size) {
  translator.kernel.sites.push_back({kind, statement, space, size});
  return getInt32(translator.kernel.sites.size() - 1);
}

BasicBlock *Emitter::addBlock() {
  return BasicBlock::Create(getContext(), "", code);
}

BasicBlock *Emitter::getLabel(StringRef name) {
  if (BasicBlock *block = labels.lookup(name))
    return block;
  fail("unknown label '" + name + "'");
  return GetInsertBlock();
}

void Emitter::continueIn(BasicBlock *block) {
  if (!GetInsertBlock()->getTerminator())
    CreateBr(block);
  block->moveAfter(GetInsertBlock());
  SetInsertPoint(block);
  registerValues.clear();
}

void Emitter::suspend(BasicBlock *resumption) {
  CreateStore(getInt32(resumptions.size()), getFrameSlot(resumptionOffset));
  resumptions.push_back(resumption);
  CreateRet(getInt32(1));
}

void Emitter::callFunction(llvm::Function *callee, bool suspends) {
  if (!suspends) {
    CreateCall(callee, {code->getArg(0), code->getArg(1)});
    return;
  }
  // Calling it again resumes it.
  BasicBlock *call = addBlock(), *suspended = addBlock(), *ended = addBlock();
  continueIn(call);
  Value *status = CreateCall(callee, {code->getArg(0), code->getArg(1)});
  CreateCondBr(CreateIsNotNull(status), suspended, ended);
  continueIn(suspended);
  suspend(call);
  continueIn(ended);
}
