add_executable(FakeGpuTests
  CublasTests.cpp
  DriverTests.cpp
  Harness.cpp
  NcclTests.cpp
  PtxTests.cpp
)
target_link_libraries(FakeGpuTests PRIVATE FakeCublas FakeNccl SpmdLLVM GTest::gtest_main)
spmd_precompile(FakeGpuTests ${SPMD_LLVM_HEADERS} <cublas_v2.h> <cuda.h> <gtest/gtest.h> <nccl.h>)
target_compile_options(FakeGpuTests PRIVATE -O0)
# Unlike the newer kind of search path, this one wins over LD_LIBRARY_PATH, which
# may lead to the real libraries.
target_link_options(FakeGpuTests PRIVATE LINKER:--disable-new-dtags)
# lit looks for it among the unit tests.
set_target_properties(FakeGpuTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit
)

if(TARGET FakeCudnn)
  target_sources(FakeGpuTests PRIVATE CudnnTests.cpp)
  target_link_libraries(FakeGpuTests PRIVATE FakeCudnn)
endif()

find_file(SPMD_LIBDEVICE libdevice.10.bc HINTS ${SPMD_cuda_DIR}/../nvvm/libdevice)
if(NOT SPMD_LIBDEVICE)
  message(STATUS "Without libdevice, the fake GPU is not tested on compiled kernels")
  return()
endif()
add_custom_command(OUTPUT Kernels.ptx
  COMMAND ${SPMD_CLANG} --target=nvptx64-nvidia-cuda -march=sm_80 -x c++ -std=c++20 -O2
    -Xclang -target-feature -Xclang +ptx78
    -ffreestanding -ffp-contract=off -fno-math-errno -Wall -Werror
    -Xclang -mlink-builtin-bitcode -Xclang ${SPMD_LIBDEVICE}
    -S ${CMAKE_CURRENT_SOURCE_DIR}/Kernels.cu -o Kernels.ptx
  DEPENDS Formulas.h Kernels.cu
)
target_sources(FakeGpuTests PRIVATE CompiledTests.cpp ${CMAKE_CURRENT_BINARY_DIR}/Kernels.ptx)
target_compile_options(FakeGpuTests PRIVATE -ffp-contract=off)
target_compile_definitions(FakeGpuTests PRIVATE
  FAKE_GPU_TEST_PTX="${CMAKE_CURRENT_BINARY_DIR}/Kernels.ptx"
)
