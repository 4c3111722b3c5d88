//===- Matrix.cpp - Uniqued tables of edge costs --------------------------===//

#include "Matrix.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace mlir::spmd;
using namespace mlir::spmd::solver;

static std::vector<unsigned> findForcedColumns(const Matrix &matrix) {
  std::vector<unsigned> forced;
  for (unsigned i = 0; i < matrix.rows; ++i) {
    ArrayRef<double> row = matrix[i];
    if (count_if(row, isForbidden) + 1 != matrix.columns)
      return {};
    forced.push_back(find_if_not(row, isForbidden) - row.begin());
  }
  return forced;
}

Matrix *MatrixPool::intern(unsigned rows, std::vector<double> entries) {
  StringRef bytes(reinterpret_cast<const char *>(entries.data()),
                  entries.size() * sizeof(double));
  Matrix *&matrix = byContent[{rows, bytes}];
  if (!matrix) {
    // Moving a vector leaves its elements, and so the key, in place.
    unsigned columns = entries.size() / rows;
    storage.push_back({rows, columns, std::move(entries)});
    matrix = &storage.back();
    matrix->forcedColumns = findForcedColumns(*matrix);
  }
  return matrix;
}

const Matrix *MatrixPool::get(unsigned rows, std::vector<double> entries) {
  for (double &entry : entries)
    entry = isForbidden(entry) ? kHuge : entry;
  Matrix *matrix = intern(rows, std::move(entries));
  if (matrix->transpose)
    return matrix;
  std::vector<double> flipped(matrix->entries.size());
  for (size_t i = 0; i < rows; ++i)
    for (size_t j = 0; j < matrix->columns; ++j)
      flipped[j * rows + i] = (*matrix)[i][j];
  Matrix *transpose = intern(matrix->columns, std::move(flipped));
  matrix->transpose = transpose;
  transpose->transpose = matrix;
  return matrix;
}

const Matrix *MatrixPool::add(const Matrix *lhs, const Matrix *rhs) {
  std::vector<double> entries = lhs->entries;
  addTo(entries.data(), rhs->entries);
  return get(lhs->rows, std::move(entries));
}

const Matrix *MatrixPool::selectRows(const Matrix *matrix,
                                     const std::vector<unsigned> &rows) {
  const Matrix *&selection = selections[{matrix, rows}];
  if (!selection) {
    std::vector<double> entries;
    entries.reserve(rows.size() * matrix->columns);
    for (unsigned row : rows)
      append_range(entries, (*matrix)[row]);
    selection = get(rows.size(), std::move(entries));
  }
  return selection;
}

const Decomposition &MatrixPool::decompose(const Matrix *matrix) {
  auto [it, isNew] = decompositions.try_emplace(matrix);
  Decomposition &parts = it->second;
  if (!isNew)
    return parts;

  std::vector<double> rest = matrix->entries;
  auto extractMinimum = [&](size_t first, size_t count, size_t stride) {
    double least = kHuge;
    for (size_t i = 0; i < count; ++i)
      least = std::min(least, rest[first + i * stride]);
    for (size_t i = 0; i < count; ++i)
      if (double &entry = rest[first + i * stride]; !isForbidden(entry))
        entry -= least;
    return least;
  };
  size_t rows = matrix->rows, columns = matrix->columns;
  for (size_t i = 0; i < rows; ++i)
    parts.rowCosts.push_back(extractMinimum(i * columns, columns, 1));
  for (size_t j = 0; j < columns; ++j)
    parts.columnCosts.push_back(extractMinimum(j, rows, columns));
  if (any_of(rest, [](double entry) { return entry != 0; }))
    parts.rest = get(rows, std::move(rest));
  return parts;
}

const Matrix *MatrixPool::getRegrets(const Matrix *matrix) {
  const Matrix *&result = regrets[matrix];
  if (result)
    return result;
  size_t rows = matrix->rows;
  std::vector<double> entries(rows * rows, -kHuge);
  for (size_t i = 0; i < rows; ++i) {
    double *worst = &entries[i * rows];
    for (auto [column, before] : enumerate((*matrix)[i])) {
      if (isForbidden(before))
        continue;
      const double *after = (*matrix->transpose)[column].data();
      for (size_t j = 0; j < rows; ++j)
        worst[j] = std::max(worst[j], after[j] - before);
    }
  }
  return result = intern(rows, std::move(entries));
}

void solver::minimizeOverRows(const Matrix &matrix, const double *rowCosts,
                              double *__restrict result) {
  size_t rows = matrix.rows, columns = matrix.columns;
  std::fill_n(result, columns, 2 * kHuge);
  // Four rows at a time spare loads and stores. The last row may repeat.
  for (size_t i = 0; i < rows; i += 4) {
    const double *row[4];
    double cost[4];
    for (size_t k = 0; k < 4; ++k) {
      size_t index = std::min(i + k, rows - 1);
      row[k] = matrix[index].data();
      cost[k] = rowCosts[index];
    }
    for (size_t j = 0; j < columns; ++j) {
      double first = std::min(cost[0] + row[0][j], cost[1] + row[1][j]);
      double second = std::min(cost[2] + row[2][j], cost[3] + row[3][j]);
      result[j] = std::min(result[j], std::min(first, second));
    }
  }
}
