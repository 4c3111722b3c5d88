// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines

sdy.mesh @mesh = <["x"=2]>

// The second group is empty, and the last row is in none.
// CHECK-LABEL: @rows_and_sums
func.func @rows_and_sums() -> (tensor<5x1xf32>, tensor<3x1x1xf32>) {
  %whole = stablehlo.constant dense<[[1.0], [2.0], [3.0], [4.0], [5.0]]> : tensor<5x1xf32>
  %rows = sdy.sharding_constraint %whole <@mesh, [{"x"}, {}]> : tensor<5x1xf32>
  %w = stablehlo.constant dense<[[[10.0]], [[100.0]], [[1000.0]]]> : tensor<3x1x1xf32>
  %sizes = stablehlo.constant dense<[1, 0, 3]> : tensor<3xi32>
  // CHECK-NEXT: {{\[\[}}10], [2000], [3000], [4000], [0]]
  %0 = "chlo.ragged_dot"(%rows, %w, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
      rhs_group_dimensions = [0]>}> : (tensor<5x1xf32>, tensor<3x1x1xf32>, tensor<3xi32>) -> tensor<5x1xf32>
  // CHECK-NEXT: {{\[\[\[}}1]], {{\[\[}}0]], {{\[\[}}29]]]
  %1 = "chlo.ragged_dot"(%rows, %rows, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [0]>}>
      : (tensor<5x1xf32>, tensor<5x1xf32>, tensor<3xi32>) -> tensor<3x1x1xf32>
  return %0, %1 : tensor<5x1xf32>, tensor<3x1x1xf32>
}
