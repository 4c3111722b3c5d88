// RUN: shard-opt %s --spmd-propagate | FileCheck %s --implicit-check-not=spmd.reshard

spmd.mesh @m = <x = 2, y = 4>
!t = tensor<8x8xf32>

// CHECK-LABEL: @forward_to_the_result
// CHECK-SAME:    -> (tensor<8x8xf32> {{.*}}spmd.sharding = #spmd.sharding<@m, [{x}, {}]>
// CHECK:         spmd.sharding = [#spmd.sharding<@m, [{x}, {}]>]
func.func @forward_to_the_result(%a: !t {spmd.sharding = #spmd.row<@m, x>}) -> !t {
  %0 = math.exp %a : !t
  return %0 : !t
}

// CHECK-LABEL: @backward_to_the_argument
// CHECK-SAME:    %arg0: tensor<8x8xf32> {{[^%]*}}spmd.sharding = #spmd.sharding<@m, [{}, {y}]>}) ->
func.func @backward_to_the_argument(%a: !t) -> (!t {spmd.sharding = #spmd.column<@m, y>}) {
  %0 = math.exp %a : !t
  return %0 : !t
}

// CHECK-LABEL: @both_ways_from_a_constraint
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x}, {y}]>}) ->
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x}, {y}]>})
func.func @both_ways_from_a_constraint(%a: !t) -> !t {
  %0 = math.exp %a : !t
  %1 = spmd.constraint %0 : !t to #spmd.grid<@m, x, y>
  %2 = math.tanh %1 : !t
  return %2 : !t
}

// The sharding of %a reaches %c only by going forward, back to %b, and on.
// CHECK-LABEL: @to_a_fixed_point
// CHECK-SAME:    %arg2: tensor<8x8xf32> {{[^%]*}}spmd.sharding = #spmd.sharding<@m, [{x}, {}]>}) ->
func.func @to_a_fixed_point(%a: !t {spmd.sharding = #spmd.row<@m, x>}, %b: !t, %c: !t) -> (!t, !t) {
  %0 = arith.mulf %b, %c : !t
  %1 = arith.addf %a, %b : !t
  return %0, %1 : !t, !t
}

// CHECK-LABEL: @transpose_swaps_the_axes
// CHECK-SAME:    -> (tensor<8x8xf32> {{.*}}spmd.sharding = #spmd.sharding<@m, [{y}, {x}]>
func.func @transpose_swaps_the_axes(%a: !t {spmd.sharding = #spmd.grid<@m, x, y>}) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.transpose ins(%a : !t) outs(%empty : !t) permutation = [1, 0]
  return %0 : !t
}

// CHECK-LABEL: @product_takes_an_axis_from_each_operand
// CHECK-SAME:    -> (tensor<8x8xf32> {{.*}}spmd.sharding = #spmd.sharding<@m, [{x}, {y}]>
func.func @product_takes_an_axis_from_each_operand(
    %a: !t {spmd.sharding = #spmd.row<@m, x>}, %b: !t {spmd.sharding = #spmd.column<@m, y>}) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @contracted_axis_reaches_the_other_operand
// CHECK-SAME:    %arg0: tensor<8x8xf32> {{[^%]*}}spmd.sharding = #spmd.sharding<@m, [{}, {y}]>}, %arg1
// CHECK:         linalg.generic {{.*}} [#spmd.sharding<@m, [{}, {}], partial sum {y}>]
// CHECK:         spmd.reshard {{.*}} to #spmd.sharding<@m, [{}, {}]>
func.func @contracted_axis_reaches_the_other_operand(
    %a: !t, %b: !t {spmd.sharding = #spmd.row<@m, y>}) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @no_annotation_means_replicated
// CHECK:         spmd.sharding = [#spmd.sharding<@m, [{}, {}]>]
func.func @no_annotation_means_replicated(%a: !t) -> !t {
  %0 = math.exp %a : !t
  return %0 : !t
}
