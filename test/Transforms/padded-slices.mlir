// RUN: shard-opt %s --spmd-localize | FileCheck %s
// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t
// RUN: shard-run %t --check --poison --reference=%s | FileCheck %s --check-prefix=PASSED

// The rows that no slice has are zeros. Another term of the sum stays, and so
// does a slice that overlaps one before it.
// CHECK-LABEL: func.func @main
// CHECK:       %[[ZEROS:.+]] = arith.constant dense<0.000000e+00> : tensor<1x4xf32>
// CHECK:       tensor.concat dim(0) %arg0, %[[ZEROS]], %arg1, %{{.+}} -> tensor<8x4xf32>
// CHECK:       tensor.insert_slice %arg2
// CHECK-COUNT-2: arith.addf
// CHECK-NOT:   arith.addf

// PASSED: check passed

spmd.mesh @m = <x = 2>

func.func @main(%a: tensor<2x4xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>,
                %whole: tensor<8x4xf32> {spmd.sharding = #spmd.row<@m, x>}) -> tensor<8x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %0 = tensor.insert_slice %b into %zeros[3, 0] [3, 4] [1, 1] : tensor<3x4xf32> into tensor<8x4xf32>
  %1 = tensor.insert_slice %a into %zeros[0, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<8x4xf32>
  %2 = tensor.insert_slice %c into %zeros[5, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<8x4xf32>
  %3 = arith.addf %0, %whole : tensor<8x4xf32>
  %4 = arith.addf %3, %2 : tensor<8x4xf32>
  %5 = arith.addf %1, %4 : tensor<8x4xf32>
  return %5 : tensor<8x4xf32>
}
