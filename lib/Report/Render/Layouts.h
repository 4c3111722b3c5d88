//===- Layouts.h - The planner's own layouts --------------------*- C++ -*-===//

#ifndef SPMD_LIB_REPORT_RENDER_LAYOUTS_H
#define SPMD_LIB_REPORT_RENDER_LAYOUTS_H

#include "Tables.h"

namespace mlir::spmd {

/// The layouts that the planner compiled, each with the reason that it lost.
Table tabulateLayouts(ArrayRef<LayoutAttr> layouts, int64_t budget);
/// The planner's layout at each point of a sweep of the devices.
Table tabulatePlanned(const Sweep &sweep);
/// How few devices can run the step, and how fast.
std::string describeFewest(const Sweep &sweep);

} // namespace mlir::spmd

#endif // SPMD_LIB_REPORT_RENDER_LAYOUTS_H
