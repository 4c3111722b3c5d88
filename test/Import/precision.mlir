// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines

sdy.mesh @mesh = <["x"=2]>

// Neither operand fits f16, and their products do.
// CHECK-LABEL: @narrow_result
// CHECK-NEXT: 200
func.func @narrow_result() -> tensor<f16> {
  %whole = stablehlo.constant dense<[1.0e5, 3.0e5]> : tensor<2xf32>
  %a = sdy.sharding_constraint %whole <@mesh, [{"x"}]> : tensor<2xf32>
  %b = stablehlo.constant dense<[-1.0e-3, 1.0e-3]> : tensor<2xf32>
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0]
      : (tensor<2xf32>, tensor<2xf32>) -> tensor<f16>
  return %0 : tensor<f16>
}

// The difference of 4099 and 4096 is lost in 8 bits, and is 4 in 11.
// CHECK-LABEL: @algorithms
func.func @algorithms() -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %a = stablehlo.constant dense<[4099.0, 4096.0]> : tensor<2xf32>
  %b = stablehlo.constant dense<[1.0, -1.0]> : tensor<2xf32>
  // CHECK-NEXT: 0
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0],
      algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
      lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
      allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  // CHECK-NEXT: 4
  %1 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0],
      algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,
      lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
      allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  // CHECK-NEXT: 3
  %2 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0],
      algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
      lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 6,
      allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return %0, %1, %2 : tensor<f32>, tensor<f32>, tensor<f32>
}

// The default exponential gives zero for this denormal.
// CHECK-LABEL: @accuracy
// CHECK-NEXT: [3.784e-44]
func.func @accuracy() -> tensor<1xf32> {
  %a = stablehlo.constant dense<-100.0> : tensor<1xf32>
  %0 = stablehlo.exponential %a {result_accuracy = #stablehlo.result_accuracy<atol = 0.0,
      rtol = 0.0, ulps = 1, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<1xf32>
  return %0 : tensor<1xf32>
}

// A sum of bf16 would stay at 256.
// CHECK-LABEL: @promoted_body
// CHECK-NEXT: 259
func.func @promoted_body() -> tensor<f32> {
  %a = stablehlo.constant dense<[256.0, 1.0, 1.0, 1.0]> : tensor<4xbf16>
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %0 = "stablehlo.reduce"(%a, %zero) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %one = sdy.constant dense<1.0> : tensor<f32>
    %sum = stablehlo.add %x, %y : tensor<f32>
    %same = stablehlo.multiply %sum, %one : tensor<f32>
    stablehlo.return %same : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<4xbf16>, tensor<bf16>) -> tensor<f32>
  return %0 : tensor<f32>
}
