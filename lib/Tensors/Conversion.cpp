//===- Conversion.cpp - Give a tensor its argument's type -----------------===//

#include "Conversion.h"

#include "Messages.h"

#include <charconv>
#include <cmath>

using namespace llvm;

namespace mlir::spmd {

using Note = function_ref<void(const Twine &)>;

/// Spans both i64 and ui64.
using WideInteger = __int128;

static WideInteger getInteger(const HostTensor &tensor, int64_t position) {
  int64_t bits = tensor.getAsInteger(position);
  if (tensor.getSpec().dtype == DType::U64)
    return uint64_t(bits);
  return bits;
}

static std::optional<WideInteger> toInteger(double value) {
  if (std::fabs(value) <= 0x1p64 && std::trunc(value) == value)
    return WideInteger(value);
  return std::nullopt;
}

/// Returns whether the element kept its value.
static bool copyElement(const HostTensor &from, bool isFromFloat,
                        HostTensor &to, bool isToFloat, int64_t position) {
  if (isToFloat) {
    double value = from.getAsDouble(position);
    to.setFloat(position, value);
    double kept = to.getAsDouble(position);
    return isFromFloat ? kept == value || std::isnan(value)
                       : toInteger(kept) == getInteger(from, position);
  }
  std::optional<WideInteger> value = isFromFloat
                                         ? toInteger(from.getAsDouble(position))
                                         : getInteger(from, position);
  if (!value)
    return false;
  to.setInteger(position, int64_t(*value));
  return getInteger(to, position) == *value;
}

/// For messages: "300 at [1, 2]".
static std::string describeElement(const HostTensor &tensor, int64_t position) {
  const TensorSpec &spec = tensor.getSpec();
  std::string value;
  if (isFloat(spec.dtype)) {
    char digits[32];
    value.assign(digits, std::to_chars(digits, std::end(digits),
                                       tensor.getAsDouble(position))
                             .ptr);
  } else {
    int64_t bits = tensor.getAsInteger(position);
    value = spec.dtype == DType::U64 ? std::to_string(uint64_t(bits))
                                     : std::to_string(bits);
  }
  SmallVector<int64_t> index(spec.shape);
  for (int64_t &coordinate : reverse(index)) {
    int64_t extent = std::exchange(coordinate, position % coordinate);
    position /= extent;
  }
  return formatv("{0} at [{1}]", value, iterator_range(index));
}

static Expected<HostTensor> convertExactly(const HostTensor &from,
                                           const TensorSpec &spec, Note note) {
  DType source = from.getSpec().dtype;
  bool isFromFloat = isFloat(source), isToFloat = isFloat(spec.dtype);
  HostTensor to(spec);
  for (int64_t i = 0, count = spec.getNumElements(); i < count; ++i)
    if (!copyElement(from, isFromFloat, to, isToFloat, i))
      return makeError("the {0} value {1} does not fit in {2}", getName(source),
                       describeElement(from, i), getName(spec.dtype));
  note("converted from " + getName(source) + " to " + getName(spec.dtype));
  return to;
}

static HostTensor roundFloats(const HostTensor &from, const TensorSpec &spec,
                              Note note) {
  HostTensor to(spec);
  std::string overflow;
  for (int64_t i = 0, count = spec.getNumElements(); i < count; ++i) {
    double value = from.getAsDouble(i);
    to.setFloat(i, value);
    if (std::isinf(to.getAsDouble(i)) && !std::isinf(value) && overflow.empty())
      overflow = "; values too large became infinite, the first being " +
                 describeElement(from, i);
  }
  note("converted from " + getName(from.getSpec().dtype) + " to " +
       getName(spec.dtype) + " by rounding" + overflow);
  return to;
}

/// NumPy takes any nonzero byte as true; compiled code would read its low bit.
static HostTensor normalizeBools(const HostTensor &from, Note note) {
  ArrayRef<char> bytes(from.data(), from.getSpec().getNumBytes());
  if (none_of(bytes, [](char byte) { return byte & ~1; }))
    return from;
  HostTensor to(from.getSpec());
  transform(bytes, to.data(), [](char byte) { return byte != 0; });
  note("read bool bytes other than 0 and 1 as true");
  return to;
}

static Error checkCompatible(const StoredTensor &stored,
                             const TensorSpec &expected) {
  if (stored.spec.shape != expected.shape)
    return makeError("it is {0}, but the program takes {1}", stored.spec.str(),
                     expected.str());
  DType from = stored.spec.dtype, to = expected.dtype;
  if (stored.isUntyped && from != to)
    return makeError("its elements are untyped and are read only as {0}, but "
                     "the program takes {1}",
                     getName(from), getName(to));
  // Tools that lack a 16-bit float often store its bits as integers.
  if (is_contained({DType::I16, DType::U16}, from) && isFloat(to))
    return makeError("its {0} elements could be numbers or the bits of 16-bit "
                     "floats; save them as {1}",
                     getName(from), getName(to));
  return Error::success();
}

Expected<HostTensor> loadAs(const StoredTensor &stored,
                            const TensorSpec &expected, Note note) {
  if (Error error = checkCompatible(stored, expected))
    return error;
  Expected<HostTensor> tensor = stored.load();
  if (!tensor)
    return tensor;

  DType from = stored.spec.dtype, to = expected.dtype;
  if (from == DType::Bool)
    *tensor = normalizeBools(*tensor, note);
  if (from == to)
    return tensor;
  if (isFloat(from) && isFloat(to) && getByteWidth(from) > getByteWidth(to))
    return roundFloats(*tensor, expected, note);
  return convertExactly(*tensor, expected, note);
}

} // namespace mlir::spmd
