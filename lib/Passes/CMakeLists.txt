add_spmd_library(SpmdPasses
  BalancePass.cpp
  HostSymbols.cpp
  Passes.cpp
  Provenance.cpp
  ReportPass.cpp
  RewritePasses.cpp
  Stages.cpp

  LINK SpmdBalance SpmdCodeGen SpmdReport SpmdSupport SpmdTensors
)
