// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// A partial sum stays pending through what is linear in it, and is finished
// before anything else. Each product here is partial, and has 256 bytes.

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
#columns = #sdy.sharding<@mesh, [{}, {"x"}]>
#whole = #sdy.sharding<@mesh, [{}, {}]>
#all = #sdy.sharding<@mesh, [{}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @sum_of_products: all_reduce/4 256 x1
func.func @sum_of_products(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows},
    %c: tensor<8x16xf32> {sdy.sharding = #columns}, %scale: tensor<8x8xf32> {sdy.sharding = #whole}) -> (tensor<8x8xf32> {sdy.sharding = #whole}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.dot %c, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %2 = stablehlo.multiply %1, %scale : tensor<8x8xf32>
  %3 = stablehlo.subtract %0, %2 : tensor<8x8xf32>
  return %3 : tensor<8x8xf32>
}

// CHECK: @sliced_first: all_reduce/4 32 x1
func.func @sliced_first(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows})
    -> (tensor<1x8xf32> {sdy.sharding = #whole}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = stablehlo.slice %1 [3:4, 0:8] : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// CHECK: @filled_with_nan: all_reduce/4 32 x1
func.func @filled_with_nan(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows},
    %keep: tensor<8x8xi1> {sdy.sharding = #whole}) -> (tensor<1x8xf32> {sdy.sharding = #whole}) {
  %nan = stablehlo.constant dense<0x7FC00000> : tensor<8x8xf32>
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.select %keep, %0, %nan : tensor<8x8xi1>, tensor<8x8xf32>
  %2 = stablehlo.slice %1 [3:4, 0:8] : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// CHECK: @finished_before_it_grows: all_reduce/4 256 x1
func.func @finished_before_it_grows(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows})
    -> tensor<5x8x8xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2] : (tensor<8x8xf32>) -> tensor<5x8x8xf32>
  return %1 : tensor<5x8x8xf32>
}

// CHECK: @finished_before_a_maximum: all_reduce/4 256 x1
func.func @finished_before_a_maximum(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows})
    -> (tensor<8xf32> {sdy.sharding = #all}) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.reduce(%0 init: %least) applies stablehlo.maximum across dimensions = [1]
      : (tensor<8x8xf32>, tensor<f32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK: @finished_before_a_square: all_reduce/4 256 x1
func.func @finished_before_a_square(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows})
    -> (tensor<8x8xf32> {sdy.sharding = #whole}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.multiply %0, %0 : tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}

// CHECK: @bias_added_once: reduce_scatter/4 256 x1
func.func @bias_added_once(%a: tensor<8x16xf32> {sdy.sharding = #columns}, %b: tensor<16x8xf32> {sdy.sharding = #rows},
    %bias: tensor<8x8xf32> {sdy.sharding = #rows}) -> (tensor<8x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.add %0, %bias : tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
