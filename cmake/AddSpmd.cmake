# Compiler settings, and the functions that declare libraries and tools.

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness ccache never caches a user of a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
if(SPMD_WERROR)
  add_compile_options(-Werror)
endif()
if(SPMD_FUZZ)
  add_compile_options(-fsanitize=address,fuzzer-no-link)
  add_link_options(-fsanitize=address)
endif()

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# What everything built on LLVM alone links to.
add_library(SpmdLLVM INTERFACE)
if(TARGET LLVM)
  target_link_libraries(SpmdLLVM INTERFACE LLVM)
else()
  target_link_libraries(SpmdLLVM INTERFACE ${LLVM_AVAILABLE_LIBS})
endif()
target_compile_options(SpmdLLVM INTERFACE -fno-exceptions)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(SpmdLLVM INTERFACE -fno-rtti)
endif()
