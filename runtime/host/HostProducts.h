//===- HostProducts.h - Matrix products on the CPU --------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_HOSTPRODUCTS_H
#define SPMD_RUNTIME_HOST_HOSTPRODUCTS_H

#include "KeptPanels.h"

namespace spmd_runtime {

/// A product, in parts that cores can share.
class HostProduct {
public:
  HostProduct(const Product &product, int64_t numCores);

  int64_t getNumParts() const { return (loops.*shared).getSize(); }
  /// `epilogue` may be empty.
  void run(Interval part, const void *lhs, const void *rhs, void *result,
           const Epilogue &epilogue, KeptPanels &kept) const;

private:
  Contraction loops;
  bool isTransposed;
  LoopNest Contraction::*shared;
};

/// Returns whether any of `products` calls BLAS, and if so loads it, so that a
/// missing one is reported before the first step.
bool prepareHostProducts(std::span<const Product> products);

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
