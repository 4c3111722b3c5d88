//===- ControlInstructions.cpp - Branches, calls and barriers -------------===//

#include "ptx/Emitter.h"

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

static void emitBranch(Emitter &e) {
  e.take("uni");
  e.CreateBr(e.getLabel(e.getOperand(0).name));
}

static void emitTrap(Emitter &e) {
  e.callHost(ptx::trap, {e.getFrame(), e.addSite(Site::Trap)});
  e.CreateUnreachable();
}

static void emitIndexedBranch(Emitter &e) {
  e.take("idx");
  e.take("uni");
  BasicBlock *outOfRange = e.addBlock();
  SwitchInst *choice = e.CreateSwitch(e.in(0), outOfRange);
  std::vector<Operand> targets =
      e.function.branchTargets.lookup(e.getOperand(1).name);
  for (auto [index, target] : enumerate(targets))
    choice->addCase(e.getInt32(index), e.getLabel(target.name));
  e.continueIn(outOfRange);
  emitTrap(e);
}

static void emitReturn(Emitter &e) {
  e.take("uni");
  e.CreateRet(e.getInt32(0));
}

/// LLVM puts `exit` only where control cannot reach, or at a kernel's end.
static void emitExit(Emitter &e) {
  return e.function.isEntry ? emitReturn(e) : emitTrap(e);
}

/// Copies between the caller's `.param` variables and the callee's.
static void passValues(Emitter &e, ArrayRef<Operand> actuals,
                       ArrayRef<const Variable *> formals, bool isReturn) {
  if (actuals.size() != formals.size())
    return e.fail("the call does not match the function");
  for (auto [actual, formal] : zip_equal(actuals, formals)) {
    if (!actual.variable || actual.variable->space != Space::Param ||
        actual.variable->size != formal->size)
      return e.fail("expected a .param variable that matches " + formal->name);
    Value *from = e.getPointer(e.translator.getRegion(*actual.variable));
    Value *to = e.getPointer(e.translator.getRegion(*formal));
    if (isReturn)
      std::swap(from, to);
    e.CreateMemCpyInline(to, Align(), from, Align(), e.getInt64(formal->size));
  }
}

/// `call (results), name, (arguments)`, where either list may be missing.
static void emitCall(Emitter &e) {
  e.take("uni");
  unsigned position = e.getOperand(0).kind == Operand::List;
  const ptx::Function *callee =
      e.translator.source.find(e.getOperand(position).name);
  if (!callee)
    return e.fail("indirect calls are not supported");
  auto [code, suspends] = e.translator.translate(*callee);
  if (!code)
    return e.fail("recursion is not supported");
  passValues(e, e.statement->operands.back().elements, callee->parameters,
             /*isReturn=*/false);
  e.callFunction(code, suspends);
  passValues(e, e.getOperand(0).elements, callee->results, /*isReturn=*/true);
}

static void arrive(Thread *thread, uint32_t site, uint32_t mask, uint32_t value,
                   uint32_t sourceLane) {
  thread->site = site;
  thread->mask = mask;
  thread->value = value;
  thread->sourceLane = sourceLane;
}

/// Waits for the other threads, and returns the outcome.
static Value *meet(Emitter &e, Site::Kind kind, Value *mask, Value *value,
                   Value *sourceLane) {
  e.callHost(arrive, {e.getFrame(), e.addSite(kind), mask, value, sourceLane});
  BasicBlock *resumption = e.addBlock();
  e.suspend(resumption);
  e.continueIn(resumption);
  return e.CreateLoad(e.getInt32Ty(), e.getFrameSlot(offsetof(Thread, result)));
}

static void emitBarrier(Emitter &e) {
  e.take("cta");
  e.take("aligned");
  if (!e.take("sync") || e.statement->operands.size() != 1)
    return e.fail("only a barrier for the whole block is supported");
  Value *unused = e.getInt32(0);
  meet(e, Site::Barrier, unused, unused, unused);
}

static void emitVote(Emitter &e) {
  StringRef mode = e.takeOneOf({"ballot", "any", "all"});
  e.take("sync");
  Value *vote = e.in(1, kPredicate);
  Value *ballot = meet(e, Site::Ballot, e.in(2, kU32),
                       mode == "all" ? e.CreateNot(vote) : vote, e.getInt32(0));
  e.out(mode == "all"   ? e.CreateIsNull(ballot)
        : mode == "any" ? e.CreateIsNotNull(ballot)
                        : ballot);
}

/// Returns the lane to read, or -1 if it is out of range. `mode` is the first
/// letter of up, down, bfly or idx.
static int32_t findSourceLane(Thread *thread, int32_t mode, int32_t operand,
                              int32_t control) {
  int32_t lane = thread->lane, step = operand & 31;
  int32_t segment = control >> 8 & 31;
  int32_t bound = (lane & segment) | (control & 31 & ~segment);
  if (mode == 'u')
    return lane - step >= bound ? lane - step : -1;
  int32_t source = mode == 'd'   ? lane + step
                   : mode == 'b' ? lane ^ step
                                 : (lane & segment) | (step & ~segment);
  return source <= bound ? source : -1;
}

static void emitShuffle(Emitter &e) {
  StringRef mode = e.takeOneOf({"up", "down", "bfly", "idx"});
  if (mode.empty() || !e.take("sync"))
    return e.fail("expected .sync and a mode");
  Value *source = e.callHost(
      findSourceLane, {e.getFrame(), e.getInt32(mode[0]), e.in(2), e.in(3)});
  Value *value = meet(e, Site::Shuffle, e.in(4), e.in(1), source);
  ArrayRef<Operand> results = e.getOperand(0).elements;
  if (results.size() != 2)
    return e.out(value);
  e.write(results[0], value);
  source = e.CreateLoad(e.getInt32Ty(),
                        e.getFrameSlot(offsetof(Thread, sourceLane)));
  e.write(results[1], e.CreateIsNotNeg(source));
}

/// Threads take turns, so memory is always in order.
static void emitFence(Emitter &e) {
  e.takeOneOf({"sc", "acq_rel"});
  e.takeOneOf({"cta", "gl", "gpu", "sys"});
}

Handlers ptx::getControlHandlers() {
  static constexpr Handlers::value_type handlers[] = {
      {"bar", emitBarrier},       {"barrier", emitBarrier}, {"bra", emitBranch},
      {"brx", emitIndexedBranch}, {"call", emitCall},       {"exit", emitExit},
      {"fence", emitFence},       {"membar", emitFence},    {"ret", emitReturn},
      {"shfl", emitShuffle},      {"trap", emitTrap},       {"vote", emitVote},
  };
  return handlers;
}
