add_spmd_library(SpmdLowering
  Calls.cpp
  CpuKernels.cpp
  Elements.cpp
  Fusion.cpp
  Lowering.cpp
  ManifestBuilder.cpp
  Memory.cpp
  Scalars.cpp
  Schedule.cpp
  ToLLVM.cpp
  Views.cpp
  LINK SpmdCost SpmdManifest
)
