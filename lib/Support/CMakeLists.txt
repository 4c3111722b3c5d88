add_library(SpmdSupport STATIC Cache.cpp OutputFiles.cpp Text.cpp Units.cpp WriteFile.cpp)
spmd_use_llvm(SpmdSupport)
spmd_install_library(SpmdSupport)
