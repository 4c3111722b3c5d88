// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// A reshape keeps each element on its device wherever some sharding allows it.

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
#columns = #sdy.sharding<@mesh, [{}, {"x"}]>
#split = #sdy.sharding<@mesh, [{"x"}]>
#parts = #sdy.sharding<@mesh, [{}, {"x":(1)2}, {"x":(2)2}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @through_parts_of_an_axis: nothing
func.func @through_parts_of_an_axis(%a: tensor<8x16xf32> {sdy.sharding = #columns})
    -> (tensor<8x2x8xf32> {sdy.sharding = #parts}) {
  %0 = stablehlo.reshape %a : (tensor<8x16xf32>) -> tensor<8x2x8xf32>
  return %0 : tensor<8x2x8xf32>
}

// CHECK: @there_and_back: nothing
func.func @there_and_back(%a: tensor<8x16xf32> {sdy.sharding = #columns}) -> (tensor<8x16xf32> {sdy.sharding = #columns}) {
  %0 = stablehlo.reshape %a : (tensor<8x16xf32>) -> tensor<8x2x8xf32>
  %1 = stablehlo.tanh %0 : tensor<8x2x8xf32>
  %2 = stablehlo.reshape %1 : (tensor<8x2x8xf32>) -> tensor<8x16xf32>
  return %2 : tensor<8x16xf32>
}

// Blocks of 8 elements become blocks of 6.
// CHECK: @uneven_flatten: collective_permute/2 24 x1
func.func @uneven_flatten(%a: tensor<6x4xf32> {sdy.sharding = #rows}) -> (tensor<24xf32> {sdy.sharding = #split}) {
  %0 = stablehlo.reshape %a : (tensor<6x4xf32>) -> tensor<24xf32>
  return %0 : tensor<24xf32>
}

// No sharding of the flat tensor matches columns, so rows are split instead.
// CHECK: @minor_dimension_is_not_gathered: all_to_all/4 1024 x1
func.func @minor_dimension_is_not_gathered(%a: tensor<16x64xf32> {sdy.sharding = #columns})
    -> (tensor<1024xf32> {sdy.sharding = #split}) {
  %0 = stablehlo.reshape %a : (tensor<16x64xf32>) -> tensor<1024xf32>
  return %0 : tensor<1024xf32>
}

// CHECK: @flattening_is_undone: nothing
func.func @flattening_is_undone(%a: tensor<16x64xf32> {sdy.sharding = #columns})
    -> (tensor<16x64xf32> {sdy.sharding = #columns}) {
  %0 = stablehlo.reshape %a : (tensor<16x64xf32>) -> tensor<1024xf32>
  %1 = stablehlo.tanh %0 : tensor<1024xf32>
  %2 = stablehlo.reshape %1 : (tensor<1024xf32>) -> tensor<16x64xf32>
  return %2 : tensor<16x64xf32>
}
