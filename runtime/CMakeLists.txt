find_package(Threads REQUIRED)

# The format of manifests, which is all that the compiler takes from here.
add_library(SpmdManifest INTERFACE)
target_include_directories(SpmdManifest INTERFACE include)

add_library(SpmdRuntime STATIC
  Counters.cpp
  Elements.cpp
  HostProducts.cpp
  Session.cpp
  Shards.cpp
  ThreadBackend.cpp
)
# Integers in tensors wrap.
target_compile_options(SpmdRuntime PRIVATE -O3 -fwrapv)
target_link_libraries(SpmdRuntime PUBLIC SpmdManifest PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
