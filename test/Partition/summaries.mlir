// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// Along a split vocabulary of 101, devices send a few numbers for each of the 6
// rows, and never the logits.

#columns = #sdy.sharding<@mesh, [{}, {"x"}]>
#whole = #sdy.sharding<@mesh, [{}, {}]>
#all = #sdy.sharding<@mesh, [{}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @softmax: all_reduce/4 24 x2
func.func @softmax(%a: tensor<6x101xf32> {sdy.sharding = #columns}) -> (tensor<6x101xf32> {sdy.sharding = #columns}) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %least) applies stablehlo.maximum across dimensions = [1]
      : (tensor<6x101xf32>, tensor<f32>) -> tensor<6xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<6xf32>) -> tensor<6x101xf32>
  %2 = stablehlo.subtract %a, %1 : tensor<6x101xf32>
  %3 = stablehlo.exponential %2 : tensor<6x101xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<6x101xf32>, tensor<f32>) -> tensor<6xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<6xf32>) -> tensor<6x101xf32>
  %6 = stablehlo.divide %3, %5 : tensor<6x101xf32>
  return %6 : tensor<6x101xf32>
}

// CHECK: @cross_entropy: all_reduce/4 24 x3
func.func @cross_entropy(%a: tensor<6x101xf32> {sdy.sharding = #columns}, %labels: tensor<6xi32> {sdy.sharding = #all})
    -> (tensor<6xf32> {sdy.sharding = #all}) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %least) applies stablehlo.maximum across dimensions = [1]
      : (tensor<6x101xf32>, tensor<f32>) -> tensor<6xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<6xf32>) -> tensor<6x101xf32>
  %2 = stablehlo.subtract %a, %1 : tensor<6x101xf32>
  %3 = stablehlo.exponential %2 : tensor<6x101xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<6x101xf32>, tensor<f32>) -> tensor<6xf32>
  %5 = "stablehlo.gather"(%2, %labels) {slice_sizes = array<i64: 1, 1>,
      dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0],
      start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>}
      : (tensor<6x101xf32>, tensor<6xi32>) -> tensor<6xf32>
  %6 = stablehlo.log %4 : tensor<6xf32>
  %7 = stablehlo.subtract %6, %5 : tensor<6xf32>
  return %7 : tensor<6xf32>
}

// Each device offers a value and a position. The integers drawn have many ties.
// CHECK: @argmax: all_gather/4 192 x1
func.func @argmax(%a: tensor<6x101xi32> {sdy.sharding = #columns}) -> (tensor<6xi32> {sdy.sharding = #all}) {
  %least = stablehlo.constant dense<-2147483648> : tensor<i32>
  %first = stablehlo.constant dense<0> : tensor<i32>
  %iota = stablehlo.iota dim = 1 : tensor<6x101xi32>
  %0:2 = stablehlo.reduce(%a init: %least), (%iota init: %first) across dimensions = [1]
      : (tensor<6x101xi32>, tensor<6x101xi32>, tensor<i32>, tensor<i32>) -> (tensor<6xi32>, tensor<6xi32>)
  reducer(%p: tensor<i32>, %q: tensor<i32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %wins = stablehlo.compare GE, %p, %q : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %value = stablehlo.select %wins, %p, %q : tensor<i1>, tensor<i32>
    %position = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %value, %position : tensor<i32>, tensor<i32>
  }
  return %0#1 : tensor<6xi32>
}

// Each offers three values, their positions, and whether they are padding.
// CHECK: @top_three: all_gather/4 648 x1
func.func @top_three(%a: tensor<6x101xf32> {sdy.sharding = #columns})
    -> (tensor<6x3xf32> {sdy.sharding = #whole}, tensor<6x3xi32> {sdy.sharding = #whole}) {
  %0:2 = chlo.top_k(%a, k = 3) : tensor<6x101xf32> -> (tensor<6x3xf32>, tensor<6x3xi32>)
  return %0#0, %0#1 : tensor<6x3xf32>, tensor<6x3xi32>
}

// CHECK: @running_sum: all_gather/4 96 x1
func.func @running_sum(%a: tensor<6x101xf32> {sdy.sharding = #columns}) -> (tensor<6x101xf32> {sdy.sharding = #columns}) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%a, %zero) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {window_dimensions = array<i64: 1, 101>,
      padding = dense<[[0, 0], [100, 0]]> : tensor<2x2xi64>}
      : (tensor<6x101xf32>, tensor<f32>) -> tensor<6x101xf32>
  return %0 : tensor<6x101xf32>
}
