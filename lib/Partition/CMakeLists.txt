add_spmd_library(SpmdPartition
  Collectives.cpp
  Partition.cpp
  Shortcuts.cpp
  LINK SpmdCost SpmdPrepare SpmdRules
)
