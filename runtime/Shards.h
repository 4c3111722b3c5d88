//===- Shards.h - Between whole tensors and their shards --------*- C++ -*-===//

#ifndef SPMD_RUNTIME_SHARDS_H
#define SPMD_RUNTIME_SHARDS_H

#include "spmd/Manifest.h"

#include <map>

namespace spmd_runtime {

int64_t getLocalBytes(const Tensor &tensor);

/// Writes `device`'s part of `whole` to `local`, and leaves the padding alone.
void splitShard(const Tensor &tensor, int64_t device, const void *whole,
                char *local);

/// Puts a tensor together from the shards of its devices.
class Assembler {
public:
  Assembler(const Tensor &tensor, void *whole)
      : tensor(tensor), whole(static_cast<char *>(whole)) {}

  void add(int64_t device, const char *local);
  /// Combines the terms of a partial tensor. Returns whether replicas agreed.
  bool finish();

private:
  const Tensor &tensor;
  char *whole;
  /// The terms of a partial tensor, by coordinate.
  std::map<int64_t, std::vector<char>> terms;
  /// By term and offset.
  std::map<std::pair<int64_t, int64_t>, bool> isWritten;
  bool replicasAgree = true;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_SHARDS_H
