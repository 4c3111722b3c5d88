//===- DataInstructions.cpp - Moves, loads, stores and atomics ------------===//

#include "ptx/Emitter.h"

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

/// Takes the modifiers of an access, and returns a pointer to its bytes.
static Value *emitAccess(Emitter &e, Site::Kind kind, const Operand &address,
                         unsigned size) {
  // Threads take turns and there are no caches, so these change nothing.
  e.takeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  e.takeOneOf({"cta", "gpu", "sys"});
  e.takeOneOf({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  Space space = e.takeSpace();
  if (address.kind != Operand::Address || address.elements.size() != 1) {
    e.fail("expected an address");
    return e.getFrame();
  }

  // Every thread reads the parameters, so check those now rather than then.
  const Operand &base = address.elements.front();
  if (const Variable *variable = base.variable;
      variable && variable->space == Space::Param && space == Space::Param &&
      Range{0, variable->size}.contains({base.value, base.value + size}))
    return e.getPointer(e.translator.getRegion(*variable), base.value);
  return e.callHost(ptx::access, {e.getFrame(), e.addSite(kind, space, size),
                                  e.read(base, kU64)});
}

/// Returns the parts of an operand that `.v2` or `.v4` may make a vector.
static ArrayRef<Operand> takeVector(Emitter &e, const Operand &operand) {
  size_t length = e.take("v4") ? 4 : e.take("v2") ? 2 : 1;
  ArrayRef<Operand> parts = operand;
  if (operand.kind == Operand::List)
    parts = operand.elements;
  if (parts.size() != length)
    e.fail("expected " + Twine(length) + " elements");
  return parts;
}

static void emitLoad(Emitter &e) {
  ArrayRef<Operand> parts = takeVector(e, e.getOperand(0));
  unsigned size = e.type.bits / 8;
  Value *bytes =
      emitAccess(e, Site::Load, e.getOperand(1), size * parts.size());
  for (auto [index, part] : enumerate(parts))
    e.write(part,
            e.CreateLoad(e.getType(e.type),
                         e.CreatePtrAdd(bytes, e.getInt64(index * size))),
            e.type.isSigned());
}

static void emitStore(Emitter &e) {
  ArrayRef<Operand> parts = takeVector(e, e.getOperand(1));
  unsigned size = e.type.bits / 8;
  Value *bytes =
      emitAccess(e, Site::Store, e.getOperand(0), size * parts.size());
  for (auto [index, part] : enumerate(parts))
    e.CreateStore(e.read(part, e.type),
                  e.CreatePtrAdd(bytes, e.getInt64(index * size)));
}

/// Updates the memory at operand `position`, and returns what it held.
static Value *emitAtomic(Emitter &e, unsigned position) {
  Value *bytes =
      emitAccess(e, Site::Atomic, e.getOperand(position), e.type.bits / 8);
  Value *old = e.CreateLoad(e.getType(e.type), bytes);
  Value *value = e.in(position + 1);
  bool isSigned = e.type.isSigned();
  if (e.type.isFloat()) {
    if (e.type.isNarrowFloat() || !e.take("add"))
      e.fail("only f32 and f64 can be added atomically");
    else
      value = e.CreateFAdd(old, value);
  } else if (e.take("add")) {
    value = e.CreateAdd(old, value);
  } else if (e.take("and")) {
    value = e.CreateAnd(old, value);
  } else if (e.take("or")) {
    value = e.CreateOr(old, value);
  } else if (e.take("xor")) {
    value = e.CreateXor(old, value);
  } else if (e.take("min")) {
    value = e.CreateBinaryIntrinsic(
        isSigned ? Intrinsic::smin : Intrinsic::umin, old, value);
  } else if (e.take("max")) {
    value = e.CreateBinaryIntrinsic(
        isSigned ? Intrinsic::smax : Intrinsic::umax, old, value);
  } else if (e.take("cas")) {
    value = e.CreateSelect(e.CreateICmpEQ(old, value), e.in(position + 2), old);
  } else {
    e.take("exch");
  }
  e.CreateStore(value, bytes);
  return old;
}

/// An address means the same in every space.
static void emitConvertAddress(Emitter &e) {
  e.take("to");
  e.takeSpace();
  e.out(e.in(1));
}

static void emitSelect(Emitter &e) {
  // Integers select without a branch, and keep the bits of a NaN.
  DataType bits{DataType::Unsigned, e.type.bits};
  e.out(e.CreateSelect(e.in(3, kPredicate), e.in(1, bits), e.in(2, bits)));
}

Handlers ptx::getDataHandlers() {
  static constexpr Handlers::value_type handlers[] = {
      {"atom", [](Emitter &e) { e.out(emitAtomic(e, 1)); }},
      {"cvta", emitConvertAddress},
      {"ld", emitLoad},
      {"mov", [](Emitter &e) { e.out(e.in(1)); }},
      {"red", [](Emitter &e) { emitAtomic(e, 0); }},
      {"selp", emitSelect},
      {"st", emitStore},
  };
  return handlers;
}
