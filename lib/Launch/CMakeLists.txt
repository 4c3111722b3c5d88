add_library(SpmdLaunch STATIC Session.cpp WriteInParts.cpp)
target_link_libraries(SpmdLaunch PUBLIC SpmdRuntime SpmdTensors)
spmd_install_library(SpmdLaunch)
