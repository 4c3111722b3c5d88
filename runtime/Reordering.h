//===- Reordering.h - Between a stored order and the user's -----*- C++ -*-===//

#ifndef SPMD_RUNTIME_REORDERING_H
#define SPMD_RUNTIME_REORDERING_H

#include "spmd/Manifest.h"
#include "spmd/runtime.h"

#include <span>

namespace spmd_runtime {

/// Where each of the user's rows is stored; empty for a tensor with no order.
using Places = std::span<const int32_t>;
Places getPlaces(const SpmdProgram &program, const Tensor &tensor);

/// Gives a mover the runs of a tensor as it is stored, at the positions that
/// they have for the user.
class Reordering {
public:
  /// Which copies of a hot row are moved.
  enum class Copies { All, First };

  Reordering(const Tensor &tensor, Places places, Copies copies,
             SpmdMover mover, void *context);

  void move(int64_t first, int64_t count, char *data) const;

private:
  static constexpr int32_t kSkipped = -1;

  SpmdMover mover;
  void *context;
  /// The user's row at each place. Empty for a tensor with no order.
  std::vector<int32_t> rows;
  int64_t numRows = 0, rowElements = 1, width;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_REORDERING_H
