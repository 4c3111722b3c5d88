# A compiler with an op of its own, which it shards with shard-opt's passes.
cmake_minimum_required(VERSION 3.20)
project(Embed LANGUAGES C CXX)

if(NOT TARGET ShardOpt::Passes)
  find_package(ShardOpt 0.1 REQUIRED)
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${ShardOpt_INCLUDE_DIR} ${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
set(LLVM_TARGET_DEFINITIONS Geo.td)
mlir_tablegen(GeoDialect.h.inc -gen-dialect-decls -dialect=geo)
mlir_tablegen(GeoDialect.cpp.inc -gen-dialect-defs -dialect=geo)
mlir_tablegen(GeoOps.h.inc -gen-op-decls)
mlir_tablegen(GeoOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(GeoIncGen)

add_executable(geo-compile Geo.cpp geo-compile.cpp)
add_dependencies(geo-compile GeoIncGen)
target_link_libraries(geo-compile PRIVATE ShardOpt::Passes)

enable_testing()
add_test(NAME shards COMMAND geo-compile ${CMAKE_CURRENT_SOURCE_DIR}/distances.mlir whole.mlir sharded.mlir)
# The op itself was split: each device has a term of every distance.
set_tests_properties(shards PROPERTIES FIXTURES_SETUP programs
  PASS_REGULAR_EXPRESSION "all_reduce" FAIL_REGULAR_EXPRESSION "all_gather;error")

add_test(NAME values-match COMMAND ShardOpt::shard-run sharded.mlir --check --reference=whole.mlir)
set_tests_properties(values-match PROPERTIES FIXTURES_REQUIRED programs)

add_test(NAME links-only-the-passes COMMAND sh -c
  "${CMAKE_READELF} --wide --dynamic --syms $<TARGET_FILE:geo-compile> | grep -oE 'buildPipeline|SpmdRuntime|StableHlo'")
set_tests_properties(links-only-the-passes PROPERTIES
  PASS_REGULAR_EXPRESSION buildPipeline FAIL_REGULAR_EXPRESSION "SpmdRuntime;StableHlo")
