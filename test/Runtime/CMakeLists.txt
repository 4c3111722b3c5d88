function(add_conformance_suite name runtime)
  add_executable(${name} Attention.cpp AttentionFixture.cpp Conformance.cpp Failures.cpp
    KeptShards.cpp LibraryAttention.cpp PlainAttention.cpp Processes.cpp
    runtime-conformance.cpp)
  target_compile_options(${name} PRIVATE -O1 -fwrapv)
  spmd_precompile(${name} <gtest/gtest.h>)
  target_link_libraries(${name} PRIVATE ${runtime} GTest::gtest ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
endfunction()

add_conformance_suite(runtime-conformance SpmdRuntime)

add_executable(run-library ${PROJECT_SOURCE_DIR}/examples/run_library.c)
target_link_libraries(run-library PRIVATE SpmdRuntime)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_compiles("int main() {}" SPMD_HAS_TSAN)
if(SPMD_HAS_TSAN AND NOT SPMD_FUZZ)
  add_conformance_suite(runtime-conformance-tsan SpmdRuntimeSources)
  target_sources(runtime-conformance-tsan PRIVATE ${PROJECT_SOURCE_DIR}/runtime/cuda/NoCuda.cpp)
  target_compile_options(runtime-conformance-tsan PRIVATE -fsanitize=thread)
  target_link_options(runtime-conformance-tsan PRIVATE -fsanitize=thread)
endif()
