// RUN: shard-opt %s -split-input-file -verify-diagnostics

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{argument 0: unknown attribute 'spmd.shardng'; expected 'spmd.sharding'}}
func.func private @misspelled(tensor<8x8xf32> {spmd.shardng = #spmd.row<@m, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected a sharding such as}}
func.func private @annotation_is_a_sharding(tensor<8x8xf32> {spmd.annotation = 1})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected 'spmd.global' to be a static tensor type, beside a sharding}}
func.func private @global_without_sharding(tensor<8x8xf32> {spmd.global = tensor<8x8xf32>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{a shard of 'tensor<5xf32>' is 'tensor<3xf32>', not 'tensor<2xf32>'}}
func.func private @wrong_block(tensor<2xf32> {spmd.global = tensor<5xf32>, spmd.sharding = #spmd.row<@m, x>})

// -----

// expected-error @below {{the per-device program has format 2 : i64, but this release reads format 1}}
func.func private @later_format() attributes {spmd.per_device = 2}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @misspelled_on_an_op(%a: tensor<8xf32>) {
  // expected-error @below {{unknown attribute 'spmd.shardings'; expected 'spmd.sharding'}}
  %0 = math.exp %a {spmd.shardings = [#spmd.row<@m, x>]} : tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @not_an_array(%a: tensor<8xf32>) {
  // expected-error @below {{has 1 results; expected 'spmd.sharding' to be an array with a sharding for each}}
  %0 = math.exp %a {spmd.sharding = #spmd.row<@m, x>} : tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @bad_sharding_on_an_op(%a: tensor<8xf32>) {
  // expected-error @below {{'math.exp' op result 0: axis "z" in dimension 0 is not in mesh @m}}
  %0 = math.exp %a {spmd.sharding = [#spmd.row<@m, z>]} : tensor<8xf32>
  return
}

// -----

// expected-error @below {{expected 'spmd.cost' to be a #spmd.cost}}
func.func private @untyped_cost() attributes {spmd.cost = {seconds = 1.0}}

// -----

// expected-error @below {{expected 'lower_bound' to be from 0 to 'seconds'}}
func.func private @bound_above_cost() attributes {spmd.cost = #spmd.cost<seconds = 1.0, lower_bound = 2.0>}

// -----

// expected-error @below {{expected 'spmd.memory_budget' to be an i64 that is not negative}}
func.func private @negative_budget() attributes {spmd.memory_budget = -1}

// -----

// expected-error @below {{expected device.memory_bandwidth to be a number above zero}}
module attributes {spmd.cluster = #spmd.cluster<device = {flops = {f32 = 1.0}, memory = 1},
                                                links = [{bandwidth = 1.0, latency = 0.0}]>} {}

// -----

// expected-error @below {{spmd.cluster: expected links to be a list with something in it}}
module attributes {spmd.cluster = {device = {flops = {f32 = 1.0}, memory = 1, memory_bandwidth = 1}}} {}

// -----

// expected-error @below {{expected 'spmd.cluster' to be a #spmd.cluster}}
module attributes {spmd.cluster = "h100"} {}
