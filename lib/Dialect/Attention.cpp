//===- Attention.cpp - The attention op and its verifier ------------------===//

#include "Spmd/Dialect/Attention.h"

#include "Spmd/Dialect/Sharding.h"
#include "Verifiers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;
using enum Attention::Loop;

/// So that a stride times a coordinate stays below `kFar`.
static constexpr int64_t kMaxSequence = int64_t(1) << 40;

Attention::Attention(AttentionOp op)
    : scale(op.getScale().convertToDouble()),
      cap(op.getCap().convertToDouble()),
      fill(op.getFill() ? op.getFill()->convertToDouble() : -INFINITY),
      minDistance(op.getMinDistance().value_or(-kFar)),
      maxDistance(op.getMaxDistance().value_or(kFar)), mesh(op.getMeshAttr()),
      queries(op.getQueriesAttr()), keys(op.getKeysAttr()),
      needsFullPrecision(op->hasAttr(kFullPrecisionAttr)),
      isUnique(op.getUnique()) {
  tensors.resize(FirstMask + op.getMasks().size());
  unsigned next = 0;
  auto take = [&](ValueRange values, unsigned role) {
    for (Value value : values)
      tensors[role++] = {value,
                         cast<AffineMapAttr>(op.getMaps()[next++]).getValue()};
  };
  take(op->getOperands().take_front(Output + op.getBackward().size()), Query);
  if (op.getBias())
    take(op.getBias(), Bias);
  take(op.getSegments(), QuerySegments);
  take(op.getMasks(), FirstMask);
  take(op.getResults().take_front(3), isGradient() ? QueryGradient : Output);
  take(op.getResults().drop_front(3), BiasGradient);
}

SmallVector<unsigned> Attention::getResultRoles() const {
  if (!isGradient())
    return {Output, Maximum, Sum};
  SmallVector<unsigned> roles{QueryGradient, KeyGradient, ValueGradient};
  if (has(BiasGradient))
    roles.push_back(BiasGradient);
  return roles;
}

SmallVector<unsigned> Attention::getOperandRoles() const {
  SmallVector<unsigned> results = getResultRoles();
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(tensors.size()), [&](unsigned role) {
        return has(role) && !llvm::is_contained(results, role);
      });
}

std::optional<unsigned> Attention::findDim(unsigned role, Loop loop) const {
  AffineMap map = tensors[role].map;
  return map ? map.getResultPosition(
                   getAffineDimExpr(getLoop(loop), map.getContext()))
             : std::nullopt;
}

SmallVector<int64_t> Attention::getLoopSizes() const {
  SmallVector<int64_t> sizes(getNumLoops(), 1);
  for (unsigned role : getOperandRoles())
    for (auto [index, size] : llvm::zip(tensors[role].map.getResults(),
                                        getShape(tensors[role].value)))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        sizes[loop.getPosition()] = size;
  return sizes;
}

FloatType Attention::getAccumulatorType() const {
  Builder b(tensors[Query].map.getContext());
  return getElementTypeOrSelf(tensors[Query].value).isF64() ? b.getF64Type()
                                                            : b.getF32Type();
}

/// The type of a tensor of `attention` whose loops have `sizes`.
static RankedTensorType inferType(const Attention &attention, unsigned role,
                                  ArrayRef<int64_t> sizes) {
  AffineMap map = attention.tensors[role].map;
  auto shape = llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? sizes[loop.getPosition()] : int64_t(1);
  });
  if (role == Maximum || role == Sum)
    return RankedTensorType::get(shape, attention.getAccumulatorType());
  if (role >= QuerySegments)
    return RankedTensorType::get(
        shape, IntegerType::get(map.getContext(), role >= FirstMask ? 1 : 32));
  Value like = attention.tensors[role >= Bias ? Bias : Query].value;
  return RankedTensorType::get(shape, getElementTypeOrSelf(like));
}

RankedTensorType Attention::getResultType(unsigned role) const {
  return inferType(*this, role, getLoopSizes());
}

/// How many pairs of a query and a key are `least` or more apart.
static double countPairs(double queries, double keys, double least) {
  auto getTriangle = [](double side) {
    return side > 0 ? side * (side + 1) / 2 : 0;
  };
  least = std::clamp(least, -keys, queries);
  return getTriangle(queries - least) - getTriangle(queries - least - keys) -
         getTriangle(-least) + getTriangle(-least - keys);
}

double Attention::getFlops() const {
  SmallVector<int64_t> sizes = getLoopSizes();
  auto getSize = [&](Loop loop) { return double(sizes[getLoop(loop)]); };
  double pairs = countPairs(getSize(Queries), getSize(Keys), minDistance) -
                 countPairs(getSize(Queries), getSize(Keys), maxDistance + 1);
  // The gradient computes the scores again, and has four more products.
  double depth = isGradient() ? 3 * getSize(Depth) + 2 * getSize(ValueDepth)
                              : getSize(Depth) + getSize(ValueDepth);
  return 2 * std::max(pairs, 1.0) * depth *
         llvm::product_of(ArrayRef(sizes).drop_back(NumInnerLoops), 1.0);
}

AttentionOp Attention::build(ImplicitLocOpBuilder &b) {
  auto getValues = [&](unsigned first, unsigned end) {
    SmallVector<Value> values;
    for (unsigned role : llvm::seq(first, end))
      if (has(role))
        values.push_back(tensors[role].value);
    return values;
  };
  SmallVector<unsigned> results = getResultRoles(), all = getOperandRoles();
  all.append(results);
  auto getDistance = [&](int64_t distance) {
    return std::abs(distance) < kFar ? b.getI64IntegerAttr(distance) : nullptr;
  };
  auto op = AttentionOp::create(
      b,
      llvm::map_to_vector(
          results, [&](unsigned role) -> Type { return getResultType(role); }),
      tensors[Query].value, tensors[Key].value, tensors[Values].value,
      getValues(Output, isGradient() ? QueryGradient : Output),
      tensors[Bias].value, getValues(QuerySegments, FirstMask),
      getValues(FirstMask, tensors.size()),
      b.getAffineMapArrayAttr(llvm::map_to_vector(
          all, [&](unsigned role) { return tensors[role].map; })),
      b.getF64FloatAttr(scale), b.getF64FloatAttr(cap),
      std::isfinite(fill) ? b.getF64FloatAttr(fill) : nullptr,
      getDistance(minDistance), getDistance(maxDistance), mesh, queries, keys,
      isUnique ? b.getUnitAttr() : nullptr);
  if (needsFullPrecision)
    op->setDiscardableAttr(kFullPrecisionAttr, b.getUnitAttr());
  for (auto [role, result] : llvm::zip(results, op.getResults()))
    tensors[role].value = result;
  return op;
}

namespace {
/// The inner loops that a tensor must have, and those that it may have too.
struct Signature {
  StringLiteral name;
  unsigned required, optional = 0;
  bool needsWholeBatch = false;
};
} // namespace

static constexpr unsigned kQ = 1 << Queries, kK = 1 << Keys, kD = 1 << Depth,
                          kE = 1 << ValueDepth;
static constexpr Signature kSignatures[] = {{"query", kQ | kD},
                                            {"key", kK | kD},
                                            {"value", kK | kE},
                                            {"output", kQ | kE, 0, true},
                                            {"maximum", kQ, 0, true},
                                            {"sum", kQ, 0, true},
                                            {"output's gradient", kQ | kE},
                                            {"query's gradient", kQ | kD},
                                            {"key's gradient", kK | kD},
                                            {"value's gradient", kK | kE},
                                            {"bias", 0, kQ | kK},
                                            {"bias's gradient", 0, kQ | kK},
                                            {"queries' segments", 0, kQ},
                                            {"keys' segments", 0, kK},
                                            {"mask", 0, kQ | kK}};

static const Signature &getSignature(unsigned role) {
  return kSignatures[std::min<unsigned>(role, FirstMask)];
}

static bool fits(AffineMap map, const Signature &signature) {
  unsigned batchRank = map.getNumDims() - NumInnerLoops, inner = 0;
  for (unsigned loop : llvm::seq(map.getNumDims())) {
    if (loop >= batchRank)
      inner |= map.isFunctionOfDim(loop) << (loop - batchRank);
    else if (signature.needsWholeBatch && !map.isFunctionOfDim(loop))
      return false;
  }
  return (inner & ~signature.optional) == signature.required;
}

/// Whether each index of `map` is 0, or a loop that no other index is.
static bool isProjection(AffineMap map) {
  llvm::SmallDenseSet<AffineExpr> seen;
  return map.getNumSymbols() == 0 &&
         llvm::all_of(map.getResults(), [&](AffineExpr index) {
           return index == 0 ||
                  (isa<AffineDimExpr>(index) && seen.insert(index).second);
         });
}

static LogicalResult verifyTensors(AttentionOp op, const Attention &attention) {
  auto roles = llvm::filter_to_vector(
      llvm::seq<unsigned>(attention.tensors.size()),
      [&](unsigned role) { return attention.has(role); });
  for (unsigned role : roles) {
    AffineMap map = attention.tensors[role].map;
    if (map.getNumDims() != attention.getNumLoops() ||
        map.getNumDims() < NumInnerLoops || !isProjection(map) ||
        !fits(map, getSignature(role)))
      return op.emitOpError("cannot index the ")
             << getSignature(role).name << " by " << AffineMapAttr::get(map)
             << "; expected the loops of the batch, and then those of the "
             << "queries, the keys, a key's depth and a value's depth";
  }
  for (unsigned role : {Query, Bias})
    if (attention.has(role) &&
        !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
            getElementTypeOrSelf(attention.tensors[role].value)))
      return op.emitOpError("expected the ")
             << getSignature(role).name << " to be f16, bf16, f32 or f64";
  SmallVector<int64_t> sizes = attention.getLoopSizes();
  if (llvm::is_contained(sizes, 0))
    return op.emitOpError("expected no dimension to be empty");
  for (unsigned role : roles)
    if (Type given = attention.tensors[role].value.getType(),
        wanted = inferType(attention, role, sizes);
        given != wanted)
      return op.emitOpError("expected the ")
             << getSignature(role).name << " to be " << wanted << ", not "
             << given;
  return success();
}

LogicalResult AttentionOp::verify() {
  bool isGradient = !getBackward().empty();
  if (isGradient && getBackward().size() != 4)
    return emitOpError("expected 'backward' to have the output, the maximum, "
                       "the sum and the output's gradient");
  if (!getSegments().empty() && getSegments().size() != 2)
    return emitOpError("expected the segments of the queries and of the keys");
  if (getNumResults() != 3 &&
      !(getNumResults() == 4 && isGradient && getBias()))
    return emitOpError("expected 3 results, or 4 with the gradient of a bias");
  if (getMaps().size() != getNumOperands() + getNumResults())
    return emitOpError("expected a map for each operand and each result");

  Attention attention(*this);
  if (!std::isfinite(attention.scale) || !std::isfinite(attention.cap) ||
      !(attention.fill <= Attention::kMaxFill))
    return emitOpError("expected a finite 'scale' and 'cap', and a 'fill' of "
                       "at most -10000");
  SmallVector<int64_t> numbers{int64_t(getMinDistance().value_or(0)),
                               int64_t(getMaxDistance().value_or(0))};
  for (PositionsAttr positions : {attention.queries, attention.keys}) {
    if (!positions != !attention.mesh)
      return emitOpError(
          "expected all of 'mesh', 'queries' and 'keys', or none");
    if (positions)
      numbers.append({positions.getLength(), positions.getStart(),
                      positions.getStride(), positions.getShift()});
  }
  if (llvm::any_of(numbers, [](int64_t number) {
        return number < -kMaxSequence || number > kMaxSequence;
      }))
    return emitOpError("expected distances and positions within 2^40");
  return verifyTensors(*this, attention);
}

LogicalResult AttentionOp::verifySymbolUses(SymbolTableCollection &) {
  return success(
      !getMeshAttr() ||
      (succeeded(verifyGroup(*this, getMeshAttr(), getQueries()->getAxes())) &&
       succeeded(verifyGroup(*this, getMeshAttr(), getKeys()->getAxes()))));
}
