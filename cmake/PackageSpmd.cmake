# `cpack` makes one Debian package of everything that is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME shard-opt)
set(CPACK_PACKAGE_CONTACT "The shard-opt project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MLIR compiler that splits tensor programs across devices")
set(CPACK_PACKAGE_DESCRIPTION "The tools and their runtime, and the libraries, headers and mlir-opt
plug-in with which another compiler embeds the passes.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.22)
  set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
endif()

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What that cannot see. The runtime loads OpenBLAS, whose serial build is wrong
# on several threads; `shard-run --compile` links with ld; and the
# CMake package finds the rest.
set(llvm ${LLVM_VERSION_MAJOR})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0-pthread, binutils, \
libmlir-${llvm}-dev, llvm-${llvm}-dev, mlir-${llvm}-tools, zlib1g-dev, libzip-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, clang-${llvm}")
if(TARGET SpmdMpi)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
endif()
include(CPack)
