// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s | FileCheck %s --check-prefix=FORM

// FORM-NOT: {{stablehlo|chlo|sdy}}
// FORM: spmd.mesh @mesh = <x = 2>
// FORM-NOT: {{stablehlo|chlo|sdy}}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @products
func.func @products() -> (tensor<3xi32>, tensor<2xi32>) {
  %whole_m = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %m = sdy.sharding_constraint %whole_m <@mesh, [{"x"}, {}]> : tensor<3x2xi32>
  %v = stablehlo.constant dense<[1, -2]> : tensor<2xi32>
  // CHECK-NEXT: [-3, -5, -7]
  %0 = stablehlo.dot %m, %v : (tensor<3x2xi32>, tensor<2xi32>) -> tensor<3xi32>
  // CHECK-NEXT: [35, 56]
  %1 = stablehlo.dot_general %m, %m, batching_dims = [1] x [1], contracting_dims = [0] x [0]
      : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<2xi32>
  return %0, %1 : tensor<3xi32>, tensor<2xi32>
}

// CHECK-LABEL: @ties_keep_their_order
func.func @ties_keep_their_order() -> (tensor<3xi32>, tensor<3xi32>, tensor<5xi32>, tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[3, 7, 7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %places = stablehlo.iota dim = 0 : tensor<5xi32>
  // CHECK-NEXT: [7, 7, 3]
  // CHECK-NEXT: [1, 2, 0]
  %0:2 = chlo.top_k(%x, k = 3) : tensor<5xi32> -> (tensor<3xi32>, tensor<3xi32>)
  // CHECK-NEXT: [-1, 3, 3, 7, 7]
  // CHECK-NEXT: [3, 0, 4, 1, 2]
  %1:2 = "stablehlo.sort"(%x, %places) <{dimension = 0 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %i: tensor<i32>, %j: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5xi32>, tensor<5xi32>) -> (tensor<5xi32>, tensor<5xi32>)
  return %0#0, %0#1, %1#0, %1#1 : tensor<3xi32>, tensor<3xi32>, tensor<5xi32>, tensor<5xi32>
}

// CHECK-LABEL: @windows
func.func @windows() -> (tensor<5xi32>, tensor<3xi32>, tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[3, 7, 7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %least = stablehlo.constant dense<-99> : tensor<i32>
  %source = stablehlo.constant dense<[1, 10, 100]> : tensor<3xi32>
  // CHECK-NEXT: [3, 10, 17, 16, 19]
  %0 = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 5>,
    padding = dense<[[4, 0]]> : tensor<1x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<5xi32>
  // CHECK-NEXT: [7, 7, 3]
  %1 = "stablehlo.reduce_window"(%x, %least) <{window_dimensions = array<i64: 2>,
    window_strides = array<i64: 2>, padding = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.maximum %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<3xi32>
  // CHECK-NEXT: [0, 11, 100, 0, 0]
  %2 = "stablehlo.select_and_scatter"(%x, %source, %zero) <{window_dimensions = array<i64: 3>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<3xi32>, tensor<i32>) -> tensor<5xi32>
  return %0, %1, %2 : tensor<5xi32>, tensor<3xi32>, tensor<5xi32>
}

// CHECK-LABEL: @convolutions
func.func @convolutions() -> (tensor<1x2x3xf32>, tensor<1x2x7xf32>) {
  %whole_x = stablehlo.constant dense<[[[1.0, 2.0, 3.0, 4.0, 5.0], [0.0, -1.0, 0.0, 1.0, 2.0]]]> : tensor<1x2x5xf32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{}, {}, {"x"}]> : tensor<1x2x5xf32>
  %w = stablehlo.constant dense<[[[1.0, 10.0]], [[2.0, -1.0]]]> : tensor<2x1x2xf32>
  // CHECK-NEXT{LITERAL}: [[[20, 42, 4], [1, -3, 2]]]
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
      window = {stride = [2], pad = [[1, 1]], rhs_dilate = [2]}
      {batch_group_count = 1 : i64, feature_group_count = 2 : i64}
      : (tensor<1x2x5xf32>, tensor<2x1x2xf32>) -> tensor<1x2x3xf32>
  // CHECK-NEXT{LITERAL}: [[[2, 20, 3, 30, 4, 40, 5], [-2, 1, 0, 0, 2, -1, 4]]]
  %1 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
      window = {pad = [[-1, 0]], lhs_dilate = [2], reverse = [true]}
      {batch_group_count = 1 : i64, feature_group_count = 2 : i64}
      : (tensor<1x2x5xf32>, tensor<2x1x2xf32>) -> tensor<1x2x7xf32>
  return %0, %1 : tensor<1x2x3xf32>, tensor<1x2x7xf32>
}
