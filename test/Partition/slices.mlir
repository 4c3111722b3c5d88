// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// Only the elements that change owner are sent, and only once. A row has 32
// bytes, and each device holds 16 rows.

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @drop_first_row: collective_permute/2 32 x1
func.func @drop_first_row(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<63x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.slice %a [1:64, 0:8] : (tensor<64x8xf32>) -> tensor<63x8xf32>
  return %0 : tensor<63x8xf32>
}

// CHECK: @odd_rows: nothing
func.func @odd_rows(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<32x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.slice %a [1:64:2, 0:8] : (tensor<64x8xf32>) -> tensor<32x8xf32>
  return %0 : tensor<32x8xf32>
}

// CHECK: @spread_rows: nothing
func.func @spread_rows(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %fill: tensor<f32>) -> (tensor<128x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.pad %a, %fill, low = [0, 0], high = [1, 0], interior = [1, 0]
      : (tensor<64x8xf32>, tensor<f32>) -> tensor<128x8xf32>
  return %0 : tensor<128x8xf32>
}

// CHECK: @flip: collective_permute/2 512 x1
func.func @flip(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.reverse %a, dims = [0] : tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}

// CHECK: @roll_by_three: collective_permute/2 96 x1
func.func @roll_by_three(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.slice %a [61:64, 0:8] : (tensor<64x8xf32>) -> tensor<3x8xf32>
  %1 = stablehlo.slice %a [0:61, 0:8] : (tensor<64x8xf32>) -> tensor<61x8xf32>
  %2 = stablehlo.concatenate %0, %1, dim = 0 : (tensor<3x8xf32>, tensor<61x8xf32>) -> tensor<64x8xf32>
  return %2 : tensor<64x8xf32>
}

// CHECK: @shift_in_zeros: collective_permute/2 32 x1
func.func @shift_in_zeros(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %zeros = stablehlo.constant dense<0.0> : tensor<1x8xf32>
  %0 = stablehlo.slice %a [1:64, 0:8] : (tensor<64x8xf32>) -> tensor<63x8xf32>
  %1 = stablehlo.concatenate %0, %zeros, dim = 0 : (tensor<63x8xf32>, tensor<1x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}

// CHECK: @pad_then_slice: collective_permute/2 64 x1
func.func @pad_then_slice(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %0 = stablehlo.pad %a, %one, low = [2, 0], high = [9, 0], interior = [0, 0]
      : (tensor<64x8xf32>, tensor<f32>) -> tensor<75x8xf32>
  %1 = stablehlo.slice %0 [0:64, 0:8] : (tensor<75x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}

// CHECK: @concatenate_columns: nothing
func.func @concatenate_columns(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<64x16xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.concatenate %a, %a, dim = 1 : (tensor<64x8xf32>, tensor<64x8xf32>) -> tensor<64x16xf32>
  return %0 : tensor<64x16xf32>
}

// JAX writes `a.at[1:-1].set(b)` so.
// CHECK: @set_interior: collective_permute/2 32 x1
func.func @set_interior(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %b: tensor<62x8xf32> {sdy.sharding = #rows})
    -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %start = stablehlo.constant dense<1> : tensor<1xi32>
  %0 = "stablehlo.scatter"(%a, %start, %b) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    stablehlo.return %new : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1],
      scatter_dims_to_operand_dims = [0]>}
      : (tensor<64x8xf32>, tensor<1xi32>, tensor<62x8xf32>) -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}

// And `a.at[::2].add(b)` so.
// CHECK: @add_to_even_rows: nothing
func.func @add_to_even_rows(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %b: tensor<32x8xf32> {sdy.sharding = #rows})
    -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %iota = stablehlo.iota dim = 0 : tensor<32xi32>
  %even = stablehlo.add %iota, %iota : tensor<32xi32>
  %0 = "stablehlo.scatter"(%a, %even, %b) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (tensor<64x8xf32>, tensor<32xi32>, tensor<32x8xf32>) -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}
