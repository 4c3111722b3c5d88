//===- Conversion.h - Give a tensor its argument's type ---------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_CONVERSION_H
#define SPMD_LIB_TENSORS_CONVERSION_H

#include "StoredTensor.h"

namespace mlir::spmd {

/// Whether `stored` can be read as `expected`, if its values fit.
llvm::Error checkCompatible(const StoredTensor &stored,
                            const TensorSpec &expected);

/// Reads runs of a tensor as another type. A wider float is rounded to a
/// narrower one; any other conversion must keep every value.
class Converter {
public:
  Converter(const StoredTensor &stored, const char *data, DType type);

  void read(int64_t first, int64_t count, char *target);
  /// Fails if a value did not fit. Otherwise tells `note` what was done.
  llvm::Error finish(llvm::function_ref<void(const llvm::Twine &)> note) const;

private:
  /// Converts the `count` elements of `block`, which begins at `first`.
  void convert(int64_t first, int64_t count, HostTensor target);
  bool rounds() const;

  const StoredTensor &stored;
  const char *data;
  DType type;
  HostTensor block;
  /// The first element that did not fit, or became infinite.
  std::string misfit;
  bool hasOddBools = false;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_CONVERSION_H
