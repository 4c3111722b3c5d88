add_spmd_library(SpmdPartition
  Collectives.cpp
  ExchangeFolding.cpp
  Ownership.cpp
  Partition.cpp
  Reasons.cpp

  LINK SpmdPlan SpmdTransforms
)
