//===- Structured.h - Build and read linalg programs ------------*- C++ -*-===//

#ifndef SPMD_UTILS_STRUCTURED_H
#define SPMD_UTILS_STRUCTURED_H

#include "Spmd/Dialect/Constants.h"
#include "Spmd/Dialect/Sharding.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::spmd {

/// An index that is `offset` plus a multiple of each loop.
struct LinearIndex {
  int64_t offset = 0;
  SmallVector<int64_t> coefficients;

  /// Fails if `expr` divides, or has symbols.
  static std::optional<LinearIndex> get(AffineExpr expr, unsigned numLoops);
};

/// The value of every element, if `value` is a constant or a fill with one.
TypedAttr getSplatValue(Value value);
/// Whether `value` is a splat of zero, of either sign.
bool isZeroSplat(Value value);
/// Whether the owner of `operand` needs its elements, not only its shape.
bool isRead(OpOperand &operand);

/// The value that `combiner` ignores.
TypedAttr getNeutralValue(Combiner combiner, Type type);
/// The combiner that `op` applies to its two operands, if it is one.
std::optional<Combiner> getCombiner(Operation *op);
/// If `yielded` combines `accumulator`, which nothing else uses, with some
/// other value, returns the combiner.
std::optional<Combiner> matchCombiner(Value yielded, Value accumulator);
/// How the updates of `op` combine with its table, if their order is free.
std::optional<Combiner> getScatterCombiner(ScatterOp op);
/// Whether the updates of `op` replace the elements of its one table.
bool isOverwrite(ScatterOp op);
/// The scatter that updates result number `result` of `loop`, if nothing else
/// in the loop touches that.
ScatterOp getOnlyWrite(scf::ForOp loop, unsigned result);

/// Whether every result of a linalg op, reduce or scan is only combined with
/// its running value. Narrow floats then accumulate in f32, and in any order.
bool isPlainReduction(Operation *op);
/// Whether `op` is `out += lhs * rhs`, with at most a widening of the inputs.
bool isContraction(linalg::LinalgOp op);
/// Whether `op` is a `truncf` with the flag `contract`, which lets a widening
/// that follows it skip both.
bool isOptionalRounding(Operation *op);

/// Whether `op` only rearranges or repeats the elements of its one input.
bool isRearrangement(linalg::GenericOp op);
/// Whether a contraction is a product of matrices rather than a convolution.
bool isMatrixProduct(linalg::GenericOp op);
/// The indices of a gather or scatter, and its maps.
MutableOperandRange getLookupIndices(Operation *lookup);
SmallVector<AffineMap> getLookupMaps(Operation *lookup);
/// Whether `lookup` has one index, whose dimensions are its first loops, and
/// which picks whole rows along the first dimension of one table.
bool takesRows(LookupOpInterface lookup);

/// Whether `lookup` reads or writes one whole row of its table, as `scan` does,
/// and keeps a dimension of size 1 for it.
bool reachesOneRow(LookupOpInterface lookup);

/// The shortest dimension of a whole tensor that `root` looks up by an index
/// from its data, if it still shows one. Random integers should be below it.
std::optional<int64_t> findIndexBound(Operation *root);
/// About how many simple instructions one run of a scalar body takes.
int64_t countInstructions(Region &body);
/// As `isFunctionOfDim`, which is slow, since it looks `loop` up in the
/// context.
bool usesLoop(AffineExpr index, unsigned loop);
bool usesLoop(AffineMap map, unsigned loop);
/// The size of each loop.
Shape getLoopSizes(linalg::GenericOp op);

Value buildSplat(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                 TypedAttr value);
Value buildEmpty(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape, Type type);
/// A scalar constant of an integer, index or float type.
Value buildNumber(ImplicitLocOpBuilder &b, Type type, int64_t value);

/// A tensor, and the map from loops to the element of it that is used.
struct Access {
  /// An identity, or for a tensor of rank 0, a broadcast.
  Access(Value tensor) : tensor(tensor) {}
  Access(Value tensor, AffineMap map) : tensor(tensor), map(map) {}

  Value tensor;
  AffineMap map;
};

using ElementFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
using BodyFn =
    function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

/// A `linalg.generic` whose loops reduce unless the outputs use them.
linalg::GenericOp buildGeneric(ImplicitLocOpBuilder &b, unsigned numLoops,
                               ArrayRef<Access> inputs,
                               ArrayRef<Access> outputs, BodyFn body);
/// A tensor of `shape` whose elements `element` computes from those of
/// `inputs`.
Value buildElementwise(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                       Type type, ArrayRef<Access> inputs, ElementFn element);
/// Adds two tensors of one type.
Value buildSum(ImplicitLocOpBuilder &b, Value x, Value y);
/// `input` with each element converted to another float type.
Value buildFloatCast(ImplicitLocOpBuilder &b, Value input, Type type);

/// An integer that orders floats totally, with -0 under +0 and NaN at the ends.
Value buildTotalOrderKey(ImplicitLocOpBuilder &b, Value value);

/// A broadcast, transpose or reversal of `input`.
Value buildRearrangement(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                         Access input);
/// A tensor whose elements are their index along `dim`.
Value buildIota(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape, Type type,
                int64_t dim);
/// Collapses and expands only the dimensions that change.
Value buildReshape(ImplicitLocOpBuilder &b, Value input,
                   ArrayRef<int64_t> shape);
bool isReshape(Operation *op);
/// What `value` is a reshape of, through any number of them.
Value skipReshapes(Value value);

/// `starts` and `steps` default to zeros and ones.
Value buildExtractSlice(ImplicitLocOpBuilder &b, Value input,
                        ArrayRef<int64_t> sizes, ArrayRef<int64_t> starts = {},
                        ArrayRef<int64_t> steps = {});
/// `size` indices of `dim` from `start`, and all of the other dimensions.
Value buildSlice(ImplicitLocOpBuilder &b, Value tensor, unsigned dim,
                 int64_t start, int64_t size);
Value buildInsertSlice(ImplicitLocOpBuilder &b, Value input, Value dest,
                       ArrayRef<int64_t> starts = {},
                       ArrayRef<int64_t> steps = {});
/// A scatter that replaces elements of `table`.
Value buildOverwrite(ImplicitLocOpBuilder &b, Value table, ValueRange indices,
                     Value update, ArrayAttr maps);
/// The maps of a lookup that `reachesOneRow` of a table of `rank`.
ArrayAttr getRowMaps(MLIRContext *context, unsigned rank);
/// Row `index` of `table`, and `table` with that row replaced.
Value buildRowRead(ImplicitLocOpBuilder &b, Value table, Value index);
Value buildRowWrite(ImplicitLocOpBuilder &b, Value table, Value index,
                    Value row);
/// A scalar of type `index`, as a tensor with which to look up.
Value buildIndexTensor(ImplicitLocOpBuilder &b, Value scalar);
/// `shape`, after a dimension of size `rows`.
Shape stackShape(int64_t rows, ArrayRef<int64_t> shape);
/// Combines two scalars.
Value buildCombination(ImplicitLocOpBuilder &b, Combiner combiner, Value x,
                       Value y);

/// Brings the sizes that a slice or a reshape spells out in line with its
/// types, after a dimension that it passes on whole has been resized.
void updateSpelledSizes(Operation *op);

/// The map from `numLoops` loops to the given ones.
AffineMap getProjection(MLIRContext *context, unsigned numLoops,
                        ArrayRef<int64_t> loops);
/// Clones the ops of `body` for `arguments`, and returns what it yields.
SmallVector<Value> inlineBody(OpBuilder &b, Block &body, ValueRange arguments);

} // namespace mlir::spmd

#endif // SPMD_UTILS_STRUCTURED_H
