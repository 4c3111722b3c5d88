add_spmd_library(SpmdPasses
  HostSymbols.cpp
  Passes.cpp
  Provenance.cpp
  ReportPass.cpp
  Stages.cpp
  LINK SpmdLowering SpmdPlanner SpmdRender SpmdSupport
)
