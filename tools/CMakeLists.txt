add_spmd_tool(shard-opt shard-opt/shard-opt.cpp LINK SpmdImport SpmdPasses)
add_spmd_tool(shard-run shard-run/shard-run.cpp LINK SpmdExecution SpmdImport)
add_subdirectory(shard-solve)
add_subdirectory(lint)
