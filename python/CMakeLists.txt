# What `pip install` builds: the component Tools, from the sources or from a finished build.
cmake_minimum_required(VERSION 3.20)
project(ShardOptWheel LANGUAGES NONE)

set(SPMD_BUILD_DIR "" CACHE STRING "A finished build, whose tools are packed without compiling")
if(SPMD_BUILD_DIR)
  cmake_path(ABSOLUTE_PATH SPMD_BUILD_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/..)
  if(NOT EXISTS ${SPMD_BUILD_DIR}/bin/shard-run)
    message(FATAL_ERROR "${SPMD_BUILD_DIR} has no bin/shard-run; run tools/dev build first")
  endif()
  install(CODE "include(\"${SPMD_BUILD_DIR}/cmake_install.cmake\")" COMPONENT Tools)
  return()
endif()

# Whoever names an MLIR has a toolchain of their own.
if(NOT MLIR_DIR)
  set(SPMD_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where Debian's packages put LLVM")
  function(require package path)
    if(NOT EXISTS ${path})
      set(missing "${missing} ${package}" PARENT_SCOPE)
    endif()
  endfunction()
  require(clang-22 ${SPMD_LLVM_ROOT}/bin/clang++)
  require(llvm-22-dev ${SPMD_LLVM_ROOT}/lib/cmake/llvm/LLVMConfig.cmake)
  require(libmlir-22-dev ${SPMD_LLVM_ROOT}/lib/cmake/mlir/MLIRConfig.cmake)
  require(mlir-22-tools ${SPMD_LLVM_ROOT}/bin/mlir-tblgen)
  require(zlib1g-dev /usr/include/zlib.h)
  require(libzip-dev /usr/include/zip.h)
  if(missing)
    # CMake wraps no line that is indented.
    message(FATAL_ERROR "Building shardopt needs system packages. On Debian 12:\n"
      "  sudo apt-get install${missing} libopenblas0-pthread\n"
      "Add libopenmpi-dev and openmpi-bin for the back end 'mpi'. "
      "With another MLIR 22, set CMAKE_ARGS=-DMLIR_DIR=FOLDER.")
  endif()
  set(MLIR_DIR ${SPMD_LLVM_ROOT}/lib/cmake/mlir CACHE PATH "")
  set(CMAKE_C_COMPILER ${SPMD_LLVM_ROOT}/bin/clang CACHE FILEPATH "")
  set(CMAKE_CXX_COMPILER ${SPMD_LLVM_ROOT}/bin/clang++ CACHE FILEPATH "")
endif()
enable_language(C CXX)
set(SPMD_BUILD_TESTS OFF CACHE BOOL "")
add_subdirectory(.. native)
