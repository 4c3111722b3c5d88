add_spmd_tool(shard-random
  AttentionOp.cpp
  Idioms.cpp
  IndexingOps.cpp
  Machine.cpp
  Ops.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  Trial.cpp
  Writer.cpp
  shard-random.cpp
  LINK SpmdExecution SpmdExport SpmdImport
)
