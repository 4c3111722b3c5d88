add_spmd_library(SpmdCost
  Cluster.cpp
  ClusterFile.cpp
  Loads.cpp
  Resharder.cpp

  LINK SpmdUtils
)
