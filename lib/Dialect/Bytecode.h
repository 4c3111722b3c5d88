//===- Bytecode.h - Attributes that bytecode cannot hold as text *- C++ -*-===//

#ifndef SPMD_LIB_DIALECT_BYTECODE_H
#define SPMD_LIB_DIALECT_BYTECODE_H

#include "Spmd/Dialect/Spmd.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::spmd {

struct SpmdBytecode : BytecodeDialectInterface {
  explicit SpmdBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}
  Attribute readAttribute(DialectBytecodeReader &reader) const override;
  LogicalResult writeAttribute(Attribute attr,
                               DialectBytecodeWriter &writer) const override;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_DIALECT_BYTECODE_H
