// REQUIRES: cuda
// RUN: %fake-gpu FAKE_GPU_ASSEMBLE=1 shard-run %s --backend=cuda | FileCheck %s

// A comparison that cannot order a NaN still loses no element.
// CHECK: result0: f32[5] = 0 1 2 3 nan
func.func @main() -> tensor<5xf32> {
  %a = arith.constant dense<[3.0, 0x7FC00000, 1.0, 2.0, 0.0]> : tensor<5xf32>
  %0 = spmd.sort %a dim 0 {
  ^bb0(%x: f32, %y: f32):
    %before = arith.cmpf olt, %x, %y : f32
    spmd.yield %before : i1
  } : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
