add_spmd_library(SpmdExecution
  Check.cpp
  Executable.cpp
  Inputs.cpp
  Jit.cpp
  LINK SpmdEvaluator SpmdPasses SpmdRuntime
)
