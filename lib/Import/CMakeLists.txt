add_spmd_library(SpmdImport
  AttrSyntax.cpp
  ControlOps.cpp
  ElementwiseOps.cpp
  Importer.cpp
  IndexingOps.cpp
  OpSyntax.cpp
  ProgramText.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  SourceOp.cpp
  SpecialFunctions.cpp
  TorchOps.cpp
  WindowOps.cpp
  LINK SpmdDialect
)
