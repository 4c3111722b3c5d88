add_spmd_library(SpmdEvaluator
  Interpreter.cpp
  Scalars.cpp
  SpmdOps.cpp
  UpstreamOps.cpp

  LINK SpmdTensors SpmdUtils
)
