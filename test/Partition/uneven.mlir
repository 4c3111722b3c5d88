// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// Shards may be short or empty, and their padding reaches no result.

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
#columns = #sdy.sharding<@mesh, [{}, {"x"}]>
#whole = #sdy.sharding<@mesh, [{}, {}]>
#all = #sdy.sharding<@mesh, [{}]>
#both = #sdy.sharding<@mesh, [{"x", "y"}, {}]>
sdy.mesh @mesh = <["x"=2, "y"=2]>

// The blocks are 2, 2, 1 and 0 rows.
// CHECK: @arguments_and_results: nothing
func.func @arguments_and_results(%a: tensor<5x3xf32> {sdy.sharding = #both}) -> (tensor<5x3xf32> {sdy.sharding = #both}) {
  %0 = stablehlo.exponential %a : tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}

// CHECK: @fewer_rows_than_devices: all_reduce/4 12 x1
func.func @fewer_rows_than_devices(%a: tensor<2x3xf32> {sdy.sharding = #both}) -> (tensor<3xf32> {sdy.sharding = #all}) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %least) applies stablehlo.maximum across dimensions = [0]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK: @summed_dimension: all_reduce/2 32 x1
func.func @summed_dimension(%a: tensor<2x7xf32> {sdy.sharding = #columns}, %b: tensor<7x4xf32> {sdy.sharding = #rows})
    -> (tensor<2x4xf32> {sdy.sharding = #whole}) {
  %0 = stablehlo.dot %a, %b : (tensor<2x7xf32>, tensor<7x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// Blocks of 2, 2, 1 and 0 rows do not nest in blocks of 3 and 2.
// CHECK: @blocks_that_do_not_nest: collective_permute/2 12 x2, collective_permute/2 24 x1
func.func @blocks_that_do_not_nest(%a: tensor<5x3xf32> {sdy.sharding = #both}) -> (tensor<5x3xf32> {sdy.sharding = #rows}) {
  return %a : tensor<5x3xf32>
}

// CHECK: @no_elements: nothing
func.func @no_elements(%a: tensor<0x3xf32> {sdy.sharding = #rows}) -> (tensor<0x3xf32> {sdy.sharding = #columns}) {
  %0 = stablehlo.negate %a : tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}
