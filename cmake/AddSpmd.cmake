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
# libstdc++ 12 otherwise warns about its own std::stable_sort.
add_compile_options(-Wno-deprecated-declarations)
if(SPMD_WERROR)
  add_compile_options(-Werror)
endif()
if(SPMD_FUZZ)
  add_compile_options(-fsanitize=address,fuzzer-no-link)
  add_link_options(-fsanitize=address)
endif()

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Loading the shared MLIR and LLVM takes 60 ms, which is longer than a small program takes to
# compile. So a program with the property SPMD_STATIC_MLIR takes their archives.
if(SPMD_STATIC_TOOLS AND TARGET MLIR AND TARGET LLVM AND NOT SPMD_FUZZ)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  find_library(SPMD_ZLIB z)
  find_library(SPMD_ZSTD NAMES zstd libzstd.so.1)
  if(archives MATCHES libMLIRIR AND archives MATCHES libLLVMCore AND SPMD_ZLIB AND SPMD_ZSTD)
    # A linker script lets them come in any order.
    set(SPMD_ARCHIVES ${PROJECT_BINARY_DIR}/MlirArchives.ld)
    list(JOIN archives "\" \"" archives)
    file(CONFIGURE OUTPUT ${SPMD_ARCHIVES} CONTENT "GROUP(\"${archives}\" ${SPMD_ZLIB} ${SPMD_ZSTD})\n")
  endif()
endif()
set(is_static $<BOOL:$<TARGET_PROPERTY:SPMD_STATIC_MLIR>>)

# What everything built on LLVM alone links to.
add_library(SpmdLLVM INTERFACE)
if(SPMD_SELF_CONTAINED)
  target_link_libraries(SpmdLLVM INTERFACE ${SPMD_LLVM_ARCHIVES})
elseif(TARGET LLVM)
  # A program with this property runs where there is no LLVM. It takes the bare
  # archives, whose targets would bring in Z3 and Zstandard.
  set(is_alone $<BOOL:$<TARGET_PROPERTY:SPMD_STATIC_SUPPORT>>)
  get_target_property(support LLVMSupport LOCATION)
  get_target_property(demangle LLVMDemangle LOCATION)
  target_link_libraries(SpmdLLVM INTERFACE
    $<IF:${is_alone},${support},$<IF:${is_static},${SPMD_ARCHIVES},LLVM>> $<${is_alone}:${demangle}>)
else()
  target_link_libraries(SpmdLLVM INTERFACE ${LLVM_AVAILABLE_LIBS})
endif()
target_compile_options(SpmdLLVM INTERFACE -fno-exceptions)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(SpmdLLVM INTERFACE -fno-rtti)
endif()

# What everything built on MLIR links to. The precompiled header is its own.
add_library(SpmdMLIR STATIC ${PROJECT_SOURCE_DIR}/cmake/Precompiled.cpp)
target_precompile_headers(SpmdMLIR PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
add_dependencies(SpmdMLIR SpmdIncGen)
if(TARGET MLIR)
  target_link_libraries(SpmdMLIR PUBLIC $<$<NOT:${is_static}>:MLIR> SpmdLLVM)
else()
  get_property(mlir_libraries GLOBAL PROPERTY MLIR_ALL_LIBS)
  target_link_libraries(SpmdMLIR PUBLIC ${mlir_libraries} SpmdLLVM)
endif()

# The two targets above carry our flags, so the package defines its own.
function(spmd_use_llvm name)
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:SpmdLLVM> $<INSTALL_INTERFACE:ShardOpt::LLVM>)
endfunction()

function(spmd_use_mlir name)
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:SpmdMLIR> $<INSTALL_INTERFACE:ShardOpt::MLIR>)
  spmd_use_precompiled_header(${name})
endfunction()

function(spmd_use_precompiled_header name)
  # A program would otherwise get -fPIE, and a shared library a macro, which the
  # header was not built with.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF DEFINE_SYMBOL "")
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} REUSE_FROM SpmdMLIR)
  add_dependencies(${name} SpmdIncGen)
endfunction()

# spmd_precompile(NAME [HEADER...]) is for a target of several files without
# MLIR. Their flags differ, so each has a header of its own.
function(spmd_precompile name)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <chrono> <cmath> <condition_variable> <deque> <filesystem> <functional> <map>
    <memory> <mutex> <optional> <span> <sstream> <thread> <vector> ${ARGN})
endfunction()
set(SPMD_LLVM_HEADERS <llvm/ADT/DenseMap.h> <llvm/ADT/Sequence.h> <llvm/ADT/StringExtras.h>
  <llvm/Support/Error.h> <llvm/Support/FileSystem.h> <llvm/Support/FormatVariadic.h>)

# add_spmd_library(NAME SOURCE... [LINK LIBRARY...])
function(add_spmd_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  spmd_use_mlir(${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  spmd_install_library(${name})
endfunction()

# add_spmd_tool(NAME SOURCE... [LINK LIBRARY...])
function(add_spmd_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  spmd_use_mlir(${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
endfunction()

# Links a tool so that it starts quickly, if the archives are there.
function(spmd_link_statically name)
  if(SPMD_ARCHIVES)
    set_target_properties(${name} PROPERTIES SPMD_STATIC_MLIR ON)
    target_link_options(${name} PRIVATE -no-pie -static-libstdc++ LINKER:--gc-sections,--as-needed)
  endif()
endfunction()
