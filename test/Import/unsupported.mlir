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

// expected-error @+1 {{complex numbers are not supported; compute the real and imaginary parts as two tensors}}
func.func @complex_argument(%x: tensor<complex<f32>>) {
  %0 = stablehlo.real %x : (tensor<complex<f32>>) -> tensor<f32>
  return
}

// -----

func.func @generic_custom_call(%x: tensor<f32>) {
  // expected-error @+1 {{'stablehlo.custom_call @Sharding' is not supported: it is GSPMD's; export with jax_use_shardy_partitioner on}}
  %0 = "stablehlo.custom_call"(%x) <{call_target_name = "Sharding"}> : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @torch_attention(%x: tensor<1x7x4xf32>) {
  // expected-error @+1 {{'tm_tensor.attention' is not supported: express it with the ops listed in docs/importing.md}}
  %0 = tm_tensor.attention ins(%x, %x, %x : tensor<1x7x4xf32>, tensor<1x7x4xf32>, tensor<1x7x4xf32>)
  return
}

// -----

func.func @torch_scan_with_no_neutral_value(%x: tensor<7xf32>, %last: tensor<f32>) {
  // expected-error @+1 {{expected 'tm_tensor.scan' to have a sum, a product, a maximum or a minimum as its body}}
  %0:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<7xf32>) outs(%x, %last : tensor<7xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %difference = arith.subf %a, %b : f32
    tm_tensor.yield %difference : f32
  } -> tensor<7xf32>, tensor<f32>
  return
}

// -----

func.func @torch_scatter_of_windows(%rows: tensor<1x2xf32>, %at: tensor<1x1xi64>, %table: tensor<7xf32>) {
  // expected-error @+1 {{expected 'tm_tensor.scatter' to have updates that span the dimensions that are not indexed}}
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true)
      ins(%rows, %at : tensor<1x2xf32>, tensor<1x1xi64>) outs(%table : tensor<7xf32>) {
  ^bb0(%update: f32, %old: f32):
    tm_tensor.yield %update : f32
  } -> tensor<7xf32>
  return
}

// -----

func.func @torch_sort_of_no_dimension(%x: tensor<7xf32>) {
  // expected-error @+1 {{expected 'tm_tensor.sort' to have a dimension of its operand}}
  %0 = tm_tensor.sort dimension(-1) outs(%x : tensor<7xf32>) {
  ^bb0(%a: f32, %b: f32):
    %ordered = arith.cmpf ole, %a, %b : f32
    tm_tensor.yield %ordered : i1
  } -> tensor<7xf32>
  return
}

// -----

func.func @function_without_a_line(%x: tensor<f32>) -> tensor<f4E2M1FN> {
  // expected-error @+1 {{type 'f4E2M1FN' is not supported}}
  %0 = stablehlo.convert %x : (tensor<f32>) -> tensor<f4E2M1FN>
  return %0 : tensor<f4E2M1FN>
} loc(unknown)
