add_spmd_tool(shard-opt shard-opt/shard-opt.cpp LINK SpmdConversion SpmdExport SpmdImport SpmdPasses SpmdSupport)
set_source_files_properties(shard-opt/shard-opt.cpp
  PROPERTIES COMPILE_DEFINITIONS SPMD_VERSION="${PROJECT_VERSION}")
spmd_install_tool(shard-opt)
add_subdirectory(plugin)
add_subdirectory(shard-run)
add_subdirectory(shard-solve)
add_subdirectory(lint)
