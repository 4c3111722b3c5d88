add_spmd_library(SpmdExecution
  Check.cpp
  Executable.cpp
  Library.cpp
  LookupCounts.cpp
  MachineCode.cpp
  Orders.cpp
  SplitModule.cpp

  LINK SpmdEvaluator SpmdLaunch SpmdPasses
)

if(NOT SPMD_SELF_CONTAINED)
  target_sources(SpmdExecution PRIVATE SystemLinker.cpp)
  return()
endif()
target_sources(SpmdExecution PRIVATE BuiltInLinker.cpp)
target_link_libraries(SpmdExecution PRIVATE
  ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a)

# lld registers each of LLVM's targets for link-time optimization, which we do not use. Empty
# functions, which the linker finds before LLVM's, keep those targets out of the program.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused ${LLVM_NATIVE_ARCH} NVPTX)
foreach(target ${unused})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND stubs "extern \"C\" void LLVMInitialize${target}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT UnusedTargets.cpp CONTENT "${stubs}")
target_sources(SpmdExecution PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/UnusedTargets.cpp)
