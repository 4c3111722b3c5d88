//===- Resharder.h - The cheapest way between shardings ---------*- C++ -*-===//
//
// Shardings of a tensor are the nodes of a graph, and a collective that turns
// one into another is an edge. A reshard is a shortest path through nodes that
// take no more memory than the larger end. On <x = 2, y = 2>, for instance,
//
//   [{}] partial {x}  --slice-->  [{y}] partial {x}  --all_reduce-->  [{y}]
//
// reduces half as many bytes as reducing first would.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_COST_RESHARDER_H
#define SPMD_COST_RESHARDER_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Dialect/Exchange.h"

#include <unordered_map>

namespace mlir::spmd {

struct ReshardEdge {
  /// Absent for a slice, which sends nothing.
  std::optional<Call> call;
  Sharding result;
};

class Resharder {
public:
  /// A tensor that `stages` do not split may differ from stage to stage, so its
  /// paths do not use them.
  Resharder(const Mesh &mesh, const Cluster &cluster, Axes stages = {});
  ~Resharder();

  /// The path ends with `to`'s blocks. It is partial only where both ends are;
  /// making a whole value partial takes no communication.
  std::vector<ReshardEdge> findPath(RankedTensorType type, const Sharding &from,
                                    const Sharding &to);
  double getSeconds(RankedTensorType type, const Sharding &from,
                    const Sharding &to);

  /// The one edge from `from` to `to`, if there is one.
  static std::optional<ReshardEdge>
  getEdge(RankedTensorType type, const Sharding &from, const Sharding &to);

  const Mesh &getMesh() const { return mesh; }
  const Cluster &getCluster() const { return cluster; }

private:
  class Graph;
  /// Gives `use` some shardings, the shortest paths from `from` among them, and
  /// the number of `to`.
  template <typename Fn>
  auto search(RankedTensorType type, const Sharding &from, const Sharding &to,
              Fn use);

  const Mesh &mesh;
  const Cluster &cluster;
  Axes stages;
  using Key = std::pair<Type, SmallVector<Axis>>;
  struct KeyHasher {
    size_t operator()(const Key &key) const;
  };
  std::unordered_map<Key, std::unique_ptr<Graph>, KeyHasher> graphs;
  /// The planner asks for the same pairs again in each of its turns.
  std::unordered_map<Sharding, unsigned, Hasher> numbers;
  DenseMap<std::tuple<Type, unsigned, unsigned>, double> prices;
};

/// Every sharding of a tensor of `rank` over `atoms`, which do not overlap.
std::vector<Sharding> getAllShardings(int64_t rank, ArrayRef<Axis> atoms,
                                      bool withPartial);

/// The calls that carry `traffic` most cheaply: one all-to-all, or permutes.
SmallVector<Call> chooseCalls(const Traffic &traffic, int64_t elementBytes,
                              const Cluster &cluster);

/// The call of `op`, if it is a `RegularExchange`.
std::optional<Call> getRegularAllToAll(Operation *op, const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_COST_RESHARDER_H
