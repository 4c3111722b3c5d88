// A layer Y[b, n] = X[b, m] W[m, n], every tensor split both ways over 2 x 2 devices.
// Each product takes two collectives, each on half of a tensor: it gathers one
// operand, and then gathers the other or reduce-scatters the result.

#bm = affine_map<(b, m, n) -> (b, m)>
#mn = affine_map<(b, m, n) -> (m, n)>
#bn = affine_map<(b, m, n) -> (b, n)>

spmd.mesh @m = <x = 2, y = 2>
#grid = #spmd.grid<@m, x, y>

func.func @forward(%x: tensor<64x16xf32> {spmd.sharding = #grid},
                   %w: tensor<16x32xf32> {spmd.sharding = #grid})
    -> (tensor<64x32xf32> {spmd.sharding = #grid}) {
  %zeros = arith.constant dense<0.0> : tensor<64x32xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x16xf32>, tensor<16x32xf32>)
                     outs(%zeros : tensor<64x32xf32>) -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}

func.func @backward(%x: tensor<64x16xf32> {spmd.sharding = #grid},
                    %w: tensor<16x32xf32> {spmd.sharding = #grid},
                    %dy: tensor<64x32xf32> {spmd.sharding = #grid})
    -> (tensor<64x16xf32> {spmd.sharding = #grid}, tensor<16x32xf32> {spmd.sharding = #grid}) {
  %zeros_x = arith.constant dense<0.0> : tensor<64x16xf32>
  %dx = linalg.contract indexing_maps = [#bn, #mn, #bm]
      ins(%dy, %w : tensor<64x32xf32>, tensor<16x32xf32>)
      outs(%zeros_x : tensor<64x16xf32>) -> tensor<64x16xf32>
  %zeros_w = arith.constant dense<0.0> : tensor<16x32xf32>
  %dw = linalg.contract indexing_maps = [#bm, #bn, #mn]
      ins(%x, %dy : tensor<64x16xf32>, tensor<64x32xf32>)
      outs(%zeros_w : tensor<16x32xf32>) -> tensor<16x32xf32>
  return %dx, %dw : tensor<64x16xf32>, tensor<16x32xf32>
}
