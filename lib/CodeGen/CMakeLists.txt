add_spmd_library(SpmdCodeGen
  Elements.cpp
  Float8.cpp
  KernelLibrary.cpp
  Kernels.cpp
  Lowering.cpp
  ManifestBuilder.cpp
  ProductCalls.cpp
  Scalars.cpp
  StepEmitter.cpp
  ToLLVM.cpp
  cpu/CpuEmitter.cpp
  cpu/Lookups.cpp
  cpu/Reductions.cpp
  cpu/Sort.cpp
  gpu/Epilogue.cpp
  gpu/Evaluation.cpp
  gpu/GpuEmitter.cpp
  gpu/Ptx.cpp
  gpu/Reductions.cpp
  gpu/Rows.cpp
  gpu/Scan.cpp
  gpu/Scatter.cpp
  gpu/Sort.cpp
  gpu/WideAccesses.cpp

  LINK SpmdSchedule
)
