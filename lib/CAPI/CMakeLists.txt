# Shared, so that a C compiler can link to it, and other languages can load it.
add_library(SpmdCAPI SHARED Spmd.cpp)
target_link_libraries(SpmdCAPI PRIVATE SpmdConversion SpmdPasses)
spmd_use_precompiled_header(SpmdCAPI)
target_include_directories(SpmdCAPI SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS})
target_link_options(SpmdCAPI PRIVATE LINKER:-z,defs)
set_target_properties(SpmdCAPI PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Debian has MLIR's own C API only as archives, whose targets would bring in a
# second, static MLIR. So the core of it is part of this library.
target_link_libraries(SpmdCAPI PRIVATE
  -Wl,--whole-archive $<TARGET_FILE:MLIRCAPIIR> -Wl,--no-whole-archive)
spmd_install_library(SpmdCAPI)
