//===- OpaqueOps.cpp - Carry through what only XLA can run ----------------===//

#include "Importer.h"

#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::spmd;

/// For each original operand and result, the factor of each dimension, or -1.
using Factors = SmallVector<Shape>;

/// The parts of `text` that `pattern` matches in its first group.
static SmallVector<StringRef> findAll(StringRef text, StringRef pattern) {
  llvm::Regex regex(pattern);
  SmallVector<StringRef> all;
  for (SmallVector<StringRef> groups; regex.match(text, &groups);
       text = text.drop_front(groups[0].end() - text.begin()))
    all.push_back(groups[1]);
  return all;
}

/// Reads `([i, jk], [j])->([i]) {i=8, j=2, k=4} reduction={j}`. Of the factors
/// of a dimension, only the first can be split.
static Factors readShardingRule(StringRef text, size_t numOperands) {
  constexpr StringLiteral kFactor = "([a-z](_[0-9]+)?)";
  auto getSet = [&](StringRef name) {
    return findAll(text.split((name + "={").str()).second.split('}').first,
                   kFactor);
  };
  SmallVector<StringRef> reduced = getSet("reduction"),
                         whole = getSet("need_replication"), names, ofResults;
  whole.append(getSet("permutation"));
  SmallVector<SmallVector<SmallVector<StringRef>>> tensors;
  for (StringRef list : findAll(text, R"(\[([^]]*)\])")) {
    tensors.emplace_back();
    for (StringRef dim : findAll(list, "([a-z_0-9]+)")) {
      SmallVector<StringRef> &factors =
          tensors.back().emplace_back(findAll(dim, kFactor));
      whole.append(factors.begin() + !factors.empty(), factors.end());
      if (factors.size() == 1)
        names.push_back(factors[0]);
      if (tensors.size() > numOperands)
        ofResults.append(factors);
    }
  }
  auto getNumber = [&](ArrayRef<StringRef> dim) -> int64_t {
    if (dim.empty() || llvm::is_contained(whole, dim[0]) ||
        !llvm::is_contained(names, dim[0]) ||
        (tensors.size() > numOperands &&
         !llvm::is_contained(ofResults, dim[0]) &&
         !llvm::is_contained(reduced, dim[0])))
      return -1;
    return llvm::find(names, dim[0]) - names.begin();
  };
  return llvm::map_to_vector(tensors, [&](const auto &dims) {
    return Shape(llvm::map_range(dims, getNumber));
  });
}

/// How many leading dimensions all the tensors of `op` share as a batch.
static int64_t countBatchDims(SourceOp &op) {
  StringRef name = op.op->getName().getStringRef();
  int64_t rank = op.operands.empty() ? 0 : getRank(op.operands[0]), count = 0;
  if (getScalarConverters().contains(name))
    return rank;
  if (name == "stablehlo.cholesky" || name == "stablehlo.triangular_solve")
    return rank - 2;
  if (auto lengths =
          dyn_cast_or_null<DenseI64ArrayAttr>(op.getAttr("fft_length")))
    return rank - lengths.size();
  auto hints = op.op->getAttrOfType<DictionaryAttr>("mhlo.frontend_attributes");
  auto text = hints ? hints.getAs<StringAttr>("num_batch_dims") : nullptr;
  return text && llvm::to_integer(text.getValue(), count) ? count : 0;
}

static Factors getFactors(SourceOp &op, FunctionType signature) {
  auto shapes = llvm::map_to_vector(
      llvm::concat<const Type>(signature.getInputs(), signature.getResults()),
      [](Type type) {
        return isToken(type) ? ArrayRef<int64_t>()
                             : cast<ShapedType>(type).getShape();
      });
  if (auto rule = op.op->getAttrOfType<OpaqueAttr>("sdy.sharding_rule")) {
    Factors factors =
        readShardingRule(rule.getAttrData(), signature.getNumInputs());
    op.expect(llvm::equal(factors, shapes,
                          [](ArrayRef<int64_t> dims, ArrayRef<int64_t> shape) {
                            return dims.size() == shape.size();
                          }),
              "a sharding rule with a factor for each dimension");
    return factors;
  }
  int64_t batch = std::max<int64_t>(countBatchDims(op), 0);
  // A scalar, such as the alpha of a solve, serves the whole batch.
  return llvm::map_to_vector(shapes, [&](ArrayRef<int64_t> shape) {
    return llvm::map_to_vector(
        llvm::seq<int64_t>(shape.size()), [&](int64_t dim) {
          return dim < batch && std::ssize(shape) >= batch ? dim : -1;
        });
  });
}

Values spmd::convertOpaque(SourceOp &op) {
  ImplicitLocOpBuilder &b = op.b;
  auto stored = op.op->getAttrOfType<TypeAttr>(kSignatureAttr);
  FunctionType signature = stored ? cast<FunctionType>(stored.getValue())
                                  : b.getFunctionType(op.op->getOperandTypes(),
                                                      op.op->getResultTypes());
  auto called = dyn_cast_or_null<ArrayAttr>(op.getAttr("called_computations"));
  op.expect((!called || called.empty()) && op.op->getNumRegions() == 0,
            "no computation of its own, which cannot be carried through");
  Factors factors = getFactors(op, signature);
  if (!op.ok())
    return {};

  SmallVector<Type> elements;
  SmallVector<Attribute> factorsOfParts;
  for (auto [type, own] :
       llvm::zip(llvm::concat<const Type>(signature.getInputs(),
                                          signature.getResults()),
                 factors)) {
    elements.push_back(getElementTypeOrSelf(type));
    factorsOfParts.append(OpaqueOp::countParts(elements.back()),
                          b.getDenseI64ArrayAttr(own));
  }
  NamedAttrList attrs(op.op->getDiscardableAttrDictionary());
  if (auto properties =
          dyn_cast_or_null<DictionaryAttr>(op.op->getPropertiesAsAttribute()))
    attrs.append(properties);
  // JAX places a callback on one device by a mesh without axes.
  auto shardings = dyn_cast_or_null<ArrayAttr>(attrs.erase(kShardyAttr));
  bool isPlaced = shardings && llvm::any_of(shardings, [](Attribute attr) {
                    auto sharding = dyn_cast<ShardingAttr>(attr);
                    return sharding && sharding.getAnyRank();
                  });
  for (StringRef name : {kSignatureAttr, StringLiteral("sdy.sharding_rule"),
                         StringLiteral("result_accuracy")})
    attrs.erase(name);
  bool isOrdered = llvm::any_of(elements, isToken);
  bool hasEffects =
      isOrdered || attrs.get("has_side_effect") == b.getBoolAttr(true);

  ArrayRef<Type> types = elements;
  auto opaque = OpaqueOp::create(
      b, llvm::map_to_vector(op.op->getResultTypes(), getSignlessType),
      op.operands, op.op->getName().getStringRef(),
      attrs.getDictionary(b.getContext()),
      b.getFunctionType(types.take_front(signature.getNumInputs()),
                        types.take_back(signature.getNumResults())),
      b.getArrayAttr(factorsOfParts), /*mapped=*/0, hasEffects,
      isOrdered || (hasEffects && isPlaced));
  if (!op.expect(succeeded(opaque.verify()), "a sharding rule that fits it"))
    return {};
  return opaque.getResults();
}

void spmd::addOpaqueConverters(TensorConverters &all) {
  all["stablehlo.cholesky"] = {1, 1, 1, 0, convertOpaque};
  all["stablehlo.fft"] = {1, 1, 1, 0, convertOpaque};
  all["stablehlo.rng_bit_generator"] = {1, 1, 2, 0, convertOpaque};
  all["stablehlo.triangular_solve"] = {2, 2, 1, 0, convertOpaque};
}
