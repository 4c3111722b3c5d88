add_spmd_library(SpmdCost
  Cluster.cpp
  ClusterFile.cpp
  Loads.cpp
  Resharder.cpp
  Work.cpp

  LINK SpmdRules SpmdSupport
)
