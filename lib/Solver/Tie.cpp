//===- Tie.cpp - One vertex for each place in a repeated layer ------------===//

#include "Tie.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/Allocator.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

namespace {
/// Numbers lists in the order in which they first appear.
class Numbering {
public:
  unsigned operator()(ArrayRef<uint64_t> list) {
    if (auto it = numbers.find(list); it != numbers.end())
      return it->second;
    return numbers.try_emplace(list.copy(arena), numbers.size()).first->second;
  }

private:
  BumpPtrAllocator arena;
  DenseMap<ArrayRef<uint64_t>, unsigned> numbers;
};
} // namespace

std::vector<unsigned> solver::findLookalikes(const Graph &graph) {
  // Looking further tells layers apart by their distance from the ends.
  constexpr unsigned kRadius = 4;

  std::vector<unsigned> classes;
  std::vector<uint64_t> signature;
  Numbering byContent;
  for (const Vertex &vertex : graph.vertices) {
    signature = {vertex.size()};
    for (double cost : vertex.costs)
      signature.push_back(bit_cast<uint64_t>(cost));
    for (const Load &load : vertex.loads)
      append_range(signature, load.usages);
    classes.push_back(byContent(signature));
  }

  DenseMap<const Matrix *, uint64_t> matrices;
  for (unsigned step = 0; step < kRadius; ++step) {
    std::vector<unsigned> refined;
    Numbering bySurroundings;
    for (auto [vertex, own] : zip_equal(graph.vertices, classes)) {
      signature.clear();
      for (const Arc &arc : vertex.arcs) {
        auto it = matrices.try_emplace(arc.costs, matrices.size()).first;
        signature.push_back(it->second << 32 | classes[arc.to]);
      }
      sort(signature);
      signature.push_back(own);
      refined.push_back(bySurroundings(signature));
    }
    classes = std::move(refined);
  }
  return classes;
}

Graph solver::tieTogether(const Graph &graph, ArrayRef<unsigned> classes,
                          MatrixPool &pool) {
  Graph tied{{}, graph.constant, graph.room};
  std::vector<Graph::Link> links;
  for (auto [v, vertex] : enumerate(graph.vertices)) {
    if (classes[v] == tied.size())
      tied.vertices.push_back({std::vector<double>(vertex.size())});
    Vertex &sum = tied.vertices[classes[v]];
    addTo(sum.costs.data(), vertex.costs);
    append_range(sum.loads, vertex.loads);
    for (const Arc &arc : vertex.arcs)
      if (v < arc.to)
        links.push_back({classes[v], classes[arc.to], arc.costs});
  }
  tied.setEdges(std::move(links), pool);
  return tied;
}
