// RUN: shard-opt %s --spmd-pipeline --spmd-report=format=json | FileCheck %s

// Nothing is read, so only arithmetic makes this worth splitting. Each device has 5e8 elements of
// about 100 instructions, at half of 6.7e13 FLOPs a second.
// CHECK: "compute_seconds": 0.001{{[5-6]}}
// CHECK: spmd.all_reduce sum
sdy.mesh @m = <["x"=8]>
!t = tensor<4000000000xf32>
func.func @main() -> (tensor<f32> {sdy.sharding = #sdy.sharding<@m, []>}) {
  %angles = stablehlo.iota dim = 0 : !t
  %sines = stablehlo.sine %angles : !t
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%sines init: %zero) applies stablehlo.add across dimensions = [0]
      : (!t, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
