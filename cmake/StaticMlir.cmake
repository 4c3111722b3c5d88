# Stands in for find_package(MLIR), with the archives of MLIR and LLVM alone. conda-forge's targets
# for MLIR's archives link to the shared libraries, which need a newer libstdc++ than manylinux has.
# The archives come in no order, so the linker must be lld.

find_package(LLVM REQUIRED CONFIG)
set(MLIR_CMAKE_DIR ${LLVM_LIBRARY_DIR}/cmake/mlir)
set(MLIR_INCLUDE_DIRS ${LLVM_INCLUDE_DIRS})
find_program(MLIR_TABLEGEN_EXE mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

find_library(SPMD_ZLIB_ARCHIVE libz.a REQUIRED)
find_library(SPMD_ZSTD_ARCHIVE libzstd.a REQUIRED)
find_package(Threads REQUIRED)
file(GLOB SPMD_LLVM_ARCHIVES ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(APPEND SPMD_LLVM_ARCHIVES
  ${SPMD_ZLIB_ARCHIVE} ${SPMD_ZSTD_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS} rt)

file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
set_property(GLOBAL PROPERTY MLIR_ALL_LIBS ${mlir_archives})
add_library(MLIRCAPIIR STATIC IMPORTED)
set_target_properties(MLIRCAPIIR PROPERTIES IMPORTED_LOCATION ${LLVM_LIBRARY_DIR}/libMLIRCAPIIR.a)
