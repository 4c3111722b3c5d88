add_spmd_library(SpmdRules
  AttentionRules.cpp
  ForeignRules.cpp
  IndexingRules.cpp
  LinalgRules.cpp
  Linearity.cpp
  OpaqueRules.cpp
  Progressions.cpp
  Shardable.cpp
  ShardingRule.cpp
  StageRules.cpp
  Storage.cpp
  SummaryRules.cpp
  TensorRules.cpp

  LINK SpmdUtils
)
