add_spmd_library(SpmdPasses
  Passes.cpp
  Provenance.cpp
  ReportPass.cpp
  Stages.cpp
  LINK SpmdLowering SpmdPlanner SpmdRender SpmdTensors
)
