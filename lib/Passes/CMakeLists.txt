add_spmd_library(SpmdPasses
  BalancePass.cpp
  HostSymbols.cpp
  Passes.cpp
  PassSupport.cpp
  Provenance.cpp
  ReportPass.cpp
  RewritePasses.cpp
  Statistics.cpp

  LINK SpmdBalance SpmdCodeGen SpmdReport SpmdSupport SpmdTensors
)
