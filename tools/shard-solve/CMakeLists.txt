add_executable(shard-solve shard-solve.cpp)
target_link_libraries(shard-solve PRIVATE SpmdSolver SpmdSupport)
spmd_install_tool(shard-solve)
