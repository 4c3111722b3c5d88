//===- AttentionCall.h - Attention as the runtime takes it ------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_ATTENTIONCALL_H
#define SPMD_LIB_SCHEDULE_ATTENTIONCALL_H

#include "Spmd/Dialect/Attention.h"
#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// The call for `attention` on these views, but for its element types.
spmd_runtime::Attention describeAttention(const Attention &attention,
                                          ArrayRef<View> operands,
                                          ArrayRef<View> results,
                                          const Mesh &mesh);

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_ATTENTIONCALL_H
