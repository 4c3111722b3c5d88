// RUN: shard-opt %s --split-input-file --verify-diagnostics

func.func @shapes_differ(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{'stablehlo.add' expected operands of the result's shape}}
  %0 = "stablehlo.add"(%x, %y) : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @wrong_kind(%x: tensor<2xi32>) {
  // expected-error @+1 {{'stablehlo.tanh' expected operands of another element type}}
  %0 = stablehlo.tanh %x : tensor<2xi32>
  return
}

// -----

func.func @repeated_dimension(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{expected 'permutation' to hold distinct dimensions below 2}}
  %0 = stablehlo.transpose %x, dims = [1, 1] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @slice_outside(%x: tensor<2xf32>) {
  // expected-error @+1 {{'stablehlo.slice' expected ranges within its input}}
  %0 = stablehlo.slice %x [1:3] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @wrong_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{has a result of type 'tensor<3xf32>'; expected 'tensor<2xf32>'}}
  %0 = stablehlo.slice %x [1:3] : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @sums_differ(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{expected paired dimensions of one size}}
  %0 = stablehlo.dot %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @elided_constant() {
  // expected-error @+1 {{a large constant must be printed in full, not elided}}
  %0 = stablehlo.constant dense_resource<__elided__> : tensor<99xf32>
  return
}
