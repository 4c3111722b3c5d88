# lit finds every program here whose name ends in "Tests".
function(add_spmd_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_package(ZLIB REQUIRED)
add_spmd_unit_test(TensorsTests
  TensorsConversion.cpp
  TensorsHostTensor.cpp
  TensorsNpy.cpp
  TensorsNpz.cpp
  TensorsSafetensors.cpp
  TensorsWriting.cpp
  LINK SpmdTensors ZLIB::ZLIB
)
spmd_precompile(TensorsTests ${SPMD_LLVM_HEADERS} <gtest/gtest.h>)
target_compile_options(TensorsTests PRIVATE -O0)
target_include_directories(TensorsTests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Tensors)
# The runtime exports only its C interface.
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
add_spmd_unit_test(KeptPanelsTests KeptPanelsTests.cpp ${runtime}/Contraction.cpp
  ${runtime}/host/KeptPanels.cpp LINK SpmdManifest)
target_include_directories(KeptPanelsTests PRIVATE ${runtime})
add_spmd_unit_test(SolverTests SolverTests.cpp LINK SpmdSolver)
add_spmd_unit_test(ShardingTests
  BalancePlacement.cpp
  CostLaws.cpp
  ShardingAxes.cpp
  ShardingPaths.cpp
  ShardingRoundTrips.cpp
  LINK SpmdExecution
)
spmd_use_mlir(ShardingTests)
add_spmd_unit_test(EmbeddingTests EmbeddingTests.cpp LINK SpmdPasses)
spmd_use_mlir(EmbeddingTests)
set_source_files_properties(EmbeddingTests.cpp PROPERTIES
  COMPILE_DEFINITIONS SPMD_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
