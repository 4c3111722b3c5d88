# Makes the component Tools hold what it would otherwise take from the system. That leaves the
# libraries that libzip and OpenBLAS need, which tools/pack_wheel.py adds.

foreach(target SpmdRuntime shard-opt shard-run shard-launch shard-solve)
  target_link_options(${target} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--gc-sections,--icf=safe,--as-needed)
endforeach()
# The process that loads the runtime may have another libstdc++, and the two must not mix.
target_link_options(SpmdRuntime PRIVATE LINKER:--exclude-libs=ALL,-Bsymbolic)

# Until it is installed, the runtime finds OpenBLAS where it is now.
find_library(SPMD_OPENBLAS libopenblas.so.0 REQUIRED)
file(REAL_PATH ${SPMD_OPENBLAS} openblas)
install(FILES ${openblas} DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME libopenblas.so.0 COMPONENT Tools)

# shard-run looks for the compiler's builtins beside the runtime.
execute_process(COMMAND ${CMAKE_C_COMPILER} --rtlib=compiler-rt --print-libgcc-file-name
  OUTPUT_VARIABLE original OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(builtins ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libSpmdBuiltins.a)
configure_file(${original} ${builtins} COPYONLY)
install(FILES ${builtins} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT Tools)
