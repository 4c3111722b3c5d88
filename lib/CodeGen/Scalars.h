//===- Scalars.h - Emit scalar ops ------------------------------*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_SCALARS_H
#define SPMD_LIB_CODEGEN_SCALARS_H

#include "Spmd/Dialect/Sharding.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::spmd {

/// Emits scalar code in one function, whose device number is `device`.
class ScalarEmitter {
public:
  ScalarEmitter(ImplicitLocOpBuilder &b, const Mesh &mesh, Value device)
      : b(b), mesh(mesh), device(device) {}

  /// `op` on `operands`. A narrow float op computes in f32 and rounds, unless
  /// it is given a wide operand: then its result stays wide.
  SmallVector<Value> emit(Operation *op, ValueRange operands);

  Value getIndex(int64_t value);
  Value getCoordinate(const Axes &axes);
  /// f32 for a narrow float.
  static Type getWideType(Type type);
  Value convert(Value value, Type type);

  /// A scalar's bits, in the low end of 64.
  Value toWord(Value value);
  Value fromWord(Value word, Type type);

  /// Elements of `type` from `base` on. A boolean takes a byte.
  Value load(Type type, Value base, Value offset);
  void store(Value value, Value base, Value offset);
  Value getAddress(Type type, Value base, Value offset);

  ImplicitLocOpBuilder &b;
  const Mesh &mesh;
  Value device;
};

/// Calls the C function `name`. `resultType` is null if it returns nothing.
Value callExternal(ImplicitLocOpBuilder &b, StringRef name, Type resultType,
                   ValueRange arguments);
/// Declares the functions that `callExternal` has called.
void declareExternals(Operation *module);

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_SCALARS_H
