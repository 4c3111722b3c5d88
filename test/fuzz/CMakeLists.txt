# Every build compiles them, so that they keep up with the readers.
if(NOT SPMD_FUZZ)
  add_library(Fuzzers OBJECT ImporterFuzzer.cpp TensorFilesFuzzer.cpp)
  spmd_use_mlir(Fuzzers)
  return()
endif()

add_executable(TensorFilesFuzzer TensorFilesFuzzer.cpp)
target_link_libraries(TensorFilesFuzzer PRIVATE SpmdTensors)
target_link_options(TensorFilesFuzzer PRIVATE -fsanitize=fuzzer)

add_spmd_tool(ImporterFuzzer ImporterFuzzer.cpp LINK SpmdImport SpmdTransforms)
target_link_options(ImporterFuzzer PRIVATE -fsanitize=fuzzer)
