//===- Elements.h - Emit one element of a value -----------------*- C++ -*-===//
//
// An inlined value is never stored: asking for its element at some indices
// emits its op's body on elements of its operands, down to loads of stored
// values. Indices are affine expressions, so those of slices and transposes
// compose.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_CODEGEN_ELEMENTS_H
#define SPMD_LIB_CODEGEN_ELEMENTS_H

#include "Scalars.h"
#include "Spmd/Rules/ShardingRule.h"
#include "Spmd/Schedule/Schedule.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <map>
#include <variant>

namespace mlir::spmd {

using Indices = SmallVector<AffineExpr>;
using Values = SmallVector<Value>;

/// The ends of the part of a loop that one call takes. An epilogue takes part
/// of two.
enum class Bound { Begin, End, FirstColumn, EndColumn };

/// A function being emitted, for one task at a time. It takes the device
/// number, then whichever buffers and scalars it turns out to need.
class ElementEmitter {
public:
  /// `b` stands in the entry block, which so far has just the device number.
  ElementEmitter(ImplicitLocOpBuilder &b, const Mesh &mesh,
                 const Schedule &schedule, const Task &task);

  const Task &getTask() const { return *task; }
  /// Goes on to another task of the same kernel.
  void setTask(const Task &next);

  /// Each is a pointer or a word: the leader of a buffer, an extra, a scalar of
  /// the per-device program, a bound, or a constant.
  using Parameter =
      std::variant<unsigned, spmd_runtime::Extra, Value, Bound, int64_t>;
  ArrayRef<Parameter> getParameters() const { return parameters; }
  Value getExtra(spmd_runtime::Extra extra);
  Value getIndexParameter(Bound bound);
  /// An index that the caller gives, so that one kernel serves many values.
  Value addConstantParameter(int64_t value);

  Value getElement(Value tensor, ArrayRef<AffineExpr> indices);
  /// The elements that `maps` pick from `tensors` at `loops`.
  Values getElements(ValueRange tensors, ArrayRef<AffineMap> maps,
                     ArrayRef<AffineExpr> loops);
  /// What `body` yields for `arguments`. `loops` are what `linalg.index` gives.
  Values emitBody(Block &body, ValueRange arguments,
                  ArrayRef<AffineExpr> loops = {});
  /// The position in `table` for a gather or scatter at `loops`, and whether it
  /// is inside. If not, it is some other position that is.
  std::pair<Indices, Value> getTablePosition(Value table, ValueRange indices,
                                             ArrayAttr maps,
                                             ArrayRef<AffineExpr> loops);

  Value load(Type type, const View &view, ArrayRef<AffineExpr> indices);
  void store(Value value, const View &view, ArrayRef<AffineExpr> indices);
  Value getBase(const View &view);
  Value getAddress(Type type, const View &view, ArrayRef<AffineExpr> indices);
  /// Lets an index that is computed at run time stand in expressions.
  AffineExpr addVariable(Value index);
  Value evaluate(AffineExpr expr);
  /// Runs `emit`, whose values must not be reused outside its region.
  void inScope(function_ref<void()> emit);

  /// Where in its buffer an element has been loaded or stored.
  struct Offset {
    AffineExpr expr;
    unsigned buffer;
  };
  /// What `index` stands for, if it is an offset into a view.
  std::optional<Offset> findOffset(Value index) const {
    auto found = offsets.find(index);
    return found == offsets.end() ? std::nullopt : std::optional(found->second);
  }
  /// An offset in terms of all the variables that there are now.
  std::optional<LinearIndex> getLinearForm(const Offset &offset) const {
    return LinearIndex::get(offset.expr, variables.size());
  }

  /// For each of the loops of `sizes`, how many elements `emit` reads from
  /// views that are contiguous along it. Nothing that it emits is kept.
  Shape countContiguousReads(ArrayRef<int64_t> sizes,
                             function_ref<void(ArrayRef<AffineExpr>)> emit);

  /// Whether the task's lookups all miss, and the element that `emit` gives is
  /// then `neutral` for every index of some inner loops, for which it is given
  /// a stand-in. False if only the inner loops themselves could tell. Adds to
  /// `rows` the addresses at which those loops start to read tables.
  Value emitIsIdle(Value neutral, function_ref<Value(AffineExpr)> emit,
                   Values &rows);

  ScalarEmitter scalars;
  ImplicitLocOpBuilder &b;
  const Schedule &schedule;

private:
  Value compute(Operation *op, ArrayRef<AffineExpr> indices);
  /// Where `tensor` is stored, or null if it is inlined.
  const View *findLeaf(Value tensor) const;
  Value getOffset(const View &view, ArrayRef<AffineExpr> indices);
  Value getParameter(Parameter parameter, Type type);

  const Task *task;
  Block *entry;
  SmallVector<Parameter> parameters;
  Values variables;
  /// While it is set, gathers give zero, and this says whether any is wrong to.
  Value isAnyFound;
  /// Where those gathers would have read.
  Values unreadRows;
  DenseMap<Value, Offset> offsets;
  /// The variables that are positions in tables.
  SmallVector<unsigned> lookedUp;
  std::map<SmallVector<const void *>, Value> known;
};

/// The results of `map` at `loops`.
Indices apply(AffineMap map, ArrayRef<AffineExpr> loops);
/// Where the view that `rule` describes finds its element at `indices`.
Indices getSourcePosition(const ShardingRule &rule,
                          ArrayRef<AffineExpr> indices, AffineExpr zero);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_ELEMENTS_H
