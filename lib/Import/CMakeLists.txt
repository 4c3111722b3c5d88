add_spmd_library(SpmdImport
  AttentionOps.cpp
  AttrSyntax.cpp
  Complex.cpp
  ControlOps.cpp
  CustomCalls.cpp
  ElementwiseOps.cpp
  Importer.cpp
  IndexingOps.cpp
  Manual/Collectives.cpp
  Manual/Labeled.cpp
  Manual/Mapper.cpp
  Manual/Regions.cpp
  OpaqueOps.cpp
  OpSyntax.cpp
  Precision.cpp
  ProgramText.cpp
  RaggedDot.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  Shardings.cpp
  SourceOp.cpp
  SpecialFunctions.cpp
  TorchOps.cpp
  WindowOps.cpp

  LINK SpmdSupport SpmdUtils
)
