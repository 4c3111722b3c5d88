// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines

spmd.mesh @m = <x = 2>

// CHECK-LABEL: @running_product
func.func @running_product() -> (tensor<2x3xi64>, tensor<2xi64>) {
  %x = arith.constant {spmd.sharding = [#spmd.column<@m, x>]}
      dense<[[2, 3, 4], [-1, 5, 0]]> : tensor<2x3xi64>
  %last = tensor.empty() : tensor<2xi64>
  // CHECK-NEXT: {{\[}}[2, 6, 24], [-1, -5, 0]]
  // CHECK-NEXT: [24, 0]
  %0:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%x : tensor<2x3xi64>)
      outs(%x, %last : tensor<2x3xi64>, tensor<2xi64>) {
  ^bb0(%a: i64, %b: i64):
    %product = arith.muli %a, %b : i64
    tm_tensor.yield %product : i64
  } -> tensor<2x3xi64>, tensor<2xi64>
  return %0#0, %0#1 : tensor<2x3xi64>, tensor<2xi64>
}

// CHECK-LABEL: @sorts_are_stable_and_nan_is_greatest
func.func @sorts_are_stable_and_nan_is_greatest() -> (tensor<5xi64>, tensor<5xi64>) {
  %floats = arith.constant {spmd.sharding = [#spmd.row<@m, x>]}
      dense<[3.0, 7.0, 0x7FC00000, 7.0, 3.0]> : tensor<5xf32>
  %integers = arith.constant dense<[3, 7, -1, 7, 3]> : tensor<5xi32>
  %places = arith.constant dense<[0, 1, 2, 3, 4]> : tensor<5xi64>
  // CHECK-NEXT: [2, 1, 3, 0, 4]
  %0:2 = tm_tensor.sort dimension(0) outs(%floats, %places : tensor<5xf32>, tensor<5xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %ordered = arith.cmpf oge, %a, %b : f32
    tm_tensor.yield %ordered : i1
  } -> tensor<5xf32>, tensor<5xi64>
  // CHECK-NEXT: [2, 0, 4, 1, 3]
  %1:2 = "tm_tensor.sort"(%integers, %places) <{dimension = 0 : i64}> ({
  ^bb0(%a: i32, %b: i32, %i: i64, %j: i64):
    %ordered = arith.cmpi sle, %a, %b : i32
    "tm_tensor.yield"(%ordered) : (i1) -> ()
  }) : (tensor<5xi32>, tensor<5xi64>) -> (tensor<5xi32>, tensor<5xi64>)
  return %0#1, %1#1 : tensor<5xi64>, tensor<5xi64>
}

// CHECK-LABEL: @scatters_rows_and_elements
func.func @scatters_rows_and_elements() -> (tensor<3x2xi32>, tensor<3x2xi32>) {
  %table = arith.constant {spmd.sharding = [#spmd.row<@m, x>]}
      dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %rows = arith.constant dense<[[[10, 20]], [[30, 40]]]> : tensor<2x1x2xi32>
  %at = arith.constant dense<[[-1], [0]]> : tensor<2x1xi64>
  // CHECK-NEXT: {{\[}}[30, 40], [3, 4], [10, 20]]
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true)
      ins(%rows, %at : tensor<2x1x2xi32>, tensor<2x1xi64>) outs(%table : tensor<3x2xi32>) {
  ^bb0(%update: i32, %old: i32):
    tm_tensor.yield %update : i32
  } -> tensor<3x2xi32>
  %terms = arith.constant dense<[10, 20, 30]> : tensor<3xi32>
  %places = arith.constant dense<[[2, 0], [0, 1], [2, 0]]> : tensor<3x2xi64>
  // CHECK-NEXT: {{\[}}[1, 22], [3, 4], [45, 6]]
  %1 = tm_tensor.scatter {dimension_map = array<i64: 0, 1>} unique_indices(false)
      ins(%terms, %places : tensor<3xi32>, tensor<3x2xi64>) outs(%table : tensor<3x2xi32>) {
  ^bb0(%update: i32, %old: i32):
    %sum = arith.addi %old, %update : i32
    tm_tensor.yield %sum : i32
  } -> tensor<3x2xi32>
  return %0, %1 : tensor<3x2xi32>, tensor<3x2xi32>
}

// This is how torch-mlir makes the indices of a scatter.
// CHECK-LABEL: @fills_a_column_in_one_loop
func.func @fills_a_column_in_one_loop() -> (tensor<3x1xi64>, tensor<3xi64>) {
  %column = tensor.empty() : tensor<3x1xi64>
  %x = arith.constant {spmd.sharding = [#spmd.row<@m, x>]} dense<[5, 6, 7]> : tensor<3xi64>
  // CHECK-NEXT: {{\[}}[5], [6], [7]]
  // CHECK-NEXT: [10, 12, 14]
  %0:2 = linalg.generic {indexing_maps = [affine_map<(n) -> (n, 0)>, affine_map<(n) -> (n)>],
                         iterator_types = ["parallel"]}
      outs(%column, %x : tensor<3x1xi64>, tensor<3xi64>) {
  ^bb0(%unused: i64, %a: i64):
    %twice = arith.addi %a, %a : i64
    linalg.yield %a, %twice : i64, i64
  } -> (tensor<3x1xi64>, tensor<3xi64>)
  return %0#0, %0#1 : tensor<3x1xi64>, tensor<3xi64>
}
