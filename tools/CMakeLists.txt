add_spmd_tool(shard-opt shard-opt/shard-opt.cpp LINK SpmdImport SpmdPasses SpmdTensors)
add_spmd_tool(shard-run shard-run/shard-run.cpp LINK SpmdExecution SpmdImport)
set_source_files_properties(shard-opt/shard-opt.cpp shard-run/shard-run.cpp
  PROPERTIES COMPILE_DEFINITIONS SPMD_VERSION="${PROJECT_VERSION}")
add_subdirectory(shard-solve)
add_subdirectory(lint)
