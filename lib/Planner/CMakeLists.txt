add_spmd_library(SpmdPlanner
  Effort.cpp
  Encoding.cpp
  Liveness.cpp
  Meshes.cpp
  OpPrices.cpp
  Planner.cpp
  Strategies.cpp
  Variants.cpp

  LINK SpmdOverlap SpmdPartition SpmdPropagation SpmdSolver
)
