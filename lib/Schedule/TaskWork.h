//===- TaskWork.h - What each task asks of a device -------------*- C++ -*-===//

#ifndef SPMD_LIB_SCHEDULE_TASKWORK_H
#define SPMD_LIB_SCHEDULE_TASKWORK_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

/// For each task, the work of one run of it, or nothing if it launches no
/// kernel. Where devices differ, it is that of the busiest.
std::vector<std::optional<Work>>
getTaskWork(const Schedule &schedule, const Mesh &mesh, const Cluster &cluster);

} // namespace mlir::spmd

#endif // SPMD_LIB_SCHEDULE_TASKWORK_H
