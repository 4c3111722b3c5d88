//===- RingAttention.cpp - Pass keys and values round a ring --------------===//
//
// Where a sequence is split, attention waits for a gather of all keys and
// values. In a ring, it attends to one device's block while the next one
// arrives, and merges the partial softmaxes by their maxima and sums. In the
// backward pass, the gradient of a block travels with it, in place of a
// reduce-scatter.
//
// Where the queries are balanced for a causal mask, the keys are balanced
// alike. Every device then has the same work in every step.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"

#include "Spmd/Dialect/Attention.h"
#include "Spmd/Dialect/Exchange.h"
#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Schedule/Fusion.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;
using enum Attention::Loop;
using At = ImplicitLocOpBuilder;

/// The steps are unrolled, so this bounds the size of the program.
static constexpr int64_t kMaxRingSize = 32;

namespace {

/// Some of a device's keys, on their way round the ring.
struct KeyBlock {
  /// By role: the operands that have keys, and the gradients so far.
  std::map<unsigned, Value> tensors;
  int64_t start, stride;
};

/// The calls that one attention of the whole program became, which are two if
/// its queries are balanced.
class Ring {
public:
  Ring(ArrayRef<AttentionOp> ops, const Mesh &mesh);

  /// Whether all that has keys is gathered over the queries' axes, and its
  /// gradient scattered over them.
  bool match();
  void build();

private:
  bool splitsKeys(ArrayAttr dims, unsigned role) const;
  /// Moves the ops to the place of the last, past which their users then go.
  bool bringTogether();
  /// `value` of the next device, or with `mirrors`, of the opposite one.
  Value permute(Value value, bool mirrors = false);
  SmallVector<KeyBlock, 2> cutKeys();
  /// Adds what `block` gives to the results of `sum`.
  void attend(Attention &sum, KeyBlock &block, int64_t shift);
  void mergeOutputs(Attention &sum, const Attention &part);
  Value accumulate(Value sum, Value term);

  SmallVector<AttentionOp, 2> ops;
  const Mesh &mesh;
  Attention first;
  Axes axes;
  At b;
  /// By role, the gather of an operand or the scatter of a result.
  std::map<unsigned, Operation *> collectives;
};

} // namespace

Ring::Ring(ArrayRef<AttentionOp> ops, const Mesh &mesh)
    : ops(ops), mesh(mesh), first(ops.front()),
      axes(mesh.resolve(first.queries.getAxes())),
      b(ops.back()->getLoc(), ops.back()) {}

bool Ring::splitsKeys(ArrayAttr dims, unsigned role) const {
  SmallVector<Axes, 4> expected(dims.size());
  expected[*first.findDim(role, Keys)] = axes;
  return mesh.resolve(dims) == expected;
}

/// The value that is the sum of result `number` of each of `ops`, and their
/// only use.
static Value findSum(ArrayRef<AttentionOp> ops, unsigned number) {
  auto terms = llvm::map_to_vector(
      ops, [&](AttentionOp op) -> Value { return op->getResult(number); });
  if (!llvm::all_of(terms, [](Value term) { return term.hasOneUse(); }))
    return {};
  if (terms.size() == 1)
    return terms.front();
  auto add = dyn_cast<linalg::GenericOp>(*terms.front().user_begin());
  if (!add || !llvm::equal(add.getInputs(), terms) || !add->hasOneUse() ||
      !llvm::all_of(add.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isIdentity(); }))
    return {};
  Block &body = *add.getBody();
  auto sum = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  return sum && llvm::equal(sum->getOperands(),
                            body.getArguments().take_front(2))
             ? add->getResult(0)
             : Value();
}

bool Ring::bringTogether() {
  DenseSet<Operation *> tainted{ops.front()};
  SmallVector<Operation *> users;
  for (Operation *op = ops.front(); op != ops.back();) {
    op = op->getNextNode();
    if (llvm::any_of(getInputs(op), [&](Value input) {
          return tainted.contains(input.getDefiningOp());
        })) {
      tainted.insert(op);
      users.push_back(op);
    }
  }
  if (llvm::is_contained(users, ops.back()))
    return false;
  for (Operation *user : llvm::reverse(users))
    user->moveAfter(ops.back());
  return true;
}

bool Ring::match() {
  int64_t length = first.keys.getLength();
  if (axes.empty() || axes.getSize() > kMaxRingSize ||
      length % axes.getSize() != 0 || length == axes.getSize() ||
      first.keys != PositionsAttr::get(b.getContext(), length,
                                       mesh.getAttr(Axes()), 0, 0, 0) ||
      first.getLoopSizes()[first.getLoop(Keys)] != length ||
      first.has(BiasGradient))
    return false;
  for (unsigned role : first.getOperandRoles()) {
    if (!first.findDim(role, Keys))
      continue;
    Value tensor = first.tensors[role].value;
    auto gather = tensor.getDefiningOp<AllGatherOp>();
    if (!gather || gather->getBlock() != ops.front()->getBlock() ||
        !splitsKeys(gather.getDims(), role) ||
        Attention(ops.back()).tensors[role].value != tensor)
      return false;
    collectives[role] = gather;
  }
  for (auto [number, role] : llvm::enumerate(first.getResultRoles())) {
    if (!first.findDim(role, Keys))
      continue;
    Value sum = findSum(ops, number);
    auto scatter = sum ? dyn_cast<ReduceScatterOp>(*sum.user_begin()) : nullptr;
    if (!scatter || scatter.getCombiner() != Combiner::Sum ||
        !splitsKeys(scatter.getDims(), role))
      return false;
    collectives[role] = scatter;
  }
  return bringTogether();
}

Value Ring::permute(Value value, bool mirrors) {
  Shape shape{1};
  llvm::append_range(shape, getShape(value));
  Exchange exchange = getMirrorExchange(shape, axes);
  if (!mirrors) {
    // The first device's block wraps round to the last.
    int64_t last = axes.getSize() - 1;
    exchange.sources.push_back(exchange.sources.front());
    exchange.sources[0].routes[0] = {
        .count = last, .from = axes, .to = axes, .fromStart = 1};
    exchange.sources[1].routes[0] = {
        .count = 1, .from = axes, .to = axes, .toStart = last};
  }
  auto op = CollectivePermuteOp::create(
      b, buildEmpty(b, shape, getElementTypeOrSelf(value)),
      SmallVector<Value>(exchange.sources.size(),
                         buildReshape(b, value, shape)),
      mesh.getSymbol(), exchange.getRoutesAttr(mesh), UnitAttr());
  op->setAttr(
      kReasonAttr,
      b.getStringAttr(
          "ring attention passes on keys and values, or their gradients"));
  return buildReshape(b, op, getShape(value));
}

SmallVector<KeyBlock, 2> Ring::cutKeys() {
  int64_t size = first.keys.getLength() / axes.getSize(), half = size / 2;
  SmallVector<KeyBlock, 2> blocks{{{}, 0, size}};
  if (ops.size() == 2)
    blocks.push_back({{}, (axes.getSize() - 1) * size + half, -size});
  for (auto [role, op] : collectives) {
    if (!isa<AllGatherOp>(op))
      continue;
    Value own = blocks[0].tensors[role] = op->getOperand(0);
    if (blocks.size() == 1)
      continue;
    unsigned dim = *first.findDim(role, Keys);
    blocks[0].tensors[role] = buildSlice(b, own, dim, 0, half);
    blocks[1].tensors[role] =
        permute(buildSlice(b, own, dim, half, size - half), /*mirrors=*/true);
  }
  return blocks;
}

Value Ring::accumulate(Value sum, Value term) {
  Type type = first.getAccumulatorType();
  term = buildFloatCast(b, term, type);
  return sum ? buildSum(b, buildFloatCast(b, sum, type), term) : term;
}

void Ring::mergeOutputs(Attention &sum, const Attention &part) {
  Type type = first.getAccumulatorType();
  Value &output = sum.tensors[Output].value,
        &maximum = sum.tensors[Maximum].value, &total = sum.tensors[Sum].value;
  Value added = buildFloatCast(b, part.tensors[Output].value, type);
  if (!output) {
    output = added;
    maximum = part.tensors[Maximum].value;
    total = part.tensors[Sum].value;
    return;
  }
  ArrayRef<int64_t> rows = getShape(maximum);
  Value greatest =
      buildElementwise(b, rows, type, {maximum, part.tensors[Maximum].value},
                       [](At &at, ValueRange x) -> Value {
                         return arith::MaximumFOp::create(at, x[0], x[1]);
                       });
  // A block with no key for a row has a sum of 0 there, and an output of NaN.
  auto unlessZero = [&](At &at, Value weight, Value value) -> Value {
    Value zero = buildNumber(at, type, 0);
    return arith::SelectOp::create(
        at, arith::CmpFOp::create(at, arith::CmpFPredicate::OEQ, weight, zero),
        zero, value);
  };
  auto rescale = [&](const Attention &of) {
    return buildElementwise(
        b, rows, type,
        {of.tensors[Sum].value, of.tensors[Maximum].value, greatest},
        [&](At &at, ValueRange x) {
          Value factor =
              math::ExpOp::create(at, arith::SubFOp::create(at, x[1], x[2]));
          return unlessZero(at, x[0], arith::MulFOp::create(at, x[0], factor));
        });
  };
  Value before = rescale(sum), own = rescale(part);
  AffineMap row = sum.tensors[Sum].map.compose(
      inverseAndBroadcastProjectedPermutation(sum.tensors[Output].map));
  output = buildElementwise(
      b, getShape(output), type, {output, added, {before, row}, {own, row}},
      [&](At &at, ValueRange x) -> Value {
        Value kept =
            unlessZero(at, x[2], arith::MulFOp::create(at, x[0], x[2]));
        Value joined =
            unlessZero(at, x[3], arith::MulFOp::create(at, x[1], x[3]));
        Value weighted = arith::AddFOp::create(at, kept, joined);
        return arith::DivFOp::create(at, weighted,
                                     arith::AddFOp::create(at, x[2], x[3]));
      });
  total = buildSum(b, before, own);
  maximum = greatest;
}

void Ring::attend(Attention &sum, KeyBlock &block, int64_t shift) {
  Attention part = sum;
  part.keys =
      PositionsAttr::get(b.getContext(), first.keys.getLength(),
                         mesh.getAttr(axes), block.stride, block.start, shift);
  for (unsigned role : part.getOperandRoles())
    if (collectives.contains(role))
      part.tensors[role].value = block.tensors.at(role);
  part.build(b);
  if (!part.isGradient())
    return mergeOutputs(sum, part);
  for (unsigned role : part.getResultRoles()) {
    Value &gradient =
        role == QueryGradient ? sum.tensors[role].value : block.tensors[role];
    gradient = accumulate(gradient, part.tensors[role].value);
  }
}

void Ring::build() {
  SmallVector<Attention, 2> sums;
  for (AttentionOp op : ops)
    for (Attention &sum = sums.emplace_back(op);
         unsigned role : sum.getResultRoles())
      sum.tensors[role].value = nullptr;
  auto narrow = [&](Value value, unsigned role) {
    return buildFloatCast(b, value,
                          getElementTypeOrSelf(first.tensors[role].value));
  };

  SmallVector<KeyBlock, 2> blocks = cutKeys();
  for (int64_t shift : llvm::seq(axes.getSize())) {
    for (KeyBlock &block : blocks) {
      for (Attention &sum : sums)
        attend(sum, block, shift);
      // The gradients take one more step, which brings them home.
      for (auto &[role, tensor] : block.tensors)
        if (!isa<AllGatherOp>(collectives[role]))
          tensor = permute(narrow(tensor, role));
        else if (shift + 1 < axes.getSize())
          tensor = permute(tensor);
    }
  }

  for (auto [op, sum] : llvm::zip(ops, sums))
    for (auto [result, role] : llvm::zip(op.getResults(), sum.getResultRoles()))
      if (!collectives.contains(role))
        result.replaceAllUsesWith(narrow(sum.tensors[role].value, role));
  for (auto [role, op] : collectives) {
    if (isa<AllGatherOp>(op))
      continue;
    Value own = blocks[0].tensors[role];
    if (blocks.size() == 2)
      own = tensor::ConcatOp::create(
          b, *first.findDim(role, Keys),
          ValueRange{own, permute(blocks[1].tensors[role], /*mirrors=*/true)});
    op->getResult(0).replaceAllUsesWith(own);
  }
}

bool spmd::formRingAttention(func::FuncOp function, const Mesh &mesh) {
  // The two calls of a balanced attention differ in their queries alone.
  llvm::MapVector<std::tuple<Value, Value, Block *, unsigned>,
                  SmallVector<AttentionOp, 2>>
      groups;
  walkProgram(function.front(), [&](Operation *op) {
    if (auto attention = dyn_cast<AttentionOp>(op);
        attention && attention.getMesh())
      groups[{attention.getKey(), attention.getValue(), op->getBlock(),
              attention.getBackward().size()}]
          .push_back(attention);
  });
  bool changed = false;
  for (ArrayRef<AttentionOp> ops : llvm::make_second_range(groups)) {
    AttentionOp own = ops.front(), traded = ops.back();
    if (ops.size() > 2 || own.getMaps() != traded.getMaps() ||
        own.getKeysAttr() != traded.getKeysAttr())
      continue;
    if (Ring ring(ops, mesh); ring.match()) {
      ring.build();
      changed = true;
    }
  }
  if (changed) {
    eraseDeadOps(function.front());
    Fusion(function.front()).record();
  }
  return changed;
}
