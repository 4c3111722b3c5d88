// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines

// Custom calls that run no foreign code.

sdy.mesh @mesh = <["x"=2]>

func.func private @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}

// CHECK-LABEL: @main
func.func @main() -> (tensor<5xf32>, tensor<5xf32>, tensor<2xf32>, tensor<2xi32>) {
  %whole = stablehlo.constant dense<[3.0, 1.0, 5.0, 2.0, 4.0]> : tensor<5xf32>
  %split = sdy.sharding_constraint %whole <@mesh, [{"x"}]> : tensor<5xf32>
  %x = sdy.propagation_barrier %split allowed_direction=FORWARD : tensor<5xf32>
  // CHECK-NEXT: [3, 1, 5, 2, 4]
  %0 = stablehlo.custom_call @annotate_device_placement(%x) {has_side_effect = true,
      mhlo.frontend_attributes = {_xla_buffer_placement = "pinned_host"}} : (tensor<5xf32>) -> tensor<5xf32>
  // CHECK-NEXT: [0.9228, -0.5772, 1.506, 0.4228, 1.256]
  %1 = stablehlo.custom_call @cpu_digamma_ffi(%x) : (tensor<5xf32>) -> tensor<5xf32>
  %places = stablehlo.iota dim = 0 : tensor<5xi32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %none = stablehlo.constant dense<-1> : tensor<i32>
  // CHECK-NEXT: [5, 4]
  // CHECK-NEXT: [2, 4]
  %2:2 = stablehlo.custom_call @ApproxTopK(%x, %places, %least, %none) {called_computations = [@greater],
      mhlo.backend_config = {aggregate_to_topk = true, recall_target = 0.95 : f32,
      reduction_dim = 0 : i64, reduction_input_size_override = -1 : i64, top_k = 2 : i64}}
      : (tensor<5xf32>, tensor<5xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0, %1, %2#0, %2#1 : tensor<5xf32>, tensor<5xf32>, tensor<2xf32>, tensor<2xi32>
}
