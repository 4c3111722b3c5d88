// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// Convolutions and windows exchange halos. A row of the image has 64 bytes, and
// each device holds 8 rows.

#height = #sdy.sharding<@mesh, [{}, {"x"}, {}, {}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @same_padding: collective_permute/2 64 x2
func.func @same_padding(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<3x3x2x2xf32>)
    -> (tensor<1x32x8x2xf32> {sdy.sharding = #height}) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x32x8x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x32x8x2xf32>
  return %0 : tensor<1x32x8x2xf32>
}

// CHECK: @strided: collective_permute/2 64 x1
func.func @strided(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<3x3x2x2xf32>)
    -> (tensor<1x16x4x2xf32> {sdy.sharding = #height}) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {stride = [2, 2], pad = [[0, 1], [0, 1]]}
      {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x32x8x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x16x4x2xf32>
  return %0 : tensor<1x16x4x2xf32>
}

// CHECK: @dilated: collective_permute/2 128 x2
func.func @dilated(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<3x3x2x2xf32>)
    -> (tensor<1x32x8x2xf32> {sdy.sharding = #height}) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {pad = [[2, 2], [2, 2]], rhs_dilate = [2, 2]}
      {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x32x8x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x32x8x2xf32>
  return %0 : tensor<1x32x8x2xf32>
}

// CHECK: @depthwise: collective_permute/2 64 x2
func.func @depthwise(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<3x3x1x2xf32>)
    -> (tensor<1x32x8x2xf32> {sdy.sharding = #height}) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1, feature_group_count = 2}
      : (tensor<1x32x8x2xf32>, tensor<3x3x1x2xf32>) -> tensor<1x32x8x2xf32>
  return %0 : tensor<1x32x8x2xf32>
}

// The zeros between the rows are not sent.
// CHECK: @transposed: collective_permute/2 64 x1
func.func @transposed(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<3x3x2x2xf32>)
    -> (tensor<1x64x16x2xf32> {sdy.sharding = #height}) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {pad = [[2, 1], [2, 1]], lhs_dilate = [2, 2]}
      {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x32x8x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x64x16x2xf32>
  return %0 : tensor<1x64x16x2xf32>
}

// CHECK: @kernel_gradient: all_reduce/4 144 x1, collective_permute/2 64 x2
func.func @kernel_gradient(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %b: tensor<1x32x8x2xf32> {sdy.sharding = #height})
    -> (tensor<3x3x2x2xf32>) {
  %0 = stablehlo.convolution(%a, %b) dim_numbers = [f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f],
      window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x32x8x2xf32>, tensor<1x32x8x2xf32>) -> tensor<3x3x2x2xf32>
  return %0 : tensor<3x3x2x2xf32>
}

// CHECK: @max_pool: collective_permute/2 64 x1
func.func @max_pool(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}) -> (tensor<1x16x4x2xf32> {sdy.sharding = #height}) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%a, %least) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.maximum %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>,
      padding = dense<[[0, 0], [0, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>}
      : (tensor<1x32x8x2xf32>, tensor<f32>) -> tensor<1x16x4x2xf32>
  return %0 : tensor<1x16x4x2xf32>
}

// One row of the image goes up, and a row each of gradients and choices down.
// CHECK: @max_pool_gradient: collective_permute/2 32 x2, collective_permute/2 64 x1
func.func @max_pool_gradient(%a: tensor<1x32x8x2xf32> {sdy.sharding = #height}, %g: tensor<1x16x4x2xf32> {sdy.sharding = #height})
    -> (tensor<1x32x8x2xf32> {sdy.sharding = #height}) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.select_and_scatter"(%a, %g, %zero) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.compare GE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>,
      padding = dense<[[0, 0], [0, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>}
      : (tensor<1x32x8x2xf32>, tensor<1x16x4x2xf32>, tensor<f32>) -> tensor<1x32x8x2xf32>
  return %0 : tensor<1x32x8x2xf32>
}
