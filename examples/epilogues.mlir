// Matmuls whose bias, activation or residual a GPU computes in the same kernel.

!x = tensor<2x24x40xf32>
!y = tensor<2x24x48xf32>

func.func @residual(%x: !x, %w: tensor<40x48xf32>, %bias: tensor<48xf32>, %skip: !y) -> !y {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [2] x [0] : (!x, tensor<40x48xf32>) -> !y
  %row = stablehlo.reshape %bias : (tensor<48xf32>) -> tensor<1x1x48xf32>
  %rows = stablehlo.broadcast_in_dim %row, dims = [0, 1, 2] : (tensor<1x1x48xf32>) -> !y
  %biased = stablehlo.add %product, %rows : !y
  %sum = stablehlo.add %skip, %biased : !y
  return %sum : !y
}

// The weight is transposed, as in nn.Linear.
func.func @relu(%x: !x, %w: tensor<48x40xf32>, %bias: tensor<48xf32>) -> !y {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [2] x [1] : (!x, tensor<48x40xf32>) -> !y
  %rows = stablehlo.broadcast_in_dim %bias, dims = [2] : (tensor<48xf32>) -> !y
  %biased = stablehlo.add %product, %rows : !y
  %zeros = stablehlo.constant dense<0.0> : !y
  %active = stablehlo.maximum %biased, %zeros : !y
  return %active : !y
}

!h = tensor<24x48xbf16>

func.func @gelu(%x: tensor<24x40xbf16>, %w: tensor<40x48xbf16>, %bias: tensor<48xbf16>) -> !h {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<24x40xbf16>, tensor<40x48xbf16>) -> !h
  %rows = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<48xbf16>) -> !h
  %z = stablehlo.add %product, %rows : !h
  %small = stablehlo.constant dense<0.044715> : !h
  %scale = stablehlo.constant dense<0.79788456> : !h
  %one = stablehlo.constant dense<1.0> : !h
  %half = stablehlo.constant dense<0.5> : !h
  %square = stablehlo.multiply %z, %z : !h
  %cube = stablehlo.multiply %square, %z : !h
  %term = stablehlo.multiply %small, %cube : !h
  %cubic = stablehlo.add %z, %term : !h
  %scaled = stablehlo.multiply %scale, %cubic : !h
  %tanh = stablehlo.tanh %scaled : !h
  %twice = stablehlo.add %one, %tanh : !h
  %gate = stablehlo.multiply %half, %twice : !h
  %active = stablehlo.multiply %z, %gate : !h
  return %active : !h
}
