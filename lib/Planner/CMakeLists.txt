add_spmd_library(SpmdPlanner
  Duplicate.cpp
  Encoding.cpp
  Hoist.cpp
  Join.cpp
  Lives.cpp
  Order.cpp
  Overlap.cpp
  Pieces.cpp
  Planner.cpp
  SplitProducts.cpp
  Strategies.cpp
  Streams.cpp
  LINK SpmdPartition SpmdPropagation SpmdReport SpmdSolver
)
