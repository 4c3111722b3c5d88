//===- Encoding.h - A graph as a problem for the solver ---------*- C++ -*-===//
//
// Each op is a node whose choices are its strategies, and an edge prices the
// reshard between two of them. So that a reshard is paid once however many uses
// share it, a tensor gets further nodes whose choices are shardings:
//
//   producer -> kept -> early copy -> uses in the forward pass
//                    -> late copy  -> uses in the backward pass
//
// Only `kept` takes memory in between. Keeping the gathered form pays for one
// gather; keeping the sharded form pays for two.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PLANNER_ENCODING_H
#define SPMD_LIB_PLANNER_ENCODING_H

#include "Spmd/Planner/OpPrices.h"
#include "Spmd/Schedule/MemoryClock.h"
#include "Spmd/Solver/Solver.h"
#include "Strategies.h"

#include <list>
#include <map>

namespace mlir::spmd {

class Encoding {
public:
  /// Choice 0 of each op is its strategy in `first`. The reshards of the
  /// tensors that `hidden` has a bit for are priced as if overlap hid most of
  /// them.
  Encoding(const Graph &graph, const Plan &first, FreeAxes free,
           Resharder &resharder, llvm::BitVector hidden = {});

  solver::Problem problem;
  /// The choices that make `first`.
  std::vector<unsigned> initial;

  Plan decode(ArrayRef<unsigned> choices) const;
  static double toSeconds(solver::Cost cost);
  static solver::Cost toCost(double seconds);

private:
  /// A sharding that a tensor has under one choice of a node.
  struct Form {
    Sharding sharding;
    /// Whether it must be the very tensor that comes in, which takes no memory.
    bool isOriginal = false;
    bool operator==(const Form &) const = default;
  };
  /// A form for each choice of a node. Equal lists have one address.
  using Forms = const std::vector<Form> *;
  struct End {
    unsigned node;
    Forms forms;
  };
  /// A copy whose sharding the solver chooses.
  struct Relay {
    unsigned tensor;
    Copy copy;
    /// If absent, the copy is just its source.
    std::optional<End> end;
  };

  void addOps(const Plan &first);
  const std::vector<Strategy> &getChoices(const Graph::Node &node,
                                          const Strategy &first,
                                          unsigned pendingSets);
  std::vector<solver::Cost> getCosts(const Graph::Node &node,
                                     const std::vector<Strategy> &choices);
  void addTensor(unsigned tensor);
  /// XLA takes and gives only even shards. So an uneven argument is also held
  /// in a coarser form, and an uneven result is gathered.
  void chargeUnevenBoundary(unsigned tensor, End source);
  /// Charges a library call for the copies of its operands that it needs while
  /// it runs.
  void addOperandCopies(unsigned node);
  /// Adds a node that chooses the route of all the ops that share slots.
  void addRoutes();
  /// Adds a node that may take any form of `source` or of `targets`.
  End addRelay(unsigned tensor, End source, ArrayRef<End> targets,
               bool marksOriginals);
  /// Unless `mayGrow`, `to` must take no more memory than `from`.
  void addEdge(unsigned tensor, End from, End to, double weight = 1,
               bool mayGrow = true);
  /// If `use` is in a loop that its tensor comes from outside of, when that
  /// starts.
  std::optional<int64_t> findLoopStart(unsigned tensor, Graph::Use use) const;
  /// Whether the op of `use` is computed again much later, from what it reads.
  bool isRereadLater(Graph::Use use) const;
  bool isLongWait(unsigned tensor, int64_t first, int64_t last) const;
  void setUsage(End end, unsigned tensor, int64_t first, int64_t last);
  End getProducer(unsigned tensor);
  End getUser(Graph::Use use);
  Forms intern(std::vector<Form> forms);

  const Graph &graph;
  FreeAxes free;
  Resharder &resharder;
  llvm::BitVector hidden;
  std::vector<LiveRange> ranges;
  MemoryClock clock;
  int64_t lastOp = 0;
  /// For each op.
  std::vector<const std::vector<Strategy> *> strategies;
  std::vector<Relay> relays;

  // Layers repeat, so all that is costly to work out is kept.
  std::map<std::pair<const ShardingRule *, unsigned>,
           std::list<std::vector<Strategy>>>
      knownChoices;
  std::map<std::tuple<const void *, SmallVector<Residence>, double>,
           std::vector<solver::Cost>>
      knownCosts;
  std::unordered_map<size_t, std::list<std::vector<Form>>> knownForms;
  DenseMap<std::pair<const void *, int>, Forms> formsOfOps;
  std::map<SmallVector<Forms>, Forms> formsOfRelays[2];
  std::map<std::tuple<const void *, Forms, Forms, double, bool>, unsigned>
      knownMatrices;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PLANNER_ENCODING_H
