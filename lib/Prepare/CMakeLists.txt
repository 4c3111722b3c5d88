add_spmd_library(SpmdPrepare
  Bounds.cpp
  Meshes.cpp
  Normalize.cpp
  Prepare.cpp
  Shapes.cpp
  Simplify.cpp
  TableReads.cpp
  LINK SpmdDialect
)
