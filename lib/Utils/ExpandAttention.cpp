//===- ExpandAttention.cpp - Attention in plain ops -----------------------===//

#include "Spmd/Utils/ExpandAttention.h"

#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Utils/Structured.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;
using enum Attention::Role;
using enum Attention::Loop;
using At = ImplicitLocOpBuilder;

namespace {
/// Works on tensors that are indexed by the loops of the attention.
class Expander {
public:
  Expander(At &b, const Attention &attention, CoordinateFn getCoordinate);
  SmallVector<Value> run();

private:
  Access get(unsigned role) const {
    return {attention.tensors[role].value, attention.tensors[role].map};
  }
  Value getNumber(At &at, double value) const {
    return ConstantOp::create(at, at.getFloatAttr(type, value));
  }
  /// The map to the loops of the batch, and then `loops`.
  AffineMap getMap(ArrayRef<Attention::Loop> loops) const;
  /// A tensor at `map` of what `element` makes from `inputs`, combined over the
  /// loops that only they have. Floats come in the accumulator's type.
  Access compute(AffineMap map, Type elementType, ArrayRef<Access> inputs,
                 ElementFn element, Combiner combiner = Combiner::Sum);
  /// The sum of products at `map`, to which padding adds nothing.
  Access contract(AffineMap map, Access lhs, Access rhs, double factor = 1);
  Access findPositions(Attention::Loop loop, PositionsAttr positions,
                       CoordinateFn getCoordinate);
  Access findAllowed();
  /// `tensor` as the result `role`, with zeros in its padding.
  Value finish(unsigned role, Access tensor);
  /// Which of `isReal` apply to a tensor at `map`.
  SmallVector<Access> getPaddingMasks(AffineMap map) const;

  At &b;
  const Attention &attention;
  Shape sizes;
  FloatType type;
  /// Of the queries and of the keys.
  SmallVector<Access, 2> positions, isReal;
};
} // namespace

static Value buildAll(At &at, ValueRange conditions) {
  Value all = buildNumber(at, at.getI1Type(), 1);
  for (Value condition : conditions)
    all = AndIOp::create(at, all, condition);
  return all;
}

AffineMap Expander::getMap(ArrayRef<Attention::Loop> loops) const {
  Shape all = llvm::to_vector(llvm::seq<int64_t>(attention.getLoop(Queries)));
  for (Attention::Loop loop : loops)
    all.push_back(attention.getLoop(loop));
  return getProjection(b.getContext(), sizes.size(), all);
}

Access Expander::compute(AffineMap map, Type elementType,
                         ArrayRef<Access> inputs, ElementFn element,
                         Combiner combiner) {
  auto shape = llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? sizes[loop.getPosition()] : int64_t(1);
  });
  SmallVector<AffineMap> maps{map};
  for (const Access &input : inputs)
    maps.push_back(input.map);
  llvm::SmallBitVector unused = getUnusedDimsBitVector(maps);
  bool reduces = unused != getUnusedDimsBitVector(map);
  auto own = llvm::map_to_vector(inputs, [&](const Access &input) {
    return Access(input.tensor, compressDims(input.map, unused));
  });
  Value init =
      reduces ? buildSplat(b, shape, getNeutralValue(combiner, elementType))
              : buildEmpty(b, shape, elementType);
  linalg::GenericOp op = buildGeneric(
      b, unused.size() - unused.count(), own,
      Access(init, compressDims(map, unused)),
      [&](At &at, ValueRange arguments) -> SmallVector<Value> {
        SmallVector<Value> x(arguments.drop_back());
        for (Value &scalar : x)
          if (isa<FloatType>(scalar.getType()))
            scalar = convertScalarToDtype(at, at.getLoc(), scalar, type, false);
        Value made = element(at, x);
        return {reduces ? buildCombination(at, combiner, arguments.back(), made)
                        : made};
      });
  return {op.getResult(0), map};
}

SmallVector<Access> Expander::getPaddingMasks(AffineMap map) const {
  return llvm::filter_to_vector(isReal, [&](const Access &mask) {
    return map.getResultPosition(mask.map.getResult(0)).has_value();
  });
}

Access Expander::contract(AffineMap map, Access lhs, Access rhs,
                          double factor) {
  SmallVector<Access> inputs{lhs, rhs};
  inputs.append(getPaddingMasks(lhs.map));
  return compute(map, type, inputs, [&](At &at, ValueRange x) -> Value {
    Value product = MulFOp::create(at, MulFOp::create(at, x[0], x[1]),
                                   getNumber(at, factor));
    return SelectOp::create(at, buildAll(at, x.drop_front(2)), product,
                            getNumber(at, 0));
  });
}

Value Expander::finish(unsigned role, Access tensor) {
  Type result = attention.getResultType(role).getElementType();
  SmallVector<Access> inputs{tensor};
  inputs.append(getPaddingMasks(tensor.map));
  auto element = [&](At &at, ValueRange x) {
    Value real = SelectOp::create(at, buildAll(at, x.drop_front()), x[0],
                                  getNumber(at, 0));
    return convertScalarToDtype(at, at.getLoc(), real, result, false);
  };
  return compute(get(role).map, result, inputs, element).tensor;
}

Access Expander::findPositions(Attention::Loop loop, PositionsAttr given,
                               CoordinateFn getCoordinate) {
  auto getIndex = [&](int64_t value) {
    return buildNumber(b, b.getIndexType(), value);
  };
  Value start = getIndex(given ? given.getStart() : 0);
  if (given) {
    auto [block, count] = getCoordinate(given.getAxes());
    if (given.getShift() != 0)
      block = RemUIOp::create(
          b,
          AddIOp::create(b, block,
                         getIndex(llvm::mod(given.getShift(), count))),
          getIndex(count));
    start = AddIOp::create(
        b, start, MulIOp::create(b, block, getIndex(given.getStride())));
  }
  int64_t number = attention.getLoop(loop);
  AffineMap map = getProjection(b.getContext(), sizes.size(), number);
  return compute(map, b.getI64Type(), {}, [&](At &at, ValueRange) -> Value {
    return IndexCastOp::create(
        at, at.getI64Type(),
        AddIOp::create(at, start, linalg::IndexOp::create(at, 0)));
  });
}

Expander::Expander(At &b, const Attention &attention,
                   CoordinateFn getCoordinate)
    : b(b), attention(attention), sizes(attention.getLoopSizes()),
      type(attention.getAccumulatorType()) {
  for (Attention::Loop loop : {Queries, Keys}) {
    PositionsAttr given = loop == Queries ? attention.queries : attention.keys;
    Access own = findPositions(loop, given, getCoordinate);
    int64_t length = given ? given.getLength() : sizes[attention.getLoop(loop)];
    positions.push_back(own);
    isReal.push_back(compute(
        own.map, b.getI1Type(), own, [&](At &at, ValueRange x) -> Value {
          return CmpIOp::create(at, CmpIPredicate::ult, x[0],
                                buildNumber(at, x[0].getType(), length));
        }));
  }
}

Access Expander::findAllowed() {
  SmallVector<Access> inputs(positions.begin(), positions.end());
  for (unsigned role :
       llvm::seq<unsigned>(QuerySegments, attention.tensors.size()))
    if (attention.has(role))
      inputs.push_back(get(role));
  auto element = [&](At &at, ValueRange x) {
    Value distance = SubIOp::create(at, x[0], x[1]);
    auto compare = [&](CmpIPredicate predicate, int64_t bound) -> Value {
      return CmpIOp::create(at, predicate, distance,
                            buildNumber(at, distance.getType(), bound));
    };
    SmallVector<Value> all{compare(CmpIPredicate::sge, attention.minDistance),
                           compare(CmpIPredicate::sle, attention.maxDistance)};
    bool hasSegments = attention.has(QuerySegments);
    if (hasSegments)
      all.push_back(CmpIOp::create(at, CmpIPredicate::eq, x[2], x[3]));
    llvm::append_range(all, x.drop_front(hasSegments ? 4 : 2));
    return buildAll(at, all);
  };
  return compute(getMap({Queries, Keys}), b.getI1Type(), inputs, element);
}

SmallVector<Value> Expander::run() {
  AffineMap pairs = getMap({Queries, Keys}), rows = getMap(Queries);
  auto getFirst = [](At &, ValueRange x) { return x[0]; };
  Access allowed = findAllowed();
  Access capped = contract(pairs, get(Query), get(Key), attention.scale);
  if (attention.cap != 0)
    capped = compute(pairs, type, capped, [&](At &at, ValueRange x) -> Value {
      Value cap = getNumber(at, attention.cap);
      return MulFOp::create(
          at, cap, math::TanhOp::create(at, DivFOp::create(at, x[0], cap)));
    });
  SmallVector<Access> terms{capped, allowed, isReal[Keys]};
  if (attention.has(Bias))
    terms.push_back(get(Bias));
  Access scores =
      compute(pairs, type, terms, [&](At &at, ValueRange x) -> Value {
        Value score = x.size() > 3 ? AddFOp::create(at, x[0], x[3]) : x[0];
        score =
            SelectOp::create(at, x[1], score, getNumber(at, attention.fill));
        return SelectOp::create(at, x[2], score, getNumber(at, -INFINITY));
      });

  bool isGradient = attention.isGradient();
  Access maximum = isGradient
                       ? get(Maximum)
                       : compute(rows, type, scores, getFirst, Combiner::Max);
  Access powers = compute(
      pairs, type, {scores, maximum}, [&](At &at, ValueRange x) -> Value {
        // A row that allows nothing then has a sum of zero, and not NaN.
        Value isOut = CmpFOp::create(at, CmpFPredicate::OEQ, x[0],
                                     getNumber(at, -INFINITY));
        return SelectOp::create(
            at, isOut, getNumber(at, 0),
            math::ExpOp::create(at, SubFOp::create(at, x[0], x[1])));
      });
  Access sum = isGradient ? get(Sum) : compute(rows, type, powers, getFirst);
  Access weights =
      compute(pairs, type, {powers, sum}, [](At &at, ValueRange x) -> Value {
        return DivFOp::create(at, x[0], x[1]);
      });
  auto finishProduct = [&](unsigned role, Access lhs, unsigned rhs,
                           double factor = 1) {
    return finish(role, contract(get(role).map, lhs, get(rhs), factor));
  };
  if (!isGradient)
    return {finishProduct(Output, weights, Values), finish(Maximum, maximum),
            finish(Sum, sum)};

  Access ofWeights = contract(pairs, get(OutputGradient), get(Values));
  Access mean = contract(rows, get(OutputGradient), get(Output));
  Access ofScores = compute(
      pairs, type, {weights, ofWeights, mean, allowed, isReal[0], isReal[1]},
      [&](At &at, ValueRange x) -> Value {
        return SelectOp::create(
            at, buildAll(at, x.drop_front(3)),
            MulFOp::create(at, x[0], SubFOp::create(at, x[1], x[2])),
            getNumber(at, 0));
      });
  Access ofProducts = ofScores;
  if (attention.cap != 0)
    ofProducts = compute(
        pairs, type, {ofScores, capped}, [&](At &at, ValueRange x) -> Value {
          Value tanh = DivFOp::create(at, x[1], getNumber(at, attention.cap));
          return MulFOp::create(at, x[0],
                                SubFOp::create(at, getNumber(at, 1),
                                               MulFOp::create(at, tanh, tanh)));
        });
  SmallVector<Value> gradients{
      finishProduct(QueryGradient, ofProducts, Key, attention.scale),
      finishProduct(KeyGradient, ofProducts, Query, attention.scale),
      finishProduct(ValueGradient, weights, OutputGradient)};
  if (attention.has(BiasGradient))
    gradients.push_back(
        finish(BiasGradient,
               compute(get(BiasGradient).map, type, ofScores, getFirst)));
  return gradients;
}

SmallVector<Value> spmd::expandAttention(At &b, const Attention &attention,
                                         CoordinateFn getCoordinate) {
  return Expander(b, attention, getCoordinate).run();
}
