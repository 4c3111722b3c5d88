//===- Units.cpp - Quantities as people read them -------------------------===//

#include "Spmd/Support/Units.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

/// From here on, three digits would round to the next unit.
static constexpr double kNextUnit = 999.5;

std::string mlir::spmd::formatNumber(double number) {
  if (!(number < 1e18))
    return "inf";
  if (number <= 0 || number >= 99.95)
    return formatv("{0:N}", std::llround(number));
  int decimals = 2 - std::floor(std::log10(number / 0.9995));
  std::string text;
  raw_string_ostream(text) << format("%.*f", std::min(decimals, 9), number);
  return text;
}

static std::string formatIn(double amount, ArrayRef<StringRef> units) {
  for (; amount >= kNextUnit && units.size() > 1; amount /= 1000)
    units = units.drop_front();
  return mlir::spmd::formatNumber(amount) + " " + units.front().str();
}

std::string mlir::spmd::formatSeconds(double seconds) {
  return seconds <= 0 ? "0" : formatIn(1e9 * seconds, {"ns", "us", "ms", "s"});
}

std::string mlir::spmd::formatBytes(double bytes) {
  if (bytes < kNextUnit)
    return std::to_string(std::llround(bytes)) + " B";
  return formatIn(bytes, {"B", "kB", "MB", "GB", "TB", "PB"});
}

std::string mlir::spmd::formatFlops(double flops) {
  return formatIn(
      flops, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"});
}
