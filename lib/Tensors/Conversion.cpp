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

/// Element `i` of `tensor`, which is at `position` in `shape`: "300 at [1, 2]".
static std::string describeElement(const HostTensor &tensor, int64_t i,
                                   ArrayRef<int64_t> shape, int64_t position) {
  const TensorSpec &spec = tensor.getSpec();
  std::string value;
  if (isFloat(spec.dtype)) {
    char digits[32];
    value.assign(
        digits,
        std::to_chars(digits, std::end(digits), tensor.getAsDouble(i)).ptr);
  } else {
    int64_t bits = tensor.getAsInteger(i);
    value = spec.dtype == DType::U64 ? std::to_string(uint64_t(bits))
                                     : std::to_string(bits);
  }
  SmallVector<int64_t> index(shape);
  for (int64_t &coordinate : reverse(index)) {
    int64_t extent = std::exchange(coordinate, position % coordinate);
    position /= extent;
  }
  return formatv("{0} at [{1}]", value, iterator_range(index));
}

Error checkCompatible(const StoredTensor &stored, const TensorSpec &expected) {
  if (stored.spec.shape != expected.shape)
    return makeError("it is {0}, but the program takes {1}", stored.spec.str(),
                     expected.str());
  DType from = stored.spec.dtype, to = expected.dtype;
  bool isByte = getByteWidth(from) == 1;
  if (stored.isUntyped &&
      !(isByte ? is_contained(
                     {DType::F8E4M3FN, DType::F8E5M2, DType::I4, DType::U4}, to)
               : from == to))
    return makeError("its elements are untyped and are read only as {0}, but "
                     "the program takes {1}",
                     isByte ? "floats of 8 bits or integers of 4"
                            : getName(from),
                     getName(to));
  if (is_contained({DType::I8, DType::U8}, from) && isFloat(to) &&
      getByteWidth(to) == 1)
    return makeError("its {0} elements could be numbers or the bits of 8-bit "
                     "floats; save them as {1}",
                     getName(from), getName(to));
  // Tools that lack a 16-bit float often store its bits as integers.
  if (is_contained({DType::I16, DType::U16}, from) && isFloat(to))
    return makeError("its {0} elements could be numbers or the bits of 16-bit "
                     "floats; save them as {1}",
                     getName(from), getName(to));
  return Error::success();
}

constexpr int64_t blockSize = 4096;

Converter::Converter(const StoredTensor &stored, const char *data, DType type)
    : stored(stored), data(data), type(type),
      block({stored.spec.dtype, {blockSize}}) {}

bool Converter::rounds() const {
  DType from = stored.spec.dtype;
  return isFloat(from) && isFloat(type) &&
         getByteWidth(from) > getByteWidth(type);
}

void Converter::convert(int64_t first, int64_t count, HostTensor target) {
  bool isFromFloat = isFloat(stored.spec.dtype), isToFloat = isFloat(type);
  bool mayRound = rounds();
  for (int64_t i = 0; i < count; ++i) {
    if (copyElement(block, isFromFloat, target, isToFloat, i) ||
        !misfit.empty())
      continue;
    if (!mayRound || !std::isfinite(target.getAsDouble(i)))
      misfit = describeElement(block, i, stored.spec.shape, first + i);
  }
}

void Converter::read(int64_t first, int64_t count, char *target) {
  DType from = stored.spec.dtype;
  for (int64_t done = 0; done < count; done += blockSize) {
    int64_t size = std::min(blockSize, count - done);
    char *next = target + done * getByteWidth(type);
    char *raw = from == type ? next : block.data();
    stored.copy(data, first + done, size, raw);
    // NumPy takes any nonzero byte as true; compiled code would read its low
    // bit.
    for (int64_t i = 0; from == DType::Bool && i < size; ++i)
      hasOddBools |= std::exchange(raw[i], raw[i] != 0) & ~1;
    if (from != type)
      convert(first + done, size,
              HostTensor({type, {size}}, {std::shared_ptr<char>(), next}));
  }
}

Error Converter::finish(Note note) const {
  DType from = stored.spec.dtype;
  if (hasOddBools)
    note("read bool bytes other than 0 and 1 as true");
  if (!misfit.empty() && !rounds())
    return makeError("the {0} value {1} does not fit in {2}", getName(from),
                     misfit, getName(type));
  if (from != type)
    note("converted from " + getName(from) + " to " + getName(type) +
         (rounds() ? " by rounding" : "") +
         (misfit.empty()
              ? ""
              : formatv("; values too large became {0}, the first being {1}",
                        type == DType::F8E4M3FN ? "NaN" : "infinite", misfit)
                    .str()));
  return Error::success();
}

} // namespace mlir::spmd
