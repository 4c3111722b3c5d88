# What `cmake --install` gives. The component Tools is all that it takes to
# compile and run programs; Development is what other compilers build against.

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, below the prefix")
include(GNUInstallDirs)

# Our libraries are found wherever the tree is moved, and MLIR where it is now.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

function(spmd_install_tool name)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${name} COMPONENT Tools)
endfunction()
