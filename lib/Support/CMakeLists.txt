add_library(SpmdSupport STATIC OutputFiles.cpp WriteFile.cpp)
spmd_use_llvm(SpmdSupport)
spmd_install_library(SpmdSupport)
