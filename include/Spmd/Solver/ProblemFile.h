//===- ProblemFile.h - Problems as JSON -------------------------*- C++ -*-===//
//
// The format of the ASPLOS/EuroSys 2025 contest on intra-operator parallelism:
//
//   {"problem": {
//     "nodes": {"intervals": [[0, 2], [1, 3]], "costs": [[1, 3], [1, 4]],
//               "usages": [[8, 2], [8, 2]]},
//     "edges": {"nodes": [[0, 1]], "costs": [[0, 5, 5, 0]]},
//     "usage_limit": 10}}
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SOLVER_PROBLEMFILE_H
#define SPMD_SOLVER_PROBLEMFILE_H

#include "Spmd/Solver/Solver.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::spmd::solver {

/// Parses and verifies a problem. Edges with equal costs share a matrix.
llvm::Expected<Problem> parseProblem(llvm::StringRef text);

} // namespace mlir::spmd::solver

#endif // SPMD_SOLVER_PROBLEMFILE_H
