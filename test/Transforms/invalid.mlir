// RUN: shard-opt %s --spmd-prepare --split-input-file --verify-diagnostics

func.func @size_from_data(%size: tensor<index>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %n = tensor.extract %size[] : tensor<index>
  // expected-error @+1 {{'tensor<?xf32>' has a dynamic shape}}
  %0 = tensor.extract_slice %x[0] [%n] [1] : tensor<4xf32> to tensor<?xf32>
  %1 = tensor.insert_slice %0 into %x[1] [%n] [1] : tensor<?xf32> into tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// expected-error @+1 {{takes or returns 'ui8'; pass it as a tensor of rank 0}}
func.func @scalar_argument(%x: ui8) {
  return
}

// -----

// expected-error @+1 {{argument 0 aliases result 1}}
func.func @alias_of_nothing(%x: tensor<f32> {tf.aliasing_output = 1 : i32}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

spmd.mesh @six = <x = 6>
// expected-error @+1 {{mesh @four is not another view of the 6 devices of mesh @six}}
spmd.mesh @four = <x = 4>
func.func @two_machines(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@six, [{x}]>},
                        %b: tensor<8xf32> {spmd.sharding = #spmd.sharding<@four, [{x}]>}) {
  return
}

// -----

func.func @window_starts_before_its_tensor(%x: tensor<5xf32>, %w: tensor<3xf32>) -> tensor<5xf32> {
  // expected-error @+1 {{expected index 0 of affine_map<(d0, d1) -> (d0 - d1)> to stay within 'tensor<5xf32>'}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i - k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %w : tensor<5xf32>, tensor<3xf32>) outs(%x : tensor<5xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %next = arith.addf %sum, %a : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
