//===- Followers.h - What takes the order of a dimension --------*- C++ -*-===//
//
// An order spreads as a sharding does, along the factors of rules. It stops at
// an op that depends on the order, as a running sum or a slice does. It also
// passes between tables of one length that the same indices look up, since
// nothing else ties a table to a gradient that is only returned.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_BALANCE_FOLLOWERS_H
#define SPMD_LIB_BALANCE_FOLLOWERS_H

#include "Spmd/Balance/Balance.h"
#include "Spmd/Plan/Graph.h"

namespace mlir::spmd {

class Followers {
public:
  Followers(const Graph &graph, unsigned argument, unsigned dim);

  /// The factors of a node that take the order.
  ArrayRef<unsigned> getFactors(unsigned node) const { return factors[node]; }
  /// The dimensions that have it, in an operand or result of a node.
  Shape getDims(unsigned node, const TensorRule &tensor) const;
  /// Those in which a tensor is made with it.
  Shape getDims(unsigned tensor) const;
  SmallVector<IndexUse> getLookups() const;

  const Graph &graph;

private:
  void reach(unsigned node, const DimRule &dim);
  void spreadFrom(unsigned node);

  SmallVector<unsigned> work;
  std::vector<SmallVector<unsigned, 0>> factors;
};

/// The index that looks up `factor` of a gather or scatter, if one does.
std::optional<unsigned> findIndex(const Graph::Node &node, unsigned factor);

} // namespace mlir::spmd

#endif // SPMD_LIB_BALANCE_FOLLOWERS_H
