add_spmd_library(SpmdImport
  AttentionOps.cpp
  AttrSyntax.cpp
  ControlOps.cpp
  CustomCalls.cpp
  ElementwiseOps.cpp
  Importer.cpp
  IndexingOps.cpp
  OpSyntax.cpp
  Precision.cpp
  ProgramText.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  Shardings.cpp
  SourceOp.cpp
  SpecialFunctions.cpp
  TorchOps.cpp
  WindowOps.cpp

  LINK SpmdSupport SpmdUtils
)
