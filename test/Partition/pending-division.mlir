// The terms of these sums have both signs, so dividing each by zero would give NaN.
// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: shard-run %t.mlir --check --reference=%s

// CHECK: spmd.all_reduce sum {{.*}} tensor<4x4xf32>
// CHECK: arith.divf
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<4x64xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {"x"}]>},
                %b: tensor<64x4xf32>, %c: tensor<4x4xf32>) -> tensor<1x4xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<4x64xf32>, tensor<64x4xf32>) -> tensor<4x4xf32>
  %zeros = stablehlo.subtract %c, %c : tensor<4x4xf32>
  %1 = stablehlo.divide %0, %zeros : tensor<4x4xf32>
  %2 = stablehlo.slice %1 [0:1, 0:4] : (tensor<4x4xf32>) -> tensor<1x4xf32>
  return %2 : tensor<1x4xf32>
}
