# Only `tools/dev lint` builds this, since it needs clang's headers.
add_library(ProjectScope MODULE EXCLUDE_FROM_ALL ProjectScope.cpp)
target_link_libraries(ProjectScope PRIVATE SpmdLLVM)
set_target_properties(ProjectScope PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
