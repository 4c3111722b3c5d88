//===- Build.cpp - Build the ops for a match of attention -----------------===//

#include "Match.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;
using enum Attention::Role;
using At = ImplicitLocOpBuilder;

namespace {
struct AttentionBuilder {
  /// The map from the op's loops to those of a tensor in `role`.
  AffineMap getMap(unsigned role, ArrayRef<int> loops) const;
  void set(unsigned role, const Element &tensor) {
    attention.tensors[role] = {tensor.value, getMap(role, tensor.loops)};
  }
  /// Converts it to the op's type.
  void setOperand(At &b, unsigned role);
  /// A result with `loops`, in the order that the operand `like` has them in.
  /// The transposes that follow a product then cancel.
  void setLayout(unsigned role, ArrayRef<int> loops, unsigned like);
  /// A tensor of `type` over all the loops of `inputs`, or else over `loops`.
  Element compute(At &b, Type type, ArrayRef<Element> inputs, ElementFn element,
                  std::optional<Loops> loops = {},
                  ArrayRef<int64_t> shape = {}) const;
  void setBias(At &b);
  void setConditions(At &b);
  AttentionOp finish(At &b);

  const Dataflow &dataflow;
  const Match &match;
  SmallVectorImpl<std::pair<Value, Value>> &replacements;
  Attention attention = match.options;
  std::map<unsigned, Loops> layouts = {};
};
} // namespace

static Value buildScaled(At &b, Value scalar, Type type, double factor) {
  scalar = convertScalarToDtype(b, b.getLoc(), scalar, type,
                                /*isUnsignedCast=*/false);
  if (factor == 1)
    return scalar;
  return arith::MulFOp::create(
      b, scalar, arith::ConstantOp::create(b, b.getFloatAttr(type, factor)));
}

AffineMap AttentionBuilder::getMap(unsigned role, ArrayRef<int> loops) const {
  Builder b(match.type.getContext());
  int batchRank = match.sizes.size() - 2;
  bool hasKeyDepth =
      llvm::is_contained({Query, Key, QueryGradient, KeyGradient}, role);
  auto getIndex = [&](int loop) {
    if (loop == kUnit)
      return b.getAffineConstantExpr(0);
    return b.getAffineDimExpr(
        loop == kExtra ? batchRank + (hasKeyDepth ? Attention::Depth
                                                  : Attention::ValueDepth)
        : loop == match.queries ? batchRank + Attention::Queries
        : loop == match.keys
            ? batchRank + Attention::Keys
            : loop - (loop > match.queries) - (loop > match.keys));
  };
  return AffineMap::get(batchRank + Attention::NumInnerLoops, 0,
                        llvm::map_to_vector(loops, getIndex), b.getContext());
}

Element AttentionBuilder::compute(At &b, Type type, ArrayRef<Element> inputs,
                                  ElementFn element, std::optional<Loops> loops,
                                  ArrayRef<int64_t> shape) const {
  Shape sizes(shape);
  if (!loops) {
    loops.emplace();
    for (int loop : llvm::seq<int>(match.sizes.size()))
      if (llvm::any_of(inputs,
                       [&](const Element &input) { return input.has(loop); })) {
        loops->push_back(loop);
        sizes.push_back(match.sizes[loop]);
      }
  }
  auto getAccess = [&](const Element &input) {
    auto indices = llvm::map_to_vector(input.loops, [&](int loop) {
      return loop == kUnit ? b.getAffineConstantExpr(0)
                           : b.getAffineDimExpr(llvm::find(*loops, loop) -
                                                loops->begin());
    });
    return Access(input.value,
                  AffineMap::get(loops->size(), 0, indices, b.getContext()));
  };
  return {buildElementwise(b, sizes, type,
                           llvm::map_to_vector(inputs, getAccess), element),
          *loops};
}

void AttentionBuilder::setOperand(At &b, unsigned role) {
  Element tensor = dataflow.strip(match.operands.at(role), Dataflow::Layouts);
  if (getElementTypeOrSelf(tensor.value) != match.type)
    tensor.value = buildFloatCast(b, tensor.value, match.type);
  layouts[role] = tensor.loops;
  set(role, tensor);
}

void AttentionBuilder::setLayout(unsigned role, ArrayRef<int> loops,
                                 unsigned like) {
  const Loops &model = layouts.at(like);
  Loops own;
  for (int loop : loops)
    if (loop != kUnit && !llvm::is_contained(model, loop))
      own.push_back(loop);
  for (int loop : model)
    if (loop == kUnit || llvm::is_contained(loops, loop))
      own.push_back(loop);
  set(role, {nullptr, layouts[role] = own});
}

void AttentionBuilder::setBias(At &b) {
  if (match.biases.size() == 1 && match.biases.front().factor == 1)
    return set(Bias, match.biases.front().tensor);
  Type type = attention.getAccumulatorType();
  auto terms = llvm::map_to_vector(
      match.biases, [](const Match::Result &bias) { return bias.tensor; });
  set(Bias, compute(b, type, terms, [&](At &at, ValueRange x) {
        Value sum;
        for (auto [scalar, bias] : llvm::zip(x, match.biases)) {
          Value term = buildScaled(at, scalar, type, bias.factor);
          sum = sum ? arith::AddFOp::create(at, sum, term) : term;
        }
        return sum;
      }));
}

void AttentionBuilder::setConditions(At &b) {
  for (const Condition &condition : match.conditions) {
    Element mask =
        dataflow.strip(condition.tensors.front(), Dataflow::Broadcasts);
    if (condition.kind == Condition::Segments &&
        !attention.has(QuerySegments)) {
      set(QuerySegments, condition.tensors[0]);
      set(KeySegments, condition.tensors[1]);
      continue;
    }
    if (condition.kind == Condition::Segments || condition.isNegated)
      mask = compute(b, b.getI1Type(), condition.tensors,
                     [](At &at, ValueRange x) -> Value {
                       Value other = x.size() == 2
                                         ? x[1]
                                         : buildNumber(at, at.getI1Type(), 0);
                       return arith::CmpIOp::create(
                           at, arith::CmpIPredicate::eq, x[0], other);
                     });
    attention.tensors.push_back({mask.value, getMap(FirstMask, mask.loops)});
  }
}

AttentionOp AttentionBuilder::finish(At &b) {
  AttentionOp op = attention.build(b);
  for (unsigned role : attention.getResultRoles()) {
    auto found = match.results.find(role);
    if (found == match.results.end())
      continue;
    const Match::Result &old = found->second;
    Type type = getElementTypeOrSelf(old.tensor.value);
    Element same = compute(
        b, type, Element{attention.tensors[role].value, layouts.at(role)},
        [&](At &at, ValueRange x) {
          return buildScaled(at, x[0], type, old.factor);
        },
        old.tensor.loops, getShape(old.tensor.value));
    replacements.push_back({old.tensor.value, same.value});
  }
  return op;
}

/// At the line of `softmax` and under its name, in the phase of `place`.
static Location locate(Operation *softmax, Operation *place, StringRef action) {
  OriginAttr own = getOrigin(softmax->getLoc()),
             there = getOrigin(place->getLoc());
  if (!own || !there)
    return softmax->getLoc();
  return withOrigin(softmax->getLoc(),
                    OriginAttr::get(own.getContext(), there.getPhase(), action,
                                    own.getName(), own.getSource()));
}

/// The first of the ops that make the results of the gradient.
static Operation *findFirstGradient(const Match &match) {
  Operation *first = nullptr;
  for (const auto &[role, result] : match.results)
    if (Operation *op = result.tensor.value.getDefiningOp();
        role != Output && (!first || op->isBeforeInBlock(first)))
      first = op;
  return first;
}

SmallVector<AttentionOp, 2> attention::buildAttention(
    const Dataflow &dataflow, const Match &match,
    SmallVectorImpl<std::pair<Value, Value>> &replacements) {
  AttentionBuilder builder{dataflow, match, replacements};
  Operation *gradient = findFirstGradient(match);
  // A checkpoint computes the weights again, but may not need the output.
  auto output = match.results.find(Output);
  Operation *place = output != match.results.end()
                         ? output->second.tensor.value.getDefiningOp()
                         : gradient;
  At b(locate(match.softmax, place, "attention"), place);
  for (unsigned role : {Query, Key, Values})
    builder.setOperand(b, role);
  if (!match.biases.empty())
    builder.setBias(b);
  builder.setConditions(b);

  Loops rows;
  for (int loop : llvm::seq<int>(match.sizes.size()))
    if (loop != match.keys && loop != match.queries)
      rows.push_back(loop);
  rows.push_back(match.queries);
  for (unsigned role : {Maximum, Sum})
    builder.set(role, {nullptr, rows});
  rows.push_back(kExtra);
  builder.setLayout(Output, rows, Query);
  SmallVector<AttentionOp, 2> ops{builder.finish(b)};
  if (!gradient)
    return ops;

  At backward(locate(match.softmax, gradient, "gradient of attention"),
              gradient);
  builder.setOperand(backward, OutputGradient);
  for (auto [role, like] : {std::pair(QueryGradient, Query),
                            {KeyGradient, Key},
                            {ValueGradient, Values}}) {
    auto found = match.results.find(role);
    builder.setLayout(role,
                      found != match.results.end() ? found->second.tensor.loops
                                                   : builder.layouts.at(like),
                      like);
  }
  if (auto found = match.results.find(BiasGradient);
      found != match.results.end())
    builder.set(BiasGradient, {nullptr, builder.layouts[BiasGradient] =
                                            found->second.tensor.loops});
  ops.push_back(builder.finish(backward));
  return ops;
}
