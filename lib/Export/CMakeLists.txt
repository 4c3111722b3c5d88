add_spmd_library(SpmdExport
  Attention.cpp
  Barriers.cpp
  Collectives.cpp
  ControlFlow.cpp
  Cudnn.cpp
  Exchanges.cpp
  Exporter.cpp
  Fences.cpp
  Generic.cpp
  HloBuilder.cpp
  IndexFacts.cpp
  Lookups.cpp
  LoopNest.cpp
  OpaqueOps.cpp
  Ragged.cpp
  Scalars.cpp
  Summaries.cpp
  TensorOps.cpp
  ToStableHlo.cpp
  Windows.cpp

  LINK SpmdImport SpmdPartition SpmdSchedule SpmdTransforms
)
