//===- Conversion.h - Give a tensor its argument's type ---------*- C++ -*-===//

#ifndef SPMD_LIB_TENSORS_CONVERSION_H
#define SPMD_LIB_TENSORS_CONVERSION_H

#include "StoredTensor.h"

namespace mlir::spmd {

/// Loads `stored` as `expected`. A wider float is rounded to a narrower one;
/// any other conversion must keep every value. `note` is told what was done.
llvm::Expected<HostTensor>
loadAs(const StoredTensor &stored, const TensorSpec &expected,
       llvm::function_ref<void(const llvm::Twine &)> note);

} // namespace mlir::spmd

#endif // SPMD_LIB_TENSORS_CONVERSION_H
