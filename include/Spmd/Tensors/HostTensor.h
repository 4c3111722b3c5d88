//===- HostTensor.h - A whole tensor in host memory -------------*- C++ -*-===//

#ifndef SPMD_TENSORS_HOSTTENSOR_H
#define SPMD_TENSORS_HOSTTENSOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <memory>
#include <string>

namespace mlir::spmd {

/// How elements are stored. A `Bool` is one byte that holds 0 or 1, and an
/// integer of 4 bits is the low half of one.
enum class DType {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  F8E4M3FN,
  F8E5M2,
  I4,
  U4
};

int64_t getByteWidth(DType dtype);
bool isFloat(DType dtype);
/// As MLIR spells it: "i1", "i32", "ui8", "bf16".
llvm::StringRef getName(DType dtype);

struct TensorSpec {
  DType dtype = DType::F32;
  llvm::SmallVector<int64_t> shape;

  int64_t getNumElements() const;
  int64_t getNumBytes() const { return getNumElements() * getByteWidth(dtype); }
  /// For messages: "f32[4, 8]".
  std::string str() const;
  bool operator==(const TensorSpec &) const = default;
};

/// Row-major elements in the host's byte order. Copies share their storage.
class HostTensor {
public:
  HostTensor() = default;
  /// A tensor of zeros.
  explicit HostTensor(TensorSpec spec);
  /// A view of bytes that `storage` keeps alive, such as a mapped file.
  HostTensor(TensorSpec spec, std::shared_ptr<char> storage)
      : spec(std::move(spec)), storage(std::move(storage)) {}

  const TensorSpec &getSpec() const { return spec; }
  /// Not necessarily aligned.
  const char *data() const { return storage.get(); }
  /// Only for a tensor that was not read from a file.
  char *data() { return storage.get(); }

  /// The element at a row-major position, whatever its type.
  double getAsDouble(int64_t position) const;
  /// For integer types: extended by sign, or by zeros if the type has none.
  int64_t getAsInteger(int64_t position) const;
  /// For float types: rounds to nearest.
  void setFloat(int64_t position, double value);
  /// For integer types: keeps the low bits.
  void setInteger(int64_t position, int64_t value);

private:
  TensorSpec spec;
  std::shared_ptr<char> storage;
};

} // namespace mlir::spmd

#endif // SPMD_TENSORS_HOSTTENSOR_H
