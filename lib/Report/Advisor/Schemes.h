//===- Schemes.h - Annotate a program by a scheme ---------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_ADVISOR_SCHEMES_H
#define SPMD_LIB_REPORT_ADVISOR_SCHEMES_H

#include "Roles.h"
#include "Spmd/Report/Comparison.h"

namespace mlir::spmd {

/// A program without its annotations, to be compiled under any scheme.
class BareProgram {
public:
  explicit BareProgram(func::FuncOp whole);

  /// `scheme` is not `Own`.
  Entrant compile(Scheme scheme, int64_t devices,
                  const Conditions &conditions) const;
  std::optional<unsigned> findLargestWeight() const;

private:
  Trial bare;
  std::vector<Role> roles;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_ADVISOR_SCHEMES_H
