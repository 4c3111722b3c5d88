# What `cmake --install` gives. The component Tools is all that it takes to
# compile and run programs; Development is what other compilers build against.

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, below the prefix")
include(GNUInstallDirs)

# Our libraries are found wherever the tree is moved, and MLIR where it is now.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

function(spmd_install_tool name)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  # CMake would leave room for that path with empty entries, which mean the current folder.
  if(bin_to_lib STREQUAL ../lib AND NOT CMAKE_BUILD_RPATH)
    set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
  add_executable(ShardOpt::${name} ALIAS ${name})
  install(TARGETS ${name} EXPORT ShardOptTargets COMPONENT Tools)
endfunction()

# spmd_install_library(SpmdNAME [ARGUMENT...]) gives users ShardOpt::NAME. The
# arguments go to install(), in place of the component Development.
function(spmd_install_library target)
  string(REGEX REPLACE ^Spmd "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  add_library(ShardOpt::${name} ALIAS ${target})
  set_property(GLOBAL APPEND PROPERTY SPMD_LIBRARIES ${target})
  if(NOT ARGN)
    set(ARGN COMPONENT Development)
  endif()
  install(TARGETS ${target} EXPORT ShardOptTargets ${ARGN}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

install(DIRECTORY include/ runtime/include/ ${PROJECT_BINARY_DIR}/include/
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT Development
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ShardOpt)
configure_package_config_file(cmake/ShardOptConfig.cmake.in package/ShardOptConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
# A later release keeps the interfaces of an earlier one.
write_basic_package_version_file(package/ShardOptConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT Development)
install(FILES cmake/FindLibzip.cmake DESTINATION ${package_folder} COMPONENT Development)
install(EXPORT ShardOptTargets NAMESPACE ShardOpt:: DESTINATION ${package_folder} COMPONENT Development)
