//===- HostTiles.h - Tiles of attention on the CPU --------------*- C++ -*-===//

#ifndef SPMD_RUNTIME_HOST_HOSTTILES_H
#define SPMD_RUNTIME_HOST_HOSTTILES_H

#include "../TiledAttention.h"

namespace spmd_runtime {

class HostTiles final : public TileEngine {
public:
  /// A tile of scores should stay in a core's second-level cache, and be large
  /// enough to repay copying its keys and values.
  static constexpr TileLimits kLimits{.queries = 256,
                                      .keys = 512,
                                      .scratchBytes = 0,
                                      .multipliesNarrowTypes = false};
  /// Those, with fewer queries where a band then skips more of the keys.
  static TileLimits getLimits(const Attention &attention);

  void run(const Multiplication &multiplication) override;
  void run(const Update &update) override;
  void run(const Restriction &restriction) override;
  void run(const SoftmaxStep &step) override;
  void run(const GradientStep &step) override;
  bool isKnownZero(const Tile &tile) override;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_HOST_HOSTTILES_H
