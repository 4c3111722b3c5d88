//===- Layouts.cpp - The planner's own layouts ----------------------------===//

#include "Layouts.h"
#include "Spmd/Support/Units.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

Table spmd::tabulateLayouts(ArrayRef<LayoutAttr> layouts, int64_t budget) {
  Table table{{{"step", true},
               {"memory", true},
               {"why it lost"},
               {"the planner's layout"}}};
  for (auto [rank, layout] : llvm::enumerate(layouts))
    table.rows.push_back({formatSeconds(getStepSeconds(layout)),
                          formatBytes(layout.getPeakBytes()),
                          rank == 0
                              ? "it is the best"
                              : explainLoss(layout, layouts.front(), budget),
                          layout.getOptions().str()});
  return table;
}

Table spmd::tabulatePlanned(const Sweep &sweep) {
  Table table{{{"devices", true},
               {"step", true},
               {"memory", true},
               {"the planner's layout"}}};
  for (const Sweep::Point &point : sweep.points) {
    std::vector<std::string> &row =
        table.rows.emplace_back(1, formatPoint(sweep, point.value));
    if (const std::optional<Figures> &figures = point.planned)
      llvm::append_values(row, formatSeconds(figures->stepSeconds),
                          formatBytes(figures->peakBytes),
                          figures->summary.empty() ? figures->mesh
                                                   : figures->summary);
    else
      llvm::append_values(row, "-", "-", "none was found that fits");
  }
  return table;
}

std::string spmd::describeFewest(const Sweep &sweep) {
  const Sweep::Point *fewest = sweep.findFewest(), *fastest = fewest;
  if (!fewest)
    return "No layout fits on any of these.";
  for (const Sweep::Point &point : sweep.points)
    if (point.planned &&
        point.planned->stepSeconds < fastest->planned->stepSeconds)
      fastest = &point;
  return llvm::formatv("The fewest of these that can run it are {0} devices, "
                       "in {1}. It is fastest on {2}, in {3}.",
                       formatPoint(sweep, fewest->value),
                       formatSeconds(fewest->planned->stepSeconds),
                       formatPoint(sweep, fastest->value),
                       formatSeconds(fastest->planned->stepSeconds));
}
