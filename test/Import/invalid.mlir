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

func.func @constant_of_another_type() {
  // expected-error @+1 {{dense elements of its result's type}}
  %0 = "stablehlo.constant"() {value = 1.0 : f32} : () -> tensor<99xf32>
  return
}

// -----

func.func @exact_exponential(%a: tensor<f32>) {
  // expected-error @+1 {{a 'result_accuracy' that allows 1 ulps or more}}
  %0 = stablehlo.exponential %a {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-30,
      rtol = 0.0, ulps = 0, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<f32>
  return
}

// -----

func.func @algorithm_of_another_format(%a: tensor<2xf32>) {
  // expected-error @+1 {{an algorithm whose 'lhs_precision_type' is f8E4M3FN, f8E5M2, f16, bf16, tf32, f32 or f64}}
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [0] x [0],
      algorithm = <lhs_precision_type = f8E5M2FNUZ, rhs_precision_type = f8E5M2, accumulation_type = f32,
      lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
      allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}
