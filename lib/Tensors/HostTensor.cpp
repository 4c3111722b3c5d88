//===- HostTensor.cpp - A whole tensor in host memory ---------------------===//

#include "Spmd/Tensors/HostTensor.h"

#include "ShortFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemAlloc.h"

#include "llvm/Support/MathExtras.h"
#include <cstring>

using namespace llvm;

namespace mlir::spmd {

/// Calls `visitor` with a zero of the C++ type that stores `dtype`.
template <typename Visitor>
static auto visitStorageType(DType dtype, Visitor visitor) {
  switch (dtype) {
  case DType::I8:
    return visitor(int8_t());
  case DType::I16:
    return visitor(int16_t());
  case DType::I32:
    return visitor(int32_t());
  case DType::I64:
    return visitor(int64_t());
  case DType::Bool:
  case DType::I4:
  case DType::U4:
  case DType::U8:
    return visitor(uint8_t());
  case DType::F8E4M3FN:
    return visitor(Float8E4M3FN());
  case DType::F8E5M2:
    return visitor(Float8E5M2());
  case DType::U16:
    return visitor(uint16_t());
  case DType::U32:
    return visitor(uint32_t());
  case DType::U64:
    return visitor(uint64_t());
  case DType::F16:
    return visitor(Float16());
  case DType::BF16:
    return visitor(BFloat16());
  case DType::F32:
    return visitor(float());
  case DType::F64:
    return visitor(double());
  }
  llvm_unreachable("unknown DType");
}

template <typename T>
static T load(const char *data, int64_t position) {
  T value;
  std::memcpy(&value, data + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
static void store(char *data, int64_t position, T value) {
  std::memcpy(data + position * sizeof(T), &value, sizeof(T));
}

static bool isNibble(DType dtype) {
  return dtype == DType::I4 || dtype == DType::U4;
}

int64_t getByteWidth(DType dtype) {
  return visitStorageType(dtype, []<typename T>(T) { return sizeof(T); });
}

bool isFloat(DType dtype) {
  return visitStorageType(dtype,
                          []<typename T>(T) { return !std::is_integral_v<T>; });
}

StringRef getName(DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return "i1";
  case DType::I8:
    return "i8";
  case DType::I16:
    return "i16";
  case DType::I32:
    return "i32";
  case DType::I64:
    return "i64";
  case DType::U8:
    return "ui8";
  case DType::U16:
    return "ui16";
  case DType::U32:
    return "ui32";
  case DType::U64:
    return "ui64";
  case DType::F16:
    return "f16";
  case DType::BF16:
    return "bf16";
  case DType::F32:
    return "f32";
  case DType::F64:
    return "f64";
  case DType::F8E4M3FN:
    return "f8E4M3FN";
  case DType::F8E5M2:
    return "f8E5M2";
  case DType::I4:
    return "i4";
  case DType::U4:
    return "ui4";
  }
  llvm_unreachable("unknown DType");
}

int64_t TensorSpec::getNumElements() const { return product_of(shape); }

std::string TensorSpec::str() const {
  return formatv("{0}[{1}]", getName(dtype), iterator_range(shape));
}

HostTensor::HostTensor(TensorSpec spec)
    : spec(std::move(spec)),
      storage(static_cast<char *>(safe_calloc(this->spec.getNumBytes(), 1)),
              std::free) {}

double HostTensor::getAsDouble(int64_t position) const {
  if (isNibble(spec.dtype))
    return getAsInteger(position);
  return visitStorageType(spec.dtype, [&]<typename T>(T) {
    return static_cast<double>(load<T>(data(), position));
  });
}

int64_t HostTensor::getAsInteger(int64_t position) const {
  if (isNibble(spec.dtype))
    return spec.dtype == DType::I4 ? SignExtend64<4>(data()[position])
                                   : data()[position] & 15;
  return visitStorageType(spec.dtype, [&]<typename T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>)
      return load<T>(data(), position);
    llvm_unreachable("not an integer tensor");
  });
}

void HostTensor::setFloat(int64_t position, double value) {
  assert(isFloat(spec.dtype) && "not a float tensor");
  visitStorageType(spec.dtype, [&]<typename T>(T) {
    if constexpr (!std::is_integral_v<T>)
      store(data(), position, static_cast<T>(value));
  });
}

void HostTensor::setInteger(int64_t position, int64_t value) {
  assert(!isFloat(spec.dtype) && "not an integer tensor");
  if (spec.dtype == DType::Bool)
    value &= 1;
  else if (isNibble(spec.dtype))
    value &= 15;
  visitStorageType(spec.dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>)
      store(data(), position, static_cast<T>(value));
  });
}

} // namespace mlir::spmd
