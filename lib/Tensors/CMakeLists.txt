find_package(Libzip REQUIRED)

add_library(SpmdTensors STATIC
  Conversion.cpp
  CountColumns.cpp
  Counts.cpp
  CountsText.cpp
  Difference.cpp
  HostTensor.cpp
  Json.cpp
  Messages.cpp
  Npy.cpp
  Random.cpp
  ReadArguments.cpp
  Safetensors.cpp
  SharedBytes.cpp
  StoredTensor.cpp
  TensorCatalog.cpp
  WriteResults.cpp
  Zip.cpp
)
target_link_libraries(SpmdTensors PUBLIC SpmdSupport PRIVATE Libzip::Libzip)
spmd_precompile(SpmdTensors ${SPMD_LLVM_HEADERS})
spmd_install_library(SpmdTensors)
