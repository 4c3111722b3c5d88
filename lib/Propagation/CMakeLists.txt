add_spmd_library(SpmdPropagation
  Graph.cpp
  Pending.cpp
  Plan.cpp
  Propagation.cpp
  Spread.cpp
  LINK SpmdCost SpmdRules
)
