//===- Linearity.cpp - Where a scalar body is linear ----------------------===//

#include "Models.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// What is known of one scalar. Sets of arguments are bit masks.
struct Form {
  uint64_t reads = 0;
  /// The sets in which it is linear. Zero is linear in the empty set.
  SmallVector<uint64_t, 2> linearIn;
};
} // namespace

/// Sums are rarely linear in many ways, and this keeps the work bounded.
static constexpr size_t kMaxSets = 8;

/// Adds the sets for a product in which `linear` is scaled by `other`.
static void addScaled(Form &form, const Form &linear, const Form &other) {
  for (uint64_t set : linear.linearIn)
    if (!(set & other.reads) && form.linearIn.size() < kMaxSets)
      form.linearIn.push_back(set);
}

/// Adds the sets for a sum of `a` and `b`, or a choice that reads `chooser`.
static void addSummed(Form &form, const Form &a, const Form &b,
                      uint64_t chooser = 0) {
  for (uint64_t left : a.linearIn)
    for (uint64_t right : b.linearIn) {
      uint64_t set = left | right;
      if (!(set & ~left & a.reads) && !(set & ~right & b.reads) &&
          !(set & chooser) && form.linearIn.size() < kMaxSets)
        form.linearIn.push_back(set);
    }
}

SmallVector<SmallVector<unsigned, 2>, 2> spmd::getLinearSets(Block &body) {
  if (body.getNumArguments() > 64 || body.back().getNumOperands() != 1)
    return {};
  DenseMap<Value, Form> forms;
  for (auto [i, argument] : llvm::enumerate(body.getArguments()))
    forms[argument] = {uint64_t(1) << i, {uint64_t(1) << i}};
  // Like zero, NaN is the sum of any number of its copies. JAX fills with it.
  mlir::detail::constant_float_predicate_matcher isZeroOrNaN{
      [](const APFloat &value) { return value.isZero() || value.isNaN(); }};
  auto getForm = [&](Value value) {
    if (matchPattern(value, isZeroOrNaN) || matchPattern(value, m_Zero()))
      return Form{0, {0}};
    return forms.lookup(value);
  };

  // Terms of both signs that are multiplied by infinity, or divided by zero,
  // add up to NaN. Data is often zero, so a divisor has to be shown not to be.
  mlir::detail::constant_float_predicate_matcher isInfinite{
      [](const APFloat &value) { return value.isInfinity(); }};
  using namespace arith;
  for (Operation &op : body.without_terminator()) {
    auto x = llvm::map_to_vector<3>(op.getOperands(), getForm);
    Form form;
    for (const Form &operand : x)
      form.reads |= operand.reads;
    if (op.getNumRegions() != 0)
      return {};
    if (isa<AddFOp, SubFOp, AddIOp, SubIOp>(op)) {
      // In f16, some of the terms may add up to more than all of them do.
      if (!op.getResult(0).getType().isF16())
        addSummed(form, x[0], x[1]);
    } else if (isOptionalRounding(&op) && op.hasOneUse() &&
               isa<ExtFOp>(*op.user_begin())) {
      form.linearIn = x[0].linearIn;
    } else if (isa<MulFOp, MulIOp>(op)) {
      if (!matchPattern(op.getOperand(1), isInfinite))
        addScaled(form, x[0], x[1]);
      if (!matchPattern(op.getOperand(0), isInfinite))
        addScaled(form, x[1], x[0]);
    } else if (isa<DivFOp>(op)) {
      if (isNonZero(op.getOperand(1)))
        addScaled(form, x[0], x[1]);
    } else if (isa<NegFOp, ExtFOp>(op)) {
      // Other casts would round or wrap each term instead of the sum.
      form.linearIn = x[0].linearIn;
    } else if (isa<SelectOp>(op)) {
      addSummed(form, x[1], x[2], x[0].reads);
    }
    for (Value result : op.getResults())
      forms[result] = form;
  }

  Value yielded = body.back().getOperand(0);
  SmallVector<SmallVector<unsigned, 2>, 2> sets;
  for (uint64_t mask : getForm(yielded).linearIn) {
    auto set =
        llvm::filter_to_vector<2>(llvm::seq(body.getNumArguments()),
                                  [&](unsigned i) { return mask >> i & 1; });
    if (!set.empty() && !llvm::is_contained(sets, set) &&
        !yielded.getType().isInteger(1))
      sets.push_back(set);
  }
  return sets;
}
