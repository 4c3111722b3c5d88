add_spmd_library(SpmdTransforms
  DuplicateExpansions.cpp
  HoistReductions.cpp
  SplitProducts.cpp
  Prepare/Accumulators.cpp
  Prepare/Bounds.cpp
  Prepare/Keys.cpp
  Prepare/Meshes.cpp
  Prepare/Normalize.cpp
  Prepare/Prepare.cpp
  Prepare/Shapes.cpp
  Prepare/ShardDialect.cpp
  Prepare/Simplify.cpp
  Prepare/TableReads.cpp
  Prepare/Upstream.cpp

  LINK SpmdRules
)
