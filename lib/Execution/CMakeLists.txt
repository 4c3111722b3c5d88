add_spmd_library(SpmdExecution
  Check.cpp
  CodeGen.cpp
  Executable.cpp
  Library.cpp
  Orders.cpp
  Tally.cpp
  LINK SpmdEvaluator SpmdLaunch SpmdPasses
)
