add_spmd_library(SpmdPartition
  Collectives.cpp
  Ownership.cpp
  Partition.cpp
  Reasons.cpp
  Shortcuts.cpp
  LINK SpmdCost SpmdPrepare SpmdRules
)
