//===- Roles.h - Tell weights from data -------------------------*- C++ -*-===//
//
// "Split every weight by row" needs to know the weights and their rows. Both
// follow from the rules of the ops. In the first product of
//
//   y[b, n] = x[b, m] w[m, n]
//
// the right operand is taken for the weight, unless only the left is updated in
// place. Its rows are what the product sums over, and `b` is the batch. From
// there on, whatever has a dimension that ops tie to `b` is data, and any other
// argument that a product or a lookup reads is a weight.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_REPORT_ADVISOR_ROLES_H
#define SPMD_LIB_REPORT_ADVISOR_ROLES_H

#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

/// What an argument is to a layout. The first four fields are dimensions.
struct Role {
  /// Of a weight.
  std::optional<unsigned> row, column;
  /// Of data. A product that reads it sums over its features.
  std::optional<unsigned> batch, features;
  /// A result with the same dimensions: its gradient, or its next value.
  std::optional<unsigned> result;

  bool isWeight() const { return row.has_value(); }
};

/// One for each argument.
std::vector<Role> findRoles(const Graph &graph);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_ADVISOR_ROLES_H
