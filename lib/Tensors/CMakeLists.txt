find_package(ZLIB REQUIRED)

add_library(SpmdTensors STATIC
  Conversion.cpp
  Counts.cpp
  CountsText.cpp
  Difference.cpp
  HostTensor.cpp
  Json.cpp
  Messages.cpp
  Npy.cpp
  OutputFiles.cpp
  Random.cpp
  ReadArguments.cpp
  Safetensors.cpp
  SharedBytes.cpp
  StoredTensor.cpp
  TensorCatalog.cpp
  WriteFile.cpp
  WriteResults.cpp
  Zip.cpp
)
target_link_libraries(SpmdTensors PUBLIC SpmdLLVM PRIVATE ZLIB::ZLIB)
