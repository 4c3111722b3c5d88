spmd.mesh @m = <x = 2>

func.func @main(%x: tensor<2x3xf32>, %w: tensor<3x2xf32> {spmd.sharding = #spmd.row<@m, x>})
    -> (tensor<2x2xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x2xf32>)
      outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
