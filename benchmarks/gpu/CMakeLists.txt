add_executable(gpu-bench gpu-bench.cpp ../../runtime/Libraries.cpp ../../runtime/cuda/Api.cpp)
target_link_libraries(gpu-bench PRIVATE SpmdCudaHeaders SpmdRuntime ${CMAKE_DL_LIBS})
set_target_properties(gpu-bench PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
