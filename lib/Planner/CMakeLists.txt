add_spmd_library(SpmdPlanner
  Effort.cpp
  Encoding.cpp
  LayoutSearch.cpp
  Layouts.cpp
  Liveness.cpp
  Meshes.cpp
  ModelProfile.cpp
  OpPrices.cpp
  Outcome.cpp
  Planner.cpp
  ShardingSearch.cpp
  Slack.cpp
  Strategies.cpp
  Variants.cpp

  LINK SpmdOverlap SpmdPartition SpmdPropagation SpmdSolver
)
