add_library(SpmdDriver STATIC Driver.cpp Profile.cpp Watch.cpp)
target_link_libraries(SpmdDriver PUBLIC SpmdLaunch)
target_compile_definitions(SpmdDriver PRIVATE SPMD_VERSION="${PROJECT_VERSION}")

add_spmd_tool(shard-run Calibrate.cpp PlanOnce.cpp Server.cpp shard-run.cpp
  LINK SpmdDriver SpmdExecution SpmdExport SpmdImport)
spmd_link_statically(shard-run)

add_executable(shard-launch shard-launch.cpp)
target_link_libraries(shard-launch PRIVATE SpmdDriver)
target_link_options(shard-launch PRIVATE LINKER:--as-needed LINKER:--gc-sections)
# It finds the runtime wherever the two are moved together.
set_target_properties(shard-launch PROPERTIES SPMD_STATIC_SUPPORT ON BUILD_RPATH_USE_ORIGIN ON)

spmd_install_tool(shard-run)
spmd_install_tool(shard-launch)
