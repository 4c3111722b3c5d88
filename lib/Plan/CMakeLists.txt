add_spmd_library(SpmdPlan
  Graph.cpp
  Plan.cpp

  LINK SpmdCost SpmdRules
)
