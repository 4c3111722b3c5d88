//===- Matrix.h - Uniqued tables of edge costs ------------------*- C++ -*-===//
//
// A model of many equal layers has few distinct tables. Each is stored once,
// and what follows from it is worked out once.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_SOLVER_MATRIX_H
#define SPMD_LIB_SOLVER_MATRIX_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringRef.h"

#include <deque>
#include <map>
#include <vector>

namespace mlir::spmd::solver {

/// Costs are doubles inside the solver, since minima of doubles vectorize on
/// every machine. This stands for a forbidden one. It is finite so that a plan
/// with fewer forbidden terms compares as better.
constexpr double kHuge = 1e30;
inline bool isForbidden(double cost) { return cost >= kHuge / 2; }

struct Matrix {
  llvm::ArrayRef<double> operator[](unsigned row) const {
    return {entries.data() + size_t(row) * columns, columns};
  }

  unsigned rows, columns;
  std::vector<double> entries;
  const Matrix *transpose = nullptr;
  /// If each row allows exactly one column, those columns; otherwise empty.
  std::vector<unsigned> forcedColumns;
};

/// A matrix as the sum of a cost per row, a cost per column, and a rest.
struct Decomposition {
  std::vector<double> rowCosts, columnCosts;
  /// Has a zero in every allowed row and column. Null if it is all zero.
  const Matrix *rest = nullptr;
};

class MatrixPool {
public:
  const Matrix *get(unsigned rows, std::vector<double> entries);
  const Matrix *add(const Matrix *lhs, const Matrix *rhs);
  const Matrix *selectRows(const Matrix *matrix,
                           const std::vector<unsigned> &rows);
  const Decomposition &decompose(const Matrix *matrix);
  /// Entry [i][j] is the most that changing from row i to row j can add.
  const Matrix *getRegrets(const Matrix *matrix);

private:
  Matrix *intern(unsigned rows, std::vector<double> entries);

  std::deque<Matrix> storage;
  llvm::DenseMap<std::pair<unsigned, llvm::StringRef>, Matrix *> byContent;
  std::map<std::pair<const Matrix *, std::vector<unsigned>>, const Matrix *>
      selections;
  std::map<const Matrix *, Decomposition> decompositions;
  llvm::DenseMap<const Matrix *, const Matrix *> regrets;
};

/// Adds `terms` to `sums`, element by element.
inline void addTo(double *__restrict sums, llvm::ArrayRef<double> terms) {
  for (size_t i = 0; i < terms.size(); ++i)
    sums[i] += terms[i];
}

/// Sets `result[j]` to the least `rowCosts[i] + matrix[i][j]`.
void minimizeOverRows(const Matrix &matrix, const double *rowCosts,
                      double *result);

} // namespace mlir::spmd::solver

#endif // SPMD_LIB_SOLVER_MATRIX_H
