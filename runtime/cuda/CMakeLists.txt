# Only headers are needed, since the libraries are loaded at run time.
if(SPMD_CUDA)
  set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
  foreach(header cuda cublas_v2 nccl)
    find_path(SPMD_${header}_DIR ${header}.h HINTS ${toolkits} PATH_SUFFIXES include)
    list(APPEND header_folders ${SPMD_${header}_DIR})
  endforeach()
  find_path(SPMD_cudnn_graph_DIR cudnn_graph.h HINTS ${toolkits} PATH_SUFFIXES include)
  find_program(SPMD_CLANG NAMES clang++-22 clang++ HINTS ${LLVM_TOOLS_BINARY_DIR})
endif()
if(NOT SPMD_CUDA OR NOT SPMD_CLANG OR header_folders MATCHES NOTFOUND)
  message(STATUS "Building without CUDA")
  target_sources(SpmdRuntime PRIVATE NoCuda.cpp)
  return()
endif()

add_library(SpmdCudaHeaders INTERFACE)
target_include_directories(SpmdCudaHeaders SYSTEM INTERFACE ${header_folders})

foreach(name Kernels TileKernels)
  add_custom_command(OUTPUT ${name}.ptx ${name}.ptx.inc
    COMMAND ${SPMD_CLANG} @${CMAKE_CURRENT_SOURCE_DIR}/Kernels.flags -I${PROJECT_SOURCE_DIR}/runtime/include
      -MD -MF ${name}.d -S ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp -o ${name}.ptx
    COMMAND ${CMAKE_COMMAND} -DIN=${name}.ptx -DOUT=${name}.ptx.inc -P ${PROJECT_SOURCE_DIR}/cmake/Quote.cmake
    DEPENDS ${name}.cpp Kernels.flags
    DEPFILE ${name}.d
  )
endforeach()
add_library(SpmdCuda OBJECT
  Api.cpp
  Communicators.cpp
  CopyTransport.cpp
  Cublas.cpp
  CublasLt.cpp
  CudaBackend.cpp
  CudaDevice.cpp
  CudnnCall.cpp
  Gpu.cpp
  GpuAttention.cpp
  GpuConvolutions.cpp
  GpuTiles.cpp
  NcclTransport.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/Kernels.ptx.inc
  ${CMAKE_CURRENT_BINARY_DIR}/TileKernels.ptx.inc
)
if(SPMD_cudnn_graph_DIR)
  target_include_directories(SpmdCudaHeaders SYSTEM INTERFACE ${SPMD_cudnn_graph_DIR})
  target_sources(SpmdCuda PRIVATE Cudnn.cpp CudnnApi.cpp CudnnAttention.cpp CudnnGraph.cpp)
else()
  message(STATUS "Building without cuDNN")
  target_sources(SpmdCuda PRIVATE NoCudnn.cpp)
endif()
spmd_precompile(SpmdCuda <cublas_v2.h> <cuda.h> <nccl.h>)
target_include_directories(SpmdCuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(SpmdCuda PRIVATE SpmdCudaHeaders SpmdManifest)
set_target_properties(SpmdCuda PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_sources(SpmdRuntime PRIVATE $<TARGET_OBJECTS:SpmdCuda>)
