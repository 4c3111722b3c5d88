add_spmd_library(SpmdPasses
  BalancePass.cpp
  HostSymbols.cpp
  Passes.cpp
  Provenance.cpp
  ReportPass.cpp
  RewritePasses.cpp
  PassSupport.cpp

  LINK SpmdBalance SpmdCodeGen SpmdReport SpmdSupport SpmdTensors
)
