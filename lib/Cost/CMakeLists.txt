add_spmd_library(SpmdCost
  Cluster.cpp
  ClusterFile.cpp
  Resharder.cpp
  LINK SpmdDialect
)
