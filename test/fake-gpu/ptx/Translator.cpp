//===- Translator.cpp - The functions and variables of a kernel -----------===//

#include "ptx/Emitter.h"

#include "llvm/IR/Module.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;

Handler ptx::findHandler(StringRef mnemonic, bool isFloat) {
  auto index = [](Handlers arithmetic) {
    auto *map = new StringMap<Handler>;
    for (Handlers table : {getControlHandlers(), getDataHandlers(), arithmetic})
      map->insert(table.begin(), table.end());
    return map;
  };
  static const auto *forFloats = index(getFloatHandlers());
  static const auto *forIntegers = index(getIntegerHandlers());
  return (isFloat ? forFloats : forIntegers)->lookup(mnemonic);
}

Expected<llvm::Function *> Translator::run(const ptx::Function &function) {
  entry = &function;
  for (const Variable *parameter : function.parameters)
    place(*parameter);
  Translated translated = translate(function);
  if (kernel.sizes[Region::Shared] > kMaxStaticSharedBytes)
    fail("static shared memory exceeds 48 KiB");
  if (!error.empty())
    return createStringError(kernel.name + ": " + error);
  kernel.suspends = translated.suspends;
  translated.code->setLinkage(GlobalValue::ExternalLinkage);
  return translated.code;
}

Translator::Translated Translator::translate(const ptx::Function &function) {
  if (functions.try_emplace(&function).second) {
    Translated translated = Emitter(*this, function).emitFunction();
    functions[&function] = translated;
  }
  return functions[&function];
}

void Translator::fail(const Twine &message) {
  if (error.empty())
    error = message.str();
}

uint64_t Translator::allocate(Region::Storage storage, uint64_t size,
                              uint64_t alignment) {
  uint64_t offset = alignTo(kernel.sizes[storage], alignment);
  kernel.sizes[storage] = offset + size;
  return offset;
}

uint64_t Translator::getRegisterOffset(const Variable &variable) {
  auto [found, isNew] = registerOffsets.try_emplace(&variable);
  if (isNew)
    found->second = allocate(Region::Frame, variable.size, variable.alignment);
  return found->second;
}

Region Translator::getRegion(const Variable &variable) {
  unsigned number = place(variable);
  return kernel.regions[number];
}

uint64_t Translator::getAddress(const Variable &variable) {
  // Adding one leaves the null address to no variable.
  return uint64_t(place(variable) + 1) << kRegionShift;
}

unsigned Translator::place(const Variable &variable) {
  unsigned number = kernel.regions.size();
  if (auto [found, isNew] = regionNumbers.try_emplace(&variable, number);
      !isNew)
    return found->second;
  if (variable.size >> kRegionShift)
    fail(variable.name + " is too large for the stand-in");

  Region::Storage storage = Region::Frame;
  if (variable.space == Space::Shared)
    storage = Region::Shared;
  else if (variable.space == Space::Global || variable.space == Space::Const)
    storage = Region::Constants;
  else if (is_contained(entry->parameters, &variable))
    storage = Region::Arguments;
  kernel.regions.push_back(
      {&variable, storage,
       allocate(storage, variable.size, variable.alignment)});
  if (storage == Region::Constants)
    initialize(kernel.regions.back());
  return number;
}

void Translator::initialize(Region region) {
  kernel.constants.resize(kernel.sizes[Region::Constants]);
  unsigned size = region.variable->type.bits / 8;
  for (auto [index, operand] : enumerate(region.variable->initializer)) {
    uint64_t bits = operand.value;
    if (operand.kind == Operand::Symbol)
      bits += getAddress(*operand.variable);
    else if (operand.kind > Operand::Symbol)
      fail("unsupported initial value of " + region.variable->name);
    std::memcpy(&kernel.constants[region.offset + index * size], &bits, size);
  }
}
