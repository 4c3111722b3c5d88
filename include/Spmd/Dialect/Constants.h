//===- Constants.h - The elements of a constant -----------------*- C++ -*-===//

#ifndef SPMD_DIALECT_CONSTANTS_H
#define SPMD_DIALECT_CONSTANTS_H

#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::spmd {

/// The row-major bytes of a constant, with a byte for each boolean, if it has
/// any.
std::optional<std::string> getElementBytes(ElementsAttr elements);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_CONSTANTS_H
