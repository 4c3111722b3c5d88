//===- Geo.h - The host's dialect -------------------------------*- C++ -*-===//

#ifndef EMBED_GEO_H
#define EMBED_GEO_H

#include "mlir/IR/BuiltinOps.h"

namespace geo {

void registerDialect(mlir::DialectRegistry &registry);

/// Turns the dialect's ops into linalg, in a whole or a per-device program.
void lowerToLinalg(mlir::ModuleOp module);

} // namespace geo

#endif // EMBED_GEO_H
