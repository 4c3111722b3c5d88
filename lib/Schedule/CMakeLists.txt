add_spmd_library(SpmdSchedule
  AttentionCall.cpp
  Calls.cpp
  Fusion.cpp
  InPlaceRows.cpp
  Inlining.cpp
  JoinRows.cpp
  LibraryCalls.cpp
  Lookups.cpp
  Lowerable.cpp
  Memory.cpp
  MemoryClock.cpp
  MemoryUse.cpp
  Printing.cpp
  ProductLayout.cpp
  Schedule.cpp
  Simulation.cpp
  StageTimeline.cpp
  TaskWork.cpp
  Views.cpp

  LINK SpmdCost SpmdManifest SpmdRules
)
