// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s | FileCheck %s --check-prefix=FORM

// FORM-NOT: {{stablehlo|chlo|sdy}}
// FORM: spmd.mesh @mesh = <x = 2>
// FORM-NOT: {{stablehlo|chlo|sdy}}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @starts_are_clamped
func.func @starts_are_clamped() -> (tensor<2x1xi32>, tensor<3x2xi32>, tensor<4x2xi32>) {
  %whole_m = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %m = sdy.sharding_constraint %whole_m <@mesh, [{"x"}, {}]> : tensor<3x2xi32>
  %far = stablehlo.constant dense<2147483647> : tensor<i32>
  %before = stablehlo.constant dense<-5> : tensor<i32>
  %ids = stablehlo.constant dense<[[2], [-1], [9], [1]]> : tensor<4x1xi32>
  %patch = stablehlo.constant dense<[[8], [9]]> : tensor<2x1xi32>
  // CHECK-NEXT{LITERAL}: [[3], [5]]
  %0 = stablehlo.dynamic_slice %m, %far, %before, sizes = [2, 1]
      : (tensor<3x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x1xi32>
  // CHECK-NEXT{LITERAL}: [[1, 8], [3, 9], [5, 6]]
  %1 = stablehlo.dynamic_update_slice %m, %patch, %before, %far
      : (tensor<3x2xi32>, tensor<2x1xi32>, tensor<i32>, tensor<i32>) -> tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[5, 6], [1, 2], [5, 6], [3, 4]]
  %2 = "stablehlo.gather"(%m, %ids) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
                                          start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 2>}> : (tensor<3x2xi32>, tensor<4x1xi32>) -> tensor<4x2xi32>
  return %0, %1, %2 : tensor<2x1xi32>, tensor<3x2xi32>, tensor<4x2xi32>
}

// The last window is half inside. XLA drops all of it, and the spec only the other half.
// CHECK-LABEL: @updates_outside_are_dropped
func.func @updates_outside_are_dropped() -> (tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %ids = stablehlo.constant dense<[[1], [-7], [2], [4]]> : tensor<4x1xi32>
  %updates = stablehlo.constant dense<[[10, 20], [1, 1], [30, 40], [50, 60]]> : tensor<4x2xi32>
  // CHECK-NEXT: [1, 12, 53, 44, 55]
  %0 = "stablehlo.scatter"(%x, %ids, %updates) <{
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<4x1xi32>, tensor<4x2xi32>) -> tensor<5xi32>
  return %0 : tensor<5xi32>
}
