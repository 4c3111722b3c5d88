//===- HloBuilder.h - Build StableHLO ops -----------------------*- C++ -*-===//
//
// StableHLO is not a dependency, so its ops are generic and its attributes are
// opaque text. They are checked by whoever reads the printed module.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_EXPORT_HLOBUILDER_H
#define SPMD_LIB_EXPORT_HLOBUILDER_H

#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/Builders.h"

namespace mlir::spmd {

using Values = SmallVector<Value>;

/// "[1, 2, 3]", for the text of an attribute.
std::string spellList(ArrayRef<int64_t> values);

/// Whether `op` is the StableHLO op called `name`.
bool isHlo(Operation *op, StringRef name);

/// Each method returns its operand where the op would change nothing.
class HloBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using RegionFn = function_ref<Values(ValueRange)>;

  /// A `name` without a dialect is StableHLO's.
  Operation *emit(StringRef name, ValueRange operands, TypeRange results,
                  ArrayRef<NamedAttribute> attrs = {}, unsigned numRegions = 0);
  Value emit(StringRef name, ValueRange operands, ArrayRef<int64_t> shape,
             Type type, ArrayRef<NamedAttribute> attrs = {});
  /// The attribute that is printed as `#dialect.text` or `#dialect<text>`.
  Attribute spell(const Twine &text, StringRef dialect = "stablehlo");
  /// Gives `region` a block that takes `types` and returns what `body` does.
  void fill(Region &region, TypeRange types, RegionFn body,
            StringRef terminator = "return");
  /// The same for a body that combines two scalars of `type`.
  void fillCombiner(Region &region, Type type, Combiner combiner);

  /// Indices become i64.
  Type convertType(Type type);
  Value constant(ElementsAttr elements);
  Value splat(TypedAttr value, ArrayRef<int64_t> shape = {});
  Value zeros(Type tensorType);
  /// Scalars of the element type of `like`.
  Value integer(Type like, int64_t value);
  Value real(Type like, double value);
  Value index(int64_t value) { return integer(getI64Type(), value); }
  Value iota(ArrayRef<int64_t> shape, int64_t dim);

  /// An elementwise op. Here and below, operands of rank 0 are broadcast.
  Value apply(StringRef name, ValueRange operands);
  Value apply(StringRef name, Value lhs, int64_t rhs) {
    return apply(name, {lhs, integer(lhs.getType(), rhs)});
  }
  Value compare(StringRef direction, Value lhs, Value rhs);
  Value compare(StringRef direction, Value lhs, int64_t rhs) {
    return compare(direction, lhs, integer(lhs.getType(), rhs));
  }
  Value select(Value condition, Value yes, Value no);
  Value combine(Combiner combiner, Value lhs, Value rhs);
  Value convert(Value value, Type type);
  Value bitcast(Value value, Type type);

  Value reshape(Value value, ArrayRef<int64_t> shape);
  Value transpose(Value value, ArrayRef<int64_t> order);
  /// Dimension i of `value` becomes dimension `dims[i]`, which ascend.
  Value broadcast(Value value, ArrayRef<int64_t> shape,
                  ArrayRef<int64_t> dims = {});
  /// `starts` default to zeros, and `steps`, which may be negative, to ones.
  Value slice(Value value, ArrayRef<int64_t> sizes,
              ArrayRef<int64_t> starts = {}, ArrayRef<int64_t> steps = {});
  Value sliceAlong(Value value, int64_t dim, int64_t size, int64_t start = 0,
                   int64_t step = 1);
  /// The inverse of `slice`, with the scalar `padding` everywhere else.
  Value pad(Value value, Value padding, ArrayRef<int64_t> shape,
            ArrayRef<int64_t> starts = {}, ArrayRef<int64_t> steps = {});
  /// With zeros after it.
  Value grow(Value value, ArrayRef<int64_t> shape);
  Value reverse(Value value, ArrayRef<int64_t> dims);
  Value concatenate(ValueRange values, int64_t dim);
  /// A null start is zero.
  Value dynamicSlice(Value value, ArrayRef<Value> starts,
                     ArrayRef<int64_t> sizes);
  Value dynamicUpdateSlice(Value value, Value update, ArrayRef<Value> starts);

  Value reduce(Value value, ArrayRef<int64_t> dims, Combiner combiner);
  /// Runs `body` `count` times. It takes the iteration, and then what it
  /// carries.
  Values repeat(Value count, ValueRange inits, RegionFn body);
  Values repeat(int64_t count, ValueRange inits, RegionFn body);

private:
  Values broadcastAlike(ValueRange operands);
  Values completeStarts(ArrayRef<Value> starts);
};

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_HLOBUILDER_H
