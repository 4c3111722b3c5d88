add_spmd_library(SpmdPrepare
  Meshes.cpp
  Normalize.cpp
  Prepare.cpp
  Shapes.cpp
  Simplify.cpp
  TableReads.cpp
  LINK SpmdDialect
)
