// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s | FileCheck %s --check-prefix=FORM

// FORM-NOT: {{stablehlo|chlo|sdy}}
// FORM: spmd.mesh @mesh = <x = 2>
// FORM-NOT: {{stablehlo|chlo|sdy}}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @rearrangements
func.func @rearrangements() -> (tensor<2x3xi32>, tensor<2x3xi32>, tensor<3x2xi32>, tensor<2x1xi32>,
    tensor<6x2xi32>, tensor<4x2xi32>, tensor<3x2xi32>, tensor<2x3xi32>, tensor<3x2xi32>,
    tensor<i32>, tensor<3x2xi32>, tensor<3x2xi32>) {
  %whole_m = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %m = sdy.sharding_constraint %whole_m <@mesh, [{"x"}, {}]> : tensor<3x2xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %row = sdy.constant dense<[7, 8]> : tensor<2xi32>
  sdy.sharding_group %m group_id=0 : tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[1, 3, 5], [2, 4, 6]]
  %0 = stablehlo.transpose %m, dims = [1, 0] : (tensor<3x2xi32>) -> tensor<2x3xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2, 3], [4, 5, 6]]
  %1 = stablehlo.reshape %m : (tensor<3x2xi32>) -> tensor<2x3xi32>
  // CHECK-NEXT{LITERAL}: [[5, 6], [3, 4], [1, 2]]
  %2 = stablehlo.reverse %m, dims = [0] : tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[2], [6]]
  %3 = stablehlo.slice %m [0:3:2, 1:2] : (tensor<3x2xi32>) -> tensor<2x1xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6], [1, 2], [3, 4], [5, 6]]
  %4 = stablehlo.concatenate %m, %m, dim = 0 : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<6x2xi32>
  // CHECK-NEXT{LITERAL}: [[0, 0], [0, 3], [0, 0], [0, 5]]
  %5 = stablehlo.pad %m, %zero, low = [-1, 1], high = [0, -1], interior = [1, 0]
      : (tensor<3x2xi32>, tensor<i32>) -> tensor<4x2xi32>
  // CHECK-NEXT{LITERAL}: [[7, 8], [7, 8], [7, 8]]
  %6 = stablehlo.broadcast %row, sizes = [3] : (tensor<2xi32>) -> tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[7, 7, 7], [8, 8, 8]]
  %7 = stablehlo.broadcast_in_dim %row, dims = [0] : (tensor<2xi32>) -> tensor<2x3xi32>
  // CHECK-NEXT{LITERAL}: [[0, 0], [1, 1], [2, 2]]
  %8 = stablehlo.iota dim = 0 : tensor<3x2xi32>
  // CHECK-NEXT: 3
  %9 = stablehlo.get_dimension_size %m, dim = 0 : (tensor<3x2xi32>) -> tensor<i32>
  // CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6]]
  %10 = stablehlo.optimization_barrier %m : tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6]]
  %11 = sdy.reshard %m <@mesh, [{}, {"x"}]> : tensor<3x2xi32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : tensor<2x3xi32>, tensor<2x3xi32>,
      tensor<3x2xi32>, tensor<2x1xi32>, tensor<6x2xi32>, tensor<4x2xi32>, tensor<3x2xi32>,
      tensor<2x3xi32>, tensor<3x2xi32>, tensor<i32>, tensor<3x2xi32>, tensor<3x2xi32>
}

// CHECK-LABEL: @empty_tensors
func.func @empty_tensors() -> (tensor<2xi32>, tensor<2x2xi32>, tensor<3x2xi32>, tensor<1x2xi32>) {
  %whole_m = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %m = sdy.sharding_constraint %whole_m <@mesh, [{"x"}, {}]> : tensor<3x2xi32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %none = stablehlo.slice %m [1:1, 0:2] : (tensor<3x2xi32>) -> tensor<0x2xi32>
  // CHECK-NEXT: [1, 1]
  %0 = stablehlo.reduce(%none init: %one) applies stablehlo.multiply across dimensions = [0]
      : (tensor<0x2xi32>, tensor<i32>) -> tensor<2xi32>
  // CHECK-NEXT{LITERAL}: [[0, 0], [0, 0]]
  %1 = stablehlo.dot_general %none, %none, contracting_dims = [0] x [0]
      : (tensor<0x2xi32>, tensor<0x2xi32>) -> tensor<2x2xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2], [3, 4], [5, 6]]
  %2 = stablehlo.concatenate %none, %m, dim = 0 : (tensor<0x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[1, 1]]
  %3 = stablehlo.pad %none, %one, low = [1, 0], high = [0, 0], interior = [3, 0]
      : (tensor<0x2xi32>, tensor<i32>) -> tensor<1x2xi32>
  return %0, %1, %2, %3 : tensor<2xi32>, tensor<2x2xi32>, tensor<3x2xi32>, tensor<1x2xi32>
}
