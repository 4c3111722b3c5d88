//===- Units.h - Quantities as people read them -----------------*- C++ -*-===//

#ifndef SPMD_REPORT_UNITS_H
#define SPMD_REPORT_UNITS_H

#include <string>

namespace mlir::spmd {

/// To three digits, and with no exponent: "0.0123", "1.50" or "1,234".
std::string formatNumber(double number);
/// As "12.3 ms".
std::string formatSeconds(double seconds);
/// In powers of 1,000, as "1.50 GB".
std::string formatBytes(double bytes);

} // namespace mlir::spmd

#endif // SPMD_REPORT_UNITS_H
