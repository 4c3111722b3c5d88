add_spmd_library(SpmdReport
  Breakdown.cpp
  Folding.cpp
  Loads.cpp
  MemoryUse.cpp
  Report.cpp
  Units.cpp
  LINK SpmdLowering SpmdRules
)
