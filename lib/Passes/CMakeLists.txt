add_spmd_library(SpmdPasses
  Passes.cpp
  LINK SpmdLowering SpmdPlanner SpmdTensors
)
