// RUN: shard-opt %s --spmd-propagate | FileCheck %s --implicit-check-not=spmd.reshard

spmd.mesh @m = <x = 2, y = 4>

// CHECK-LABEL: @axis_goes_to_the_major_factor
// CHECK:         tensor.expand_shape {{.*}} [#spmd.sharding<@m, [{y}, {}]>]
func.func @axis_goes_to_the_major_factor(%a: tensor<32xf32> {spmd.sharding = #spmd.row<@m, y>})
    -> tensor<8x4xf32> {
  %0 = tensor.expand_shape %a [[0, 1]] output_shape [8, 4] : tensor<32xf32> into tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// CHECK-LABEL: @axis_is_cut_into_parts
// CHECK:         tensor.expand_shape {{.*}} [#spmd.sharding<@m, [{y:(1)2}, {y:(2)2}]>]
func.func @axis_is_cut_into_parts(%a: tensor<32xf32> {spmd.sharding = #spmd.row<@m, y>})
    -> tensor<2x16xf32> {
  %0 = tensor.expand_shape %a [[0, 1]] output_shape [2, 16] : tensor<32xf32> into tensor<2x16xf32>
  return %0 : tensor<2x16xf32>
}

// CHECK-LABEL: @axes_join_on_one_dimension
// CHECK:         tensor.collapse_shape {{.*}} [#spmd.sharding<@m, [{x, y}]>]
func.func @axes_join_on_one_dimension(%a: tensor<2x16xf32> {spmd.sharding = #spmd.grid<@m, x, y>})
    -> tensor<32xf32> {
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<2x16xf32> into tensor<32xf32>
  return %0 : tensor<32xf32>
}

// CHECK-LABEL: @backward_through_a_reshape
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x}, {y}]>}) ->
func.func @backward_through_a_reshape(%a: tensor<2x16xf32>)
    -> (tensor<32xf32> {spmd.sharding = #spmd.row<@m, {x, y}>}) {
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<2x16xf32> into tensor<32xf32>
  return %0 : tensor<32xf32>
}

// The columns of a device are not one block of the result.
// CHECK-LABEL: @minor_axis_needs_a_reshard
// CHECK:         spmd.reshard
// CHECK:         tensor.collapse_shape
func.func @minor_axis_needs_a_reshard(%a: tensor<4x8xf32> {spmd.sharding = #spmd.column<@m, x>})
    -> tensor<32xf32> {
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<4x8xf32> into tensor<32xf32>
  return %0 : tensor<32xf32>
}
