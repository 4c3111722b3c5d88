//===- Lookups.h - The split of a balanced lookup ---------------*- C++ -*-===//

#ifndef SPMD_RULES_LOOKUPS_H
#define SPMD_RULES_LOOKUPS_H

#include "Spmd/Rules/ShardingRule.h"

namespace mlir::spmd {

/// Whether `op` has a `spmd.load`, and `strategy` splits its table over the
/// axes for which that was worked out.
bool splitsAsBalanced(Operation *op, const Strategy &strategy,
                      const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_RULES_LOOKUPS_H
