add_executable(c-api c-api.c)
target_link_libraries(c-api PRIVATE ShardOpt::CAPI)

# For the test of the layers: each library, and what it links to.
get_property(libraries GLOBAL PROPERTY SPMD_LIBRARIES)
foreach(library ${libraries})
  string(APPEND links "${library};$<TARGET_PROPERTY:${library},LINK_LIBRARIES>\n")
endforeach()
file(GENERATE OUTPUT links.txt CONTENT "${links}")

# The example is built against the installed package, by `tools/dev test-package`.
# It is here only so that clang-tidy knows how to read it.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/embed embed EXCLUDE_FROM_ALL)
spmd_use_mlir(geo-compile)
