// RUN: shard-opt %s --spmd-prepare | FileCheck %s --implicit-check-not='linalg.{{[^giy]}}'
// RUN: %python %S/../Import/Inputs/show.py %s

spmd.mesh @m = <x = 2, y = 2>
#grid = #spmd.sharding<@m, [{x}, {y}]>

// CHECK-LABEL: @products
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
func.func @products(%a: tensor<5x5xf32> {spmd.sharding = #grid}, %v: tensor<5xf32>, %s: tensor<f32>)
    -> (tensor<3x5x5xf32>, tensor<f32>) {
  %one = arith.constant 1.0 : f32
  %empty = tensor.empty() : tensor<5x5xf32>
  %batch = tensor.empty() : tensor<3x5x5xf32>
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<5x5xf32>) -> tensor<5x5xf32>
  %t = linalg.transpose ins(%a : tensor<5x5xf32>) outs(%empty : tensor<5x5xf32>) permutation = [1, 0]
  %0 = linalg.matmul ins(%a, %t : tensor<5x5xf32>, tensor<5x5xf32>) outs(%ones : tensor<5x5xf32>) -> tensor<5x5xf32>
  %b = linalg.broadcast ins(%0 : tensor<5x5xf32>) outs(%batch : tensor<3x5x5xf32>) dimensions = [0]
  %1 = linalg.batch_matmul ins(%b, %b : tensor<3x5x5xf32>, tensor<3x5x5xf32>) outs(%b : tensor<3x5x5xf32>) -> tensor<3x5x5xf32>
  %2 = linalg.matvec ins(%a, %v : tensor<5x5xf32>, tensor<5xf32>) outs(%v : tensor<5xf32>) -> tensor<5xf32>
  %3 = linalg.vecmat ins(%2, %a : tensor<5xf32>, tensor<5x5xf32>) outs(%v : tensor<5xf32>) -> tensor<5xf32>
  %4 = linalg.dot ins(%2, %3 : tensor<5xf32>, tensor<5xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  return %1, %4 : tensor<3x5x5xf32>, tensor<f32>
}

!image = tensor<2x3x9x6xf32>
!result = tensor<2x3x4x5xf32>

// CHECK-LABEL: @windows
func.func @windows(%x: !image {spmd.sharding = #spmd.sharding<@m, [{}, {y}, {x}, {}]>},
    %w: tensor<3x3x3x2xf32>, %depth: tensor<3x3x2xf32>, %init: !result) -> (!result, !result, !result, !result) {
  %window = tensor.empty() : tensor<3x2xf32>
  %0 = linalg.conv_2d_nchw_fchw {strides = dense<[2, 1]> : vector<2xi64>}
      ins(%x, %w : !image, tensor<3x3x3x2xf32>) outs(%init : !result) -> !result
  %1 = linalg.depthwise_conv_2d_nchw_chw {strides = dense<[2, 1]> : vector<2xi64>}
      ins(%x, %depth : !image, tensor<3x3x2xf32>) outs(%init : !result) -> !result
  %2 = linalg.pooling_nchw_max {strides = dense<[2, 1]> : vector<2xi64>}
      ins(%x, %window : !image, tensor<3x2xf32>) outs(%init : !result) -> !result
  %3 = linalg.pooling_nchw_sum {strides = dense<[2, 1]> : vector<2xi64>}
      ins(%x, %window : !image, tensor<3x2xf32>) outs(%init : !result) -> !result
  return %0, %1, %2, %3 : !result, !result, !result, !result
}

!matrix = tensor<5x3xf32>

// CHECK-LABEL: @elementwise
func.func @elementwise(%a: !matrix {spmd.sharding = #grid}, %v: tensor<5xf32>) -> (!matrix, tensor<5xf32>) {
  %empty = tensor.empty() : !matrix
  %0 = linalg.add ins(%a, %a : !matrix, !matrix) outs(%empty : !matrix) -> !matrix
  %1 = linalg.map { arith.mulf } ins(%0, %a : !matrix, !matrix) outs(%empty : !matrix)
  %2 = linalg.elementwise kind=#linalg.elementwise_kind<tanh> ins(%1 : !matrix) outs(%empty : !matrix) -> !matrix
  %3 = linalg.copy ins(%2 : !matrix) outs(%empty : !matrix) -> !matrix
  %4 = linalg.softmax dimension(1) ins(%3 : !matrix) outs(%empty : !matrix) -> !matrix
  %5 = arith.subf %4, %a : !matrix
  %6 = linalg.reduce { arith.addf } ins(%5 : !matrix) outs(%v : tensor<5xf32>) dimensions = [1]
  return %5, %6 : !matrix, tensor<5xf32>
}

// CHECK-LABEL: @indices_that_divide
func.func @indices_that_divide(%v: tensor<4xf32>) -> tensor<5xf32> {
  %empty = tensor.empty() : tensor<5xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i mod 2 + i floordiv 2)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%v : tensor<4xf32>) outs(%empty : tensor<5xf32>) {
  ^bb0(%element: f32, %out: f32):
    linalg.yield %element : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
