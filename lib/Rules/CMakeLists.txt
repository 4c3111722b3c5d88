add_spmd_library(SpmdRules
  AttentionRules.cpp
  ExpertRules.cpp
  ForeignRules.cpp
  IndexingRules.cpp
  LinalgRules.cpp
  Linearity.cpp
  LoopCounters.cpp
  LowerBounds.cpp
  OpaqueRules.cpp
  Progressions.cpp
  Routing.cpp
  Shardable.cpp
  ShardingRule.cpp
  Slots.cpp
  StageRules.cpp
  Storage.cpp
  SummaryRules.cpp
  TensorRules.cpp

  LINK SpmdUtils
)
