// RUN: shard-opt %s --spmd-prepare --split-input-file --verify-diagnostics

func.func @size_from_data(%size: tensor<index>) {
  %n = tensor.extract %size[] : tensor<index>
  // expected-error @+1 {{'tensor<?xf32>' has a dynamic shape}}
  %0 = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

// expected-error @+1 {{takes or returns 'f32'; pass it as a tensor of rank 0}}
func.func @scalar_argument(%x: f32) {
  return
}

// -----

// expected-error @+1 {{argument 0 aliases result 1}}
func.func @alias_of_nothing(%x: tensor<f32> {tf.aliasing_output = 1 : i32}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @elided_weights() -> tensor<4xf32> {
  // expected-error @+1 {{print the module without eliding large constants}}
  %0 = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

spmd.mesh @six = <x = 6>
// expected-error @+1 {{mesh @four is not another view of the 6 devices of mesh @six}}
spmd.mesh @four = <x = 4>
func.func @two_machines(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@six, [{x}]>},
                        %b: tensor<8xf32> {spmd.sharding = #spmd.sharding<@four, [{x}]>}) {
  return
}
