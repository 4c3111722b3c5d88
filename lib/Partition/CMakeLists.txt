add_spmd_library(SpmdPartition
  Boundary.cpp
  Collectives.cpp
  ExchangeFolding.cpp
  Ownership.cpp
  Partition.cpp
  Reasons.cpp
  SharedHalos.cpp

  LINK SpmdPlan SpmdTransforms
)
