//===- Importer.h - What a converter of one op works with -------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_IMPORTER_H
#define SPMD_LIB_IMPORT_IMPORTER_H

#include "Spmd/Utils/Structured.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::spmd {

using Values = SmallVector<Value>;

constexpr StringLiteral kShardyAttr = "sdy.sharding";

/// An attribute of either form of `op`. `path` may name a field of a structured
/// attribute, as in "numbers.field".
Attribute getSourceAttr(Operation *op, StringRef path);
/// `type` with signless integers, as linalg has them.
Type getSignlessType(Type type);
/// Whether a tensor of the input holds unsigned integers or booleans.
bool isUnsigned(Value original);

/// One op being imported. Reading an attribute that is missing or malformed
/// reports it, makes `ok` false, and gives values that are safe to look at.
class SourceOp {
public:
  SourceOp(Operation *op, ImplicitLocOpBuilder &b, IRMapping &mapping);

  Operation *op;
  ImplicitLocOpBuilder &b;
  /// The operands, already converted.
  SmallVector<Value> operands;

  RankedTensorType getType(unsigned result = 0) const;
  ArrayRef<int64_t> getShape() const { return getType().getShape(); }
  int64_t getRank() const { return getType().getRank(); }
  Type getElementType() const { return getType().getElementType(); }

  bool ok() const { return !broken; }
  /// Reports "expected <what>" unless `holds`. Returns `ok`.
  bool expect(bool holds, const Twine &what);

  void reject(const Twine &message);
  /// For when the error has been reported.
  void abandon() { broken = true; }

  Attribute getAttr(StringRef name) const { return getSourceAttr(op, name); }
  int64_t getInt(StringRef name, int64_t least, int64_t most,
                 std::optional<int64_t> otherwise = std::nullopt);
  /// `count` values from `least` up.
  Shape getInts(StringRef name, size_t count, int64_t least,
                std::optional<int64_t> otherwise = std::nullopt);
  /// Distinct dimensions below `rank`; none if the attribute is absent.
  Shape getDims(StringRef name, int64_t rank);

  /// `shape` with `steps` between its elements, and padded.
  Shape getPaddedShape(ArrayRef<int64_t> shape, ArrayRef<int64_t> lows,
                       ArrayRef<int64_t> highs, ArrayRef<int64_t> steps);
  /// Checks that `scalar` has rank 0 and the element type of `tensor`.
  bool expectScalarFor(Value tensor, Value scalar);
  /// Converts `count` operands from `first` on to the types that the body
  /// takes, which may be wider.
  void promoteForBody(unsigned first, unsigned count);
  /// The two halves of the operands of a reduction.
  std::pair<ValueRange, ValueRange> getInputsAndInits();

  /// Checks that a region combines two elements of each of `tensors`.
  bool expectCombiner(unsigned region, ValueRange tensors);
  /// Checks that region `index` is a body that takes `arguments` and returns
  /// `results`: tensors, or if `scalar`, their element types.
  bool expectRegion(unsigned index, TypeRange arguments, TypeRange results,
                    bool scalar);
  /// Converts region `index` for `arguments`, and returns what it returns.
  SmallVector<Value> inlineRegion(ImplicitLocOpBuilder &at, unsigned index,
                                  ValueRange arguments);
  /// The same for a body of tensors of rank 0, which become scalars.
  SmallVector<Value> inlineScalarRegion(ImplicitLocOpBuilder &at,
                                        unsigned index, ValueRange arguments);
  /// Gives `target` region 0 as its body, which takes `types` twice over.
  /// `interleaved` is for a region that has the two of each type side by side.
  void buildBody(Operation *target, TypeRange types, bool interleaved = false);
  /// What a value of the input has been converted to, if it has yet.
  Value lookup(Value original) const { return mapping.lookupOrNull(original); }

private:
  Shape readInts(StringRef name);

  IRMapping &mapping;
  bool broken = false;
};

/// How an op on whole tensors is converted. It may return nothing if `ok` is
/// false; the importer checks the types of what it does return.
struct TensorConverter {
  static constexpr unsigned kAny = ~0u;
  unsigned minOperands, maxOperands;
  unsigned numResults, numRegions;
  Values (*convert)(SourceOp &);
};

/// The elements of the operands of an elementwise op.
struct Scalars {
  SourceOp &source;
  ImplicitLocOpBuilder &b;
  ValueRange values;
  /// Of the result.
  Type type;
  /// Of the last operand.
  bool isUnsigned;

  Value operator[](unsigned i) const { return values[i]; }
};

/// How an elementwise op is converted, on tensors and inside bodies alike.
struct ScalarConverter {
  enum Kinds { Bool = 1, Integer = 2, Float = 4, Number = 6, Any = 7 };
  unsigned numOperands;
  int kinds;
  Value (*convert)(Scalars);
};

using TensorConverters = llvm::StringMap<TensorConverter>;
void addShapeConverters(TensorConverters &converters);
void addReductionConverters(TensorConverters &converters);
void addConvolutionConverter(TensorConverters &converters);
void addPoolingConverters(TensorConverters &converters);
void addIndexingConverters(TensorConverters &converters);
void addControlConverters(TensorConverters &converters);
void addAttentionConverters(TensorConverters &converters);
void addOpaqueConverters(TensorConverters &converters);
void addManualConverters(TensorConverters &converters);

/// Carries an op through, for XLA to run.
Values convertOpaque(SourceOp &op);

/// On an op whose complex tensors have been split and whose tokens have been
/// dropped, its original type. Such an op is carried through.
constexpr StringLiteral kSignatureAttr = "spmd.signature";

/// Makes each complex tensor in `body` two real ones, and drops its tokens.
/// It stays in the input's dialects.
LogicalResult splitComplexAndTokens(Region &body);
bool isToken(Type type);
/// The ops that `splitComplexAndTokens` leaves none of.
ArrayRef<StringRef> getSplitOps();

/// On a `sdy.manual_computation`, the symbol and the axes of its mesh.
constexpr StringLiteral kMeshSymbolAttr = "spmd.mesh_symbol",
                        kMeshAxesAttr = "spmd.mesh_axes";
/// Whether a composite, or the target of a custom call, has such a converter.
bool isAttentionComposite(Operation *op);
bool isCudnnAttention(StringRef target);
const llvm::StringMap<ScalarConverter> &getScalarConverters();

/// On a `stablehlo.sort`, how many elements of each row its results keep.
constexpr StringLiteral kKeptAttr = "kept";

/// Rewrites a custom call that runs no foreign code into the ops that it stands
/// for, still in the input's dialects.
LogicalResult expandCustomCall(Operation *op, SymbolTable &symbols);

/// Gives a symbol to each mesh that a sharding spells out, and renames the
/// shardings of calls. A value that is placed on one device is kept whole.
void resolveShardyAttrs(ModuleOp module);
/// Marks `value` as a member of a sharding group, for `joinShardingGroups`.
void markGroupMember(ImplicitLocOpBuilder &b, Value value, int64_t group);
void joinShardingGroups(Operation *function);

/// The type to compute an elementwise op in, for the accuracy that it asks for.
Type getAccurateType(SourceOp &op, Type type);

/// How a product is computed, given its types and attributes.
struct ProductPrecision {
  explicit ProductPrecision(SourceOp &op);
  /// Rounds the elements of an operand as the algorithm says.
  Value roundOperand(ImplicitLocOpBuilder &b, unsigned side,
                     Value tensor) const;

  /// What each operand is rounded to first, if anything.
  std::array<FloatType, 2> operandTypes;
  /// No operand is narrowed to reach it.
  Type accumulatorType;
  bool forbidsTf32 = false;
};

/// Rounds to even at the last mantissa bit kept, then flushes what the exponent
/// cannot hold to zero or infinity.
Value reducePrecision(ImplicitLocOpBuilder &b, Value value, int64_t exponent,
                      int64_t mantissa);
/// Converts the elements of a tensor as `stablehlo.convert` does.
Value convertTensor(ImplicitLocOpBuilder &b, Value tensor, bool fromUnsigned,
                    Type type, bool toUnsigned);

Value convertInverseErf(Scalars x);
Value convertLogGamma(Scalars x);
Value convertDigamma(Scalars x);

/// Whether `op` is of a dialect that is imported.
bool isSourceOp(Operation *op);
/// Checks that `types` are tensors that can be imported.
LogicalResult verifyTensorTypes(TypeRange types, Location loc);

/// Converts the ops of `block` for `arguments`, and returns what it returns.
FailureOr<Values> convertBlock(Block &block, ValueRange arguments, OpBuilder &b,
                               IRMapping &mapping);
/// The same for a body of tensors of rank 0, which become scalars.
FailureOr<Values> convertScalarBlock(Block &block, ValueRange arguments,
                                     OpBuilder &b, IRMapping &mapping);

/// Sums products of `lhs` and `rhs` over the loops past those of `shape`.
Value buildProduct(SourceOp &op, unsigned numLoops, Access lhs, Access rhs,
                   ArrayRef<int64_t> shape);
/// The product of the first two operands, with these dimensions of each paired.
/// Its loops are the batch, the free dimensions of each side, and the sums.
Values buildDot(SourceOp &op, std::array<Shape, 2> batch,
                std::array<Shape, 2> summed);
Values convertRaggedDot(SourceOp &op);

/// Converts a scalar as `stablehlo.convert` does.
Value convertScalar(ImplicitLocOpBuilder &b, Value value, bool fromUnsigned,
                    Type type, bool toUnsigned);
/// A tensor of `shape` full of `fill`, with element i of `input` at
/// `lows + i * steps` wherever that is inside.
Value buildPad(ImplicitLocOpBuilder &b, Value input, Value fill,
               ArrayRef<int64_t> shape, ArrayRef<int64_t> lows,
               ArrayRef<int64_t> steps);
/// `input` with its dimensions in `order`.
Value buildTranspose(ImplicitLocOpBuilder &b, Value input,
                     ArrayRef<int64_t> order);
/// `input` with the dimensions that `isReversed` picks reversed.
Value buildReverse(ImplicitLocOpBuilder &b, Value input,
                   function_ref<bool(int64_t)> isReversed);
/// The dimensions below `rank` that are in neither list.
Shape getOtherDims(int64_t rank, ArrayRef<int64_t> first,
                   ArrayRef<int64_t> second = {});

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_IMPORTER_H
