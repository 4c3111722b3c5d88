add_spmd_library(SpmdEvaluator
  Interpreter.cpp
  ExpertOps.cpp
  Scalars.cpp
  SpmdOps.cpp
  UpstreamOps.cpp

  LINK SpmdTensors SpmdUtils
)
