//===- TileProducts.h - Products of matrices that are in cache --*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_TILEPRODUCTS_H
#define SPMD_RUNTIME_HOST_TILEPRODUCTS_H

#include "../Tiles.h"

namespace spmd_runtime {

/// All three tiles must be f32, or all f64.
void multiplyInCache(const Multiplication &product);

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_TILEPRODUCTS_H
