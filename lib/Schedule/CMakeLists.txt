add_spmd_library(SpmdSchedule
  Calls.cpp
  Fusion.cpp
  Lowerable.cpp
  Memory.cpp
  MemoryUse.cpp
  Printing.cpp
  Schedule.cpp
  Simulation.cpp
  Views.cpp

  LINK SpmdCost SpmdManifest SpmdRules
)
