add_spmd_library(SpmdAdvisor
  Advice.cpp
  Comparison.cpp
  PlannedGraph.cpp
  Roles.cpp
  Schemes.cpp
  Trial.cpp
  Why.cpp
  LINK SpmdPlanner
)
