add_spmd_library(SpmdPlanner
  Encoding.cpp
  Liveness.cpp
  OpPrices.cpp
  Planner.cpp
  Strategies.cpp

  LINK SpmdOverlap SpmdPartition SpmdPropagation SpmdSolver
)
