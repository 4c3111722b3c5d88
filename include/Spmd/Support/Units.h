//===- Units.h - Quantities as people read them -----------------*- C++ -*-===//

#ifndef SPMD_SUPPORT_UNITS_H
#define SPMD_SUPPORT_UNITS_H

#include <string>

namespace mlir::spmd {

/// To three digits, and with no exponent: "0.0123", "1.50" or "1,234".
std::string formatNumber(double number);
/// As "12.3 ms".
std::string formatSeconds(double seconds);
/// In powers of 1,000, as "1.50 GB".
std::string formatBytes(double bytes);
/// As "1.50 TFLOP".
std::string formatFlops(double flops);

} // namespace mlir::spmd

#endif // SPMD_SUPPORT_UNITS_H
