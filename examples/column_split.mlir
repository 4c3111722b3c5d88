// A layer Y[b, n] = X[b, m] W[m, n], its weight split by column over four devices.

#bm = affine_map<(b, m, n) -> (b, m)>
#mn = affine_map<(b, m, n) -> (m, n)>
#bn = affine_map<(b, m, n) -> (b, n)>

spmd.mesh @m = <tp = 4>

// Nothing is sent: every device has all of X, and Y stays split by column.
func.func @forward(%x: tensor<8x16xf32>,
                   %w: tensor<16x32xf32> {spmd.sharding = #spmd.column<@m, tp>})
    -> tensor<8x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x32xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x32xf32>)
                     outs(%zeros : tensor<8x32xf32>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}

// Each device holds one term of dX, and an all-reduce of 8 x 16 elements adds
// them up. dW is split as W is, and needs nothing.
func.func @backward(%x: tensor<8x16xf32>,
                    %w: tensor<16x32xf32> {spmd.sharding = #spmd.column<@m, tp>},
                    %dy: tensor<8x32xf32> {spmd.sharding = #spmd.column<@m, tp>})
    -> (tensor<8x16xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>},
        tensor<16x32xf32> {spmd.sharding = #spmd.column<@m, tp>}) {
  %zeros_x = arith.constant dense<0.0> : tensor<8x16xf32>
  %dx = linalg.contract indexing_maps = [#bn, #mn, #bm]
      ins(%dy, %w : tensor<8x32xf32>, tensor<16x32xf32>)
      outs(%zeros_x : tensor<8x16xf32>) -> tensor<8x16xf32>
  %zeros_w = arith.constant dense<0.0> : tensor<16x32xf32>
  %dw = linalg.contract indexing_maps = [#bm, #bn, #mn]
      ins(%x, %dy : tensor<8x16xf32>, tensor<8x32xf32>)
      outs(%zeros_w : tensor<16x32xf32>) -> tensor<16x32xf32>
  return %dx, %dw : tensor<8x16xf32>, tensor<16x32xf32>
}
