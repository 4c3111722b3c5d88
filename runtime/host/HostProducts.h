//===- HostProducts.h - Matrix products on the CPU --------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_HOSTPRODUCTS_H
#define SPMD_RUNTIME_HOST_HOSTPRODUCTS_H

#include "spmd/Manifest.h"

namespace spmd_runtime {

/// Runs a product with BLAS, or for integers with plain loops.
void multiplyOnHost(const Product &product, const void *lhs, const void *rhs,
                    void *result);
/// Loads BLAS, so that a missing one is reported before the first step.
void prepareHostProducts();

/// While any of these exists, BLAS starts no threads, since each rank is one
/// already. A host that shares the library then gets its own setting back.
class SerialBlas {
public:
  SerialBlas();
  SerialBlas(const SerialBlas &) = delete;
  ~SerialBlas();
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_HOSTPRODUCTS_H
