//===- AttentionOps.cpp - Calls that are known to be attention ------------===//

#include "Importer.h"
#include "Syntax.h"

#include "Spmd/Dialect/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;
using At = ImplicitLocOpBuilder;

/// A letter for each loop: the batch, the heads of the keys, the heads of a
/// group, the queries, the keys, a key's depth and a value's.
static constexpr StringLiteral kLoops = "bhgqkde";

/// Gives `attention` a tensor whose dimensions run along the loops `letters`. A
/// bias or a mask is broadcast along its dimensions of size 1.
static void set(SourceOp &op, Attention &attention, unsigned role,
                StringRef letters, Value value = {}) {
  if (value && !op.expect(getRank(value) == std::ssize(letters),
                          "operands of other ranks"))
    return;
  SmallVector<AffineExpr> indices;
  for (auto [dim, letter] : llvm::enumerate(letters))
    indices.push_back(role >= Bias && getShape(value)[dim] == 1
                          ? op.b.getAffineConstantExpr(0)
                          : op.b.getAffineDimExpr(kLoops.find(letter)));
  attention.tensors.resize(
      std::max<size_t>(attention.tensors.size(), role + 1));
  attention.tensors[role] = {
      value, AffineMap::get(kLoops.size(), 0, indices, op.b.getContext())};
}

/// Builds `attention`, if the input has given it what the op requires.
static bool build(SourceOp &op, Attention &attention) {
  return op.ok() && op.expect(succeeded(verify(attention.build(op.b))),
                              "the operands of an attention");
}

//===----------------------------------------------------------------------===//
// shardopt.attention
//===----------------------------------------------------------------------===//

bool spmd::isAttentionComposite(Operation *op) {
  auto name = dyn_cast_or_null<StringAttr>(getSourceAttr(op, "name"));
  auto version = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, "version"));
  // Any other version still has its decomposition.
  return (name == "shardopt.attention" ||
          name == "shardopt.attention_gradient") &&
         version && version.getValue() == 1;
}

static SmallVector<Value> convertComposite(SourceOp &op) {
  auto getAttr = [&](StringRef name) {
    return op.getAttr(("composite_attributes." + name).str());
  };
  auto getNumber = [&](StringRef name) {
    auto number = dyn_cast_or_null<FloatAttr>(getAttr(name));
    return op.expect(number != nullptr, "'" + name + "' to be a float")
               ? number.getValueAsDouble()
               : 0;
  };
  Attention attention;
  attention.scale = getNumber("scale");
  attention.cap = getNumber("cap");
  attention.fill = getNumber("fill");

  ArrayRef<Value> rest = op.operands;
  auto take = [&](unsigned role, StringRef letters) {
    if (op.expect(!rest.empty(), "more operands"))
      set(op, attention, role, letters, rest.consume_front());
  };
  take(Query, "bqhgd");
  take(Key, "bkhd");
  take(Attention::Values, "bkhe");
  bool isGradient =
      op.getAttr("name") != op.b.getStringAttr("shardopt.attention");
  for (auto [role, letters] :
       {std::pair(Output, "bqhge"), {Maximum, "bhgq"}, {Sum, "bhgq"}})
    isGradient ? take(role, letters) : set(op, attention, role, letters);
  if (isGradient)
    take(OutputGradient, "bqhge");
  if (getAttr("has_bias") == op.b.getBoolAttr(true))
    take(Bias, "bhgqk");
  if (getAttr("has_segments") == op.b.getBoolAttr(true)) {
    take(QuerySegments, "bq");
    take(KeySegments, "bk");
  }
  while (!rest.empty())
    take(attention.tensors.size(), "bhgqk");
  if (!op.ok())
    return {};
  if (isGradient)
    for (auto [role, like] : {std::pair(QueryGradient, Query),
                              {KeyGradient, Key},
                              {ValueGradient, Attention::Values},
                              {BiasGradient, Bias}})
      attention.tensors[role].map = attention.tensors[like].map;

  // A bound that no pair reaches is none.
  auto getDistance = [&](StringRef name, unsigned role, int sign) {
    int64_t distance = op.getInt(("composite_attributes." + name).str(),
                                 -Attention::kFar, Attention::kFar);
    return sign * distance < getShape(attention.tensors[role].value)[1]
               ? distance
               : sign * Attention::kFar;
  };
  attention.minDistance = getDistance("min_distance", Key, -1);
  attention.maxDistance = getDistance("max_distance", Query, 1);
  if (!build(op, attention))
    return {};
  return llvm::map_to_vector(attention.getResultRoles(), [&](unsigned role) {
    return attention.tensors[role].value;
  });
}

//===----------------------------------------------------------------------===//
// cuDNN
//===----------------------------------------------------------------------===//

bool spmd::isCudnnAttention(StringRef target) {
  target.consume_back("Backward");
  return target == "__cudnn$fmhaSoftmax" ||
         target == "__cudnn$fmhaScaleBiasSoftmax";
}

namespace {

/// A call of cuDNN's attention, as XLA describes it. Its results always have
/// the heads before the tokens.
class CudnnCall {
public:
  CudnnCall(SourceOp &op, StringRef target)
      : op(op), b(op.b), isGradient(target.ends_with("Backward")),
        hasBias(target.contains("Bias")) {}

  SmallVector<Value> convert();

private:
  bool readConfig();
  /// Splits the heads of an operand into groups.
  void setGrouped(unsigned role, StringRef letters, Value value);
  /// For the batch and `count` tokens, whether each is within its length.
  Value buildIsReal(Value lengths, int64_t count);
  /// The elements of `role`, with `otherwise` for a query that is padding or
  /// has no key to attend to. `maximum` is minus infinity for the latter.
  Value replaceDeadRows(unsigned role, double otherwise, Value maximum);
  SmallVector<Value> finishForward();
  SmallVector<Value> finishGradient();

  SourceOp &op;
  At &b;
  bool isGradient, hasBias, hasPadding = false, hasHeadsFirst = false;
  int64_t groups = 1;
  /// Null without padding.
  Value isRealQuery;
  Attention attention;
};

} // namespace

bool CudnnCall::readConfig() {
  auto text = dyn_cast_or_null<StringAttr>(op.getAttr("backend_config"));
  std::optional<llvm::json::Value> parsed =
      llvm::expectedToOptional(llvm::json::parse(text ? text.getValue() : ""));
  const llvm::json::Object *config = parsed ? parsed->getAsObject() : nullptr;
  config = config ? config->getObject("cudnn_fmha_backend_config") : nullptr;
  const llvm::json::Object *product =
      config ? config->getObject(isGradient
                                     ? "bmm2_grad_gemm2_dot_dimension_numbers"
                                     : "bmm1_dot_dimension_numbers")
             : nullptr;
  const llvm::json::Array *batch =
      product ? product->getArray("lhs_batch_dimensions") : nullptr;
  if (!op.expect(batch && batch->size() == 2 && config->getNumber("fmha_scale"),
                 "a 'backend_config' that describes attention"))
    return false;
  hasHeadsFirst = batch->back() == "1";
  attention.scale = *config->getNumber("fmha_scale");
  StringRef mask = config->getString("mask_type").value_or("NO_MASK");
  hasPadding = mask.starts_with("PADDING");
  int64_t window = config->getInteger("sliding_window_length").value_or(0);
  if (mask.ends_with("CAUSAL") || window > 0)
    attention.minDistance = 0;
  if (window > 0)
    attention.maxDistance = window - 1;
  return op.expect(
      llvm::is_contained({"NO_MASK", "CAUSAL", "PADDING", "PADDING_CAUSAL"},
                         mask) &&
          config->getInteger("max_seg_per_batch").value_or(1) == 1 &&
          !config->getBoolean("is_paged_attention").value_or(false),
      "attention without ALiBi, offsets or pages; shardopt.attention takes a "
      "bias and segments");
}

void CudnnCall::setGrouped(unsigned role, StringRef letters, Value value) {
  if (!op.expect(getRank(value) + 1 == std::ssize(letters),
                 "operands of other ranks"))
    return;
  Shape shape(getShape(value));
  size_t heads = letters.find('h');
  int64_t size = shape[heads] == 1 ? 1 : groups;
  if (!op.expect(shape[heads] % size == 0, "heads that the key's heads divide"))
    return;
  shape[heads] /= size;
  shape.insert(shape.begin() + heads + 1, size);
  set(op, attention, role, letters, buildReshape(b, value, shape));
}

Value CudnnCall::buildIsReal(Value lengths, int64_t count) {
  return buildElementwise(
      b, {getShape(lengths).front(), count}, b.getI1Type(),
      Access(lengths, getProjection(b.getContext(), 2, {0})),
      [](At &at, ValueRange x) -> Value {
        Value token = arith::IndexCastOp::create(
            at, at.getI32Type(), linalg::IndexOp::create(at, 1));
        return arith::CmpIOp::create(at, arith::CmpIPredicate::slt, token,
                                     x[0]);
      });
}

Value CudnnCall::replaceDeadRows(unsigned role, double otherwise,
                                 Value maximum) {
  auto [value, map] = attention.tensors[role];
  if (!isRealQuery)
    return value;
  AffineMap loops = inverseAndBroadcastProjectedPermutation(map);
  auto over = [&](Value tensor, ArrayRef<int64_t> dims) {
    return Access(
        tensor,
        getProjection(b.getContext(), kLoops.size(), dims).compose(loops));
  };
  Type type = getElementTypeOrSelf(value);
  return buildElementwise(
      b, getShape(value), type,
      {value, over(isRealQuery, {0, 3}), over(maximum, {0, 1, 2, 3})},
      [&](At &at, ValueRange x) -> Value {
        auto getNumber = [&](Type of, double number) {
          return arith::ConstantOp::create(at, at.getFloatAttr(of, number));
        };
        Value hasKey =
            arith::CmpFOp::create(at, arith::CmpFPredicate::UNE, x[2],
                                  getNumber(x[2].getType(), -INFINITY));
        return arith::SelectOp::create(at,
                                       arith::AndIOp::create(at, x[1], hasKey),
                                       x[0], getNumber(type, otherwise));
      });
}

SmallVector<Value> CudnnCall::finishForward() {
  set(op, attention, Output, "bhgqe");
  for (unsigned role : {Maximum, Sum})
    set(op, attention, role, "bhgq");
  if (!build(op, attention))
    return {};
  Value maximum = attention.tensors[Maximum].value;
  return {replaceDeadRows(Output, 0, maximum),
          buildElementwise(b, getShape(maximum), getElementTypeOrSelf(maximum),
                           {maximum, attention.tensors[Sum].value},
                           [](At &at, ValueRange x) -> Value {
                             return arith::AddFOp::create(
                                 at, x[0], math::LogOp::create(at, x[1]));
                           })};
}

SmallVector<Value> CudnnCall::finishGradient() {
  StringRef output = hasHeadsFirst ? "bhgqe" : "bqhge";
  setGrouped(Maximum, "bhgq", op.operands[3]);
  setGrouped(OutputGradient, output, op.operands[4]);
  setGrouped(Output, output, op.operands[5 + hasBias]);
  Value logSum = attention.tensors[Maximum].value;
  if (!op.ok() ||
      !op.expect(logSum.getType() == attention.getResultType(Maximum),
                 "a log-sum-exp for each query"))
    return {};
  // The log-sum-exp is a maximum under which the sum is 1. Under an infinite
  // one, every key weighs nothing.
  attention.tensors[Maximum].value = replaceDeadRows(Maximum, INFINITY, logSum);
  set(op, attention, Sum, "bhgq",
      buildSplat(b, getShape(logSum),
                 b.getFloatAttr(attention.getAccumulatorType(), 1)));
  set(op, attention, QueryGradient, "bhgqd");
  set(op, attention, KeyGradient, "bhkd");
  set(op, attention, ValueGradient, "bhke");
  if (op.op->getNumResults() == 5)
    attention.tensors[BiasGradient].map = attention.tensors[Bias].map;
  if (!build(op, attention))
    return {};
  return llvm::map_to_vector(attention.getResultRoles(), [&](unsigned role) {
    return attention.tensors[role].value;
  });
}

SmallVector<Value> CudnnCall::convert() {
  ArrayRef<Value> operands = op.operands;
  if (!readConfig() ||
      !op.expect(operands.size() ==
                         3u + 3 * isGradient + hasBias + 2 * hasPadding &&
                     op.op->getNumResults() > 1 && getRank(operands[0]) == 4 &&
                     getRank(operands[1]) == 4,
                 "the operands of an attention"))
    return {};
  unsigned heads = hasHeadsFirst ? 1 : 2, tokens = 3 - heads;
  groups =
      std::max<int64_t>(getShape(operands[0])[heads] /
                            std::max<int64_t>(getShape(operands[1])[heads], 1),
                        1);
  setGrouped(Query, hasHeadsFirst ? "bhgqd" : "bqhgd", operands[0]);
  set(op, attention, Key, hasHeadsFirst ? "bhkd" : "bkhd", operands[1]);
  set(op, attention, Attention::Values, hasHeadsFirst ? "bhke" : "bkhe",
      operands[2]);
  if (hasBias)
    setGrouped(Bias, "bhgqk", operands[isGradient ? 5 : 3]);
  if (hasPadding) {
    Type lengths =
        RankedTensorType::get(getShape(operands[0]).front(), b.getI32Type());
    if (!op.expect(operands.end()[-2].getType() == lengths &&
                       operands.back().getType() == lengths,
                   "a length for each sequence"))
      return {};
    isRealQuery =
        buildIsReal(operands.end()[-2], getShape(operands[0])[tokens]);
    set(op, attention, FirstMask, "bk",
        buildIsReal(operands.back(), getShape(operands[1])[tokens]));
  }
  if (!op.ok())
    return {};

  // The last result is a workspace, and only training asks for the log-sum-exp.
  SmallVector<Value> results = isGradient ? finishGradient() : finishForward();
  unsigned last = op.op->getNumResults() - 1;
  if (!op.ok() || !op.expect(last <= results.size(), "fewer results"))
    return {};
  results.truncate(last);
  for (auto [i, result] : llvm::enumerate(results))
    if (getNumElements(result) == op.getType(i).getNumElements())
      result = buildReshape(b, result, op.getType(i).getShape());
  results.push_back(buildEmpty(b, op.getType(last).getShape(),
                               op.getType(last).getElementType()));
  return results;
}

static SmallVector<Value> convertCustomCall(SourceOp &op) {
  auto target = dyn_cast_or_null<StringAttr>(op.getAttr("call_target_name"));
  if (target && isCudnnAttention(target))
    return CudnnCall(op, target).convert();
  if (op.expect(target != nullptr, "a target") &&
      adviseOnCustomCall(target).empty())
    return convertOpaque(op);
  op.reject(describeUnsupportedOp(op.op->getName().getStringRef(), target));
  return {};
}

void spmd::addAttentionConverters(TensorConverters &converters) {
  constexpr unsigned kAny = TensorConverter::kAny;
  converters["stablehlo.composite"] = {0, kAny, kAny, 0, convertComposite};
  converters["stablehlo.custom_call"] = {0, kAny, kAny, kAny,
                                         convertCustomCall};
}
