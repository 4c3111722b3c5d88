find_package(Threads REQUIRED)

# The format of manifests, which is all that the compiler takes from here.
add_library(SpmdManifest INTERFACE)
target_include_directories(SpmdManifest INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
spmd_install_library(SpmdManifest)

# The sources, which the tests also build under ThreadSanitizer.
add_library(SpmdRuntimeSources INTERFACE)
target_sources(SpmdRuntimeSources INTERFACE
  AttentionTensors.cpp
  Contraction.cpp
  Counters.cpp
  RankThreads.cpp
  Elements.cpp
  Health.cpp
  KeptShards.cpp
  Libraries.cpp
  ProcessGroup.cpp
  Profile.cpp
  ProgramFile.cpp
  Ragged.cpp
  Reordering.cpp
  Rounds.cpp
  Session.cpp
  Shards.cpp
  Step.cpp
  TiledAttention.cpp
  Tiling.cpp
  Worker.cpp
  host/BlockedProduct.cpp
  host/HostDevice.cpp
  host/HostProducts.cpp
  host/HostTiles.cpp
  host/KeptPanels.cpp
  host/MessageBackend.cpp
  host/Panels.cpp
  host/SkinnyProduct.cpp
  host/ThreadBackend.cpp
  host/TileProducts.cpp
  host/TinyProducts.cpp
)
# Integers in tensors wrap.
target_compile_options(SpmdRuntimeSources INTERFACE -fwrapv)
target_link_libraries(SpmdRuntimeSources INTERFACE SpmdManifest Threads::Threads ${CMAKE_DL_LIBS})

add_library(SpmdRuntime SHARED)
target_compile_options(SpmdRuntime PRIVATE -O3)
spmd_precompile(SpmdRuntime)
target_link_libraries(SpmdRuntime PUBLIC SpmdManifest PRIVATE SpmdRuntimeSources)
set_target_properties(SpmdRuntime PROPERTIES SOVERSION 1 CXX_VISIBILITY_PRESET hidden)
spmd_install_library(SpmdRuntime LIBRARY COMPONENT Tools NAMELINK_COMPONENT Development)

add_subdirectory(cuda)
add_subdirectory(mpi)
