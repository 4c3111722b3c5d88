//===- ShardingRule.h - How an op may be split ------------------*- C++ -*-===//
//
// A rule names an op's factors, as an einsum does. A product is
//
//   [i, k], [k, j] -> [i, j]      i and j parallel, k reduced by a sum
//
// and a reshape is [(i j)] -> [i, j]. A strategy gives each factor some axes,
// and the sharding of every operand and result follows.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RULES_SHARDINGRULE_H
#define SPMD_RULES_SHARDINGRULE_H

#include "Spmd/Dialect/Exchange.h"

namespace mlir::spmd {

struct Factor {
  enum Kind {
    /// Blocks of it are independent.
    Parallel,
    /// Each block gives a part of every result that lacks the factor. So does a
    /// table's dimension that is looked up by index, since a row is found in
    /// one block.
    Reduced,
    /// Each block is condensed to `summary` elements, which are all gathered.
    Summarized,
    /// It cannot be split.
    Whole
  };
  int64_t size;
  Kind kind = Parallel;
  int64_t summary = 0;
  /// Whether the order of its indices matters. If not, the op gives the same
  /// values when all its tensors are permuted alike along it, provided that any
  /// position that it computes with is the original one.
  bool isOrdered = true;
  /// Whether the work grows along it, as it does under a causal mask. Each
  /// device then trades half of its block with its mirror image, and back.
  bool isSkewed = false;

  bool operator==(const Factor &) const = default;
};

/// How a dimension of a tensor relates to the factors.
struct DimRule {
  enum Kind {
    /// It is the product of its factors, major to minor. With none, it is
    /// whole.
    Plain,
    /// Index i of its factor reads `extent` elements from `offset + step * i`,
    /// as far as there are any.
    Window,
    /// Its element i goes to index `offset + step * i` of its factor.
    Placed
  };
  int64_t size;
  SmallVector<unsigned, 2> factors;
  Kind kind = Plain;
  int64_t offset = 0, step = 1, extent = 1;
  bool operator==(const DimRule &) const = default;
};

struct TensorRule {
  /// Null for an operand or result that is no tensor.
  RankedTensorType type;
  SmallVector<DimRule, 4> dims;
  /// The reductions start from it, so it is partial wherever the result is.
  bool isAccumulator = false;
  /// Only the elements that indices pick are touched.
  bool isTable = false;
  /// Its rows are sent between devices if the op is routed.
  bool travels = false;

  bool hasFactor(unsigned factor) const {
    return llvm::any_of(dims, [&](const DimRule &dim) {
      return llvm::is_contained(dim.factors, factor);
    });
  }
  bool operator==(const TensorRule &) const = default;
};

/// Says that data picks one index of the factor `destination` for each row, as
/// a router picks an expert for a token. Axes that split the rows may then
/// split the destination as well. The op is *routed* over those: a row travels
/// to the device that has its index.
struct RoutingRule {
  unsigned destination;
  SmallVector<unsigned, 3> rows;
  /// How many times its even share the busiest destination gets.
  double skew = 1;
  /// Routing needs a device to have this many rows.
  int64_t leastRows = 1;
  /// Whether the destinations are experts, which must be split evenly for it.
  bool hasExperts = false;
  /// If the rows are in slots, how many there are in all. Where a row's slot is
  /// depends on the strategy, so all ops with the same slots need the same
  /// `getRoute`.
  int64_t slots = 0;

  bool operator==(const RoutingRule &) const = default;
};

struct ShardingRule {
  SmallVector<Factor> factors;
  SmallVector<TensorRule, 3> operands;
  SmallVector<TensorRule, 1> results;
  /// Of the reduced factors.
  Combiner combiner = Combiner::Sum;
  /// Sets of operands in which the op is linear: if all of one set are partial
  /// sums and the other operands are whole, the results are partial sums.
  SmallVector<SmallVector<unsigned, 2>, 2> linearSets;
  /// Whether the op sums products of its first two operands, so that zeros in
  /// their padding change nothing. Unless the rule gives `flops` itself, this
  /// makes the op a library call of two FLOPs a point.
  bool isProduct = false;
  /// Whether it runs as a routine, such as a GEMM, that needs its operands in
  /// memory. Other ops run as kernels, into which their operands can be fused.
  bool isLibraryCall = false;
  /// Whether its FLOPs run at the rate of fused attention.
  bool isAttention = false;
  /// The work at each point of the factors: FLOPs at the rate of a matrix
  /// product, and other arithmetic in simple instructions.
  double flops = 0, instructions = 0;
  std::optional<RoutingRule> routing;

  /// With these tensors, every dimension whole.
  static ShardingRule whole(TypeRange operands, TypeRange results);
  /// For tensors of one shape, whose elements correspond, linear in them all.
  static ShardingRule identity(TypeRange operands, TypeRange results);

  unsigned addFactor(Factor factor);
  /// Declares the op linear in all its tensor operands together.
  void setLinear();
  /// Declares that order does not matter along any parallel factor.
  void setParallelUnordered();
  /// The product of the sizes of its factors.
  double getNumPoints() const;
  bool operator==(const ShardingRule &) const = default;
};

llvm::hash_code hash_value(const ShardingRule &rule);

/// One way to split an op.
struct Strategy {
  /// For each factor.
  SmallVector<Axes, 6> axes;
  /// The axes over which the operands of `linearSet` come in partial, and the
  /// results go out so.
  Axes pending;
  unsigned linearSet = 0;
  /// Only a pin holds a value that is pending by anything but a sum.
  Combiner pendingCombiner = Combiner::Sum;

  explicit Strategy(const ShardingRule &rule) : axes(rule.factors.size()) {}
  Axes getUsedAxes() const;
  bool operator==(const Strategy &) const = default;
};

/// Gives the factors of `dim` those of `axes` that they can take, where that
/// extends what `strategy` has. Returns whether it took them all.
bool adoptAxes(const ShardingRule &rule, const DimRule &dim, const Axes &axes,
               Strategy &strategy);
/// The same for each dimension of a tensor.
bool adoptSharding(const ShardingRule &rule, const TensorRule &tensor,
                   const Sharding &sharding, Strategy &strategy);
/// Whether every dimension of the op can be cut as `strategy` says.
bool isValid(const ShardingRule &rule, const Strategy &strategy);

/// The axes that split the rows of an op with a `RoutingRule`.
Axes getRowAxes(const ShardingRule &rule, const Strategy &strategy);
/// The axes over which rows travel. They are all those of the destination, or
/// none.
Axes getRoutedAxes(const ShardingRule &rule, const Strategy &strategy);

/// What decides the slot of each row: the axes of each factor of the rows, and
/// then the routed ones.
SmallVector<Axes, 4> getRoute(const ShardingRule &rule,
                              const Strategy &strategy);
/// A strategy with `route`, and as much of `strategy` as goes with that.
Strategy withRoute(const ShardingRule &rule, const Strategy &strategy,
                   ArrayRef<Axes> route);
/// Equal for the ops that need the same route, and empty for one with no slots.
Shape getSlotsKey(const ShardingRule &rule);

Axes getDimAxes(const DimRule &dim, const Strategy &strategy);
/// The axes of the factors of this kind.
Axes getFactorAxes(const ShardingRule &rule, const Strategy &strategy,
                   Factor::Kind kind);
Sharding getOperandSharding(const ShardingRule &rule, const Strategy &strategy,
                            unsigned operand);
Sharding getResultSharding(const ShardingRule &rule, const Strategy &strategy,
                           unsigned result);

/// The shape in which the local op makes a result.
Shape getLocalResultShape(const ShardingRule &rule, const Strategy &strategy,
                          unsigned result);
/// What brings an operand from its blocks to what the local op reads, if those
/// differ. All its windows are then cut out: one with an extent of 1 is dense,
/// and a wider one has its offset removed.
std::optional<Exchange> getOperandExchange(const ShardingRule &rule,
                                           const Strategy &strategy,
                                           unsigned operand);
/// What brings a local result to its blocks, if those differ.
std::optional<Exchange> getResultExchange(const ShardingRule &rule,
                                          const Strategy &strategy,
                                          unsigned result);
/// What moves the operands with placed dimensions into the result, if any of
/// those is split.
std::optional<Exchange> getPlacement(const ShardingRule &rule,
                                     const Strategy &strategy);
bool isPlaced(const TensorRule &tensor);

/// What trades a tensor of `localShape` between the devices with the
/// coordinates c and n - 1 - c over `axes`. Its first dimension has size 1.
Exchange getMirrorExchange(ArrayRef<int64_t> localShape, const Axes &axes);

} // namespace mlir::spmd

#endif // SPMD_RULES_SHARDINGRULE_H
