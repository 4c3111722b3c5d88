add_spmd_library(SpmdPlan
  Graph.cpp
  Plan.cpp
  StoredStrategy.cpp

  LINK SpmdCost SpmdRules
)
