add_spmd_library(SpmdExecution
  Check.cpp
  Executable.cpp
  Library.cpp
  LookupCounts.cpp
  MachineCode.cpp
  Orders.cpp

  LINK SpmdEvaluator SpmdLaunch SpmdPasses
)
