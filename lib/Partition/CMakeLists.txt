add_spmd_library(SpmdPartition
  Collectives.cpp
  Partition.cpp
  LINK SpmdCost SpmdPrepare SpmdRules
)
