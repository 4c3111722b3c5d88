add_spmd_library(SpmdPrepare
  Accumulators.cpp
  Bounds.cpp
  Keys.cpp
  Meshes.cpp
  Normalize.cpp
  Prepare.cpp
  Shapes.cpp
  ShardDialect.cpp
  Simplify.cpp
  TableReads.cpp
  Upstream.cpp
  LINK SpmdDialect
)
