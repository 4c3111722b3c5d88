// RUN: shard-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'tensor<?x4xf32>' has a dynamic shape, which is not supported; export the program for fixed sizes}}
func.func @dynamic_shape(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = stablehlo.abs %x : tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

func.func @symbolic_size(%holds: tensor<i1>) {
  // expected-error @+1 {{'stablehlo.custom_call @shape_assertion' is not supported: it comes from a dynamic shape; export the program for fixed sizes}}
  stablehlo.custom_call @shape_assertion(%holds) {has_side_effect = true} : (tensor<i1>) -> ()
  return
}

// -----

func.func @complex_type(%x: tensor<f32>) {
  // expected-error @+1 {{complex numbers are not supported; compute the real and imaginary parts as two tensors}}
  %0 = stablehlo.convert %x : (tensor<f32>) -> tensor<complex<f32>>
  return
}

// -----

func.func @custom_call(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{'stablehlo.custom_call @lapack_spotrf_ffi' is not supported: custom calls}}
  %0 = stablehlo.custom_call @lapack_spotrf_ffi(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @generic_custom_call(%x: tensor<f32>) {
  // expected-error @+1 {{'stablehlo.custom_call @Sharding' is not supported: it is GSPMD's; export with jax_use_shardy_partitioner on}}
  %0 = "stablehlo.custom_call"(%x) <{call_target_name = "Sharding"}> : (tensor<f32>) -> tensor<f32>
  return
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @shard_map(%x: tensor<4xf32>) {
  // expected-error @+1 {{'sdy.manual_computation' is not supported: shard_map regions place their own collectives}}
  %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>]
      manual_axes={"x"} (%part: tensor<2xf32>) {
    sdy.return %part : tensor<2xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @torch_cumsum(%x: tensor<7xf32>, %sum: tensor<f32>) {
  // expected-error @+1 {{'tm_tensor.scan' is not supported: express it with the ops listed in docs/importing.md}}
  %0:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<7xf32>) outs(%x, %sum : tensor<7xf32>, tensor<f32>)
  return
}

// -----

func.func @function_without_a_line(%x: tensor<f32>) -> tensor<f8E4M3FN> {
  // expected-error @+1 {{type 'f8E4M3FN' is not supported}}
  %0 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E4M3FN>
  return %0 : tensor<f8E4M3FN>
} loc(unknown)
