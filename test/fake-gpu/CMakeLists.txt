# A stand-in for NVIDIA's libraries; see docs/building.md. Never installed.

# add_fake_library(TARGET NAME VERSION SOURCE...) builds libNAME.so.VERSION.
function(add_fake_library target name version)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC SpmdCudaHeaders PRIVATE SpmdLLVM)
  # A thread runs their code until the process ends, so dlclose must keep it.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-gpu
    VISIBILITY_INLINES_HIDDEN ON
  )
endfunction()

# The driver holds the state that they all share.
add_fake_library(FakeCuda cuda 1
  core/Call.cpp
  core/Machine.cpp
  core/Memory.cpp
  core/Stream.cpp
  driver/Copies.cpp
  driver/Devices.cpp
  driver/Modules.cpp
  driver/Streams.cpp
  ptx/Assemble.cpp
  ptx/ControlInstructions.cpp
  ptx/DataInstructions.cpp
  ptx/Emitter.cpp
  ptx/FloatInstructions.cpp
  ptx/IntegerInstructions.cpp
  ptx/Launch.cpp
  ptx/Parser.cpp
  ptx/Program.cpp
  ptx/Translator.cpp
)
add_fake_library(FakeCublas cublas 13 cublas/Cublas.cpp cublas/CublasLt.cpp cublas/Gemm.cpp)
add_fake_library(FakeNccl nccl 2
  nccl/Communicators.cpp
  nccl/Endpoint.cpp
  nccl/Operations.cpp
  nccl/Reduce.cpp
)
spmd_precompile(FakeCuda ${SPMD_LLVM_HEADERS} <cuda.h> <llvm/IR/IRBuilder.h>)
spmd_precompile(FakeNccl ${SPMD_LLVM_HEADERS} <cuda.h> <nccl.h>)
target_link_libraries(FakeCublas PUBLIC FakeCuda)
target_link_libraries(FakeNccl PUBLIC FakeCuda)
add_custom_target(FakeGpu DEPENDS FakeCuda FakeCublas FakeNccl)

if(SPMD_cudnn_graph_DIR)
  add_fake_library(FakeCudnn cudnn 9
    cudnn/Cudnn.cpp
    cudnn/Descriptors.cpp
    cudnn/Evaluate.cpp
    cudnn/ReadGraph.cpp
    cudnn/Recognize.cpp
  )
  target_link_libraries(FakeCudnn PUBLIC FakeCuda)
  add_dependencies(FakeGpu FakeCudnn)
endif()

add_subdirectory(tests)
