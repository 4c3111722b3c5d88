// RUN: shard-opt %s -split-input-file -verify-diagnostics

spmd.mesh @m = <x = 2, y = 4>
func.func @unknown_mesh(%a: tensor<8xf32>) {
  // expected-error @below {{there is no mesh named @n}}
  %0 = spmd.all_reduce sum %a @n {x} : tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @unknown_axis() {
  // expected-error @below {{axis "z" in the group is not in mesh @m}}
  %0 = spmd.coordinate @m {z}
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @repeated_axis(%a: tensor<8xf32>) {
  // expected-error @below {{axis "x" appears twice in the group}}
  %0 = spmd.all_reduce sum %a @m {x, x} : tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @open_group(%a: tensor<8xf32>) {
  // expected-error @below {{has a '?' among its axes; only a sharding can be open}}
  %0 = spmd.all_reduce sum %a @m {x, ?} : tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @open_dimension(%a: tensor<8xf32>) {
  // expected-error @below {{has a '?' among its axes; only a sharding can be open}}
  %0 = spmd.slice %a @m [{x, ?}] : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @open_route(%a: tensor<8xf32>) {
  // expected-error @below {{has a '?' among its axes; only a sharding can be open}}
  %0 = spmd.all_to_all %a into %a @m [<count = 16, from = {x}, to = {?}>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @element_type(%a: tensor<8xf32>) {
  // expected-error @below {{cannot change the element type from 'f32' to 'f16'}}
  %0 = spmd.all_gather %a @m [{x}] : tensor<8xf32> -> tensor<16xf16>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @rank(%a: tensor<8xf32>) {
  // expected-error @below {{describes 2 dimensions, but its input has rank 1 and its result rank 1}}
  %0 = spmd.all_gather %a @m [{x}, {}] : tensor<8xf32> -> tensor<16xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @uneven_scatter(%a: tensor<6xf32>) {
  // expected-error @below {{dimension 0 has size 6; expected a multiple of 4, the size of }}
  %0 = spmd.reduce_scatter sum %a @m [{y}] : tensor<6xf32> -> tensor<2xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @wrong_block(%a: tensor<5xf32>) {
  // expected-error-re @below {{dimension 0 has blocks of 2; expected 3, which is 5 split over {x}{{$}}}}
  %0 = spmd.slice %a @m [{x}] : tensor<5xf32> -> tensor<2xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @missing_routes(%a: tensor<8xf32>) {
  // expected-error @below {{has 2 sources, but routes for 1}}
  %0 = spmd.all_to_all %a, %a into %a @m [<count = 16, from = {x}, to = {x}>]
      : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @unknown_route_axis(%a: tensor<8xf32>) {
  // expected-error @below {{axis "z" in dimension 0 is not in mesh @m}}
  %0 = spmd.all_to_all %a into %a @m [<count = 16, from = {x}, to = {z}>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @source_stands_still(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that stands still or leaves the result; expected 'fromStep' not zero, 'toStep' positive, and nothing else negative}}
  %0 = spmd.all_to_all %a into %a @m [<count = 16, from = {x}, to = {x}, fromStep = 0>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @result_runs_backward(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that stands still or leaves the result; expected 'fromStep' not zero, 'toStep' positive, and nothing else negative}}
  %0 = spmd.all_to_all %a into %a @m [<count = 16, from = {x}, to = {x}, toStart = 15, toStep = -1>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @starts_before_the_result(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that stands still or leaves the result; expected 'fromStep' not zero, 'toStep' positive, and nothing else negative}}
  %0 = spmd.collective_permute %a into %a @m [<count = 16, from = {x}, to = {x}, toStart = -1>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @negative_count(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that stands still or leaves the result; expected 'fromStep' not zero, 'toStep' positive, and nothing else negative}}
  %0 = spmd.all_to_all %a into %a @m [<count = -1, from = {x}, to = {x}>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @leaves_the_source(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that leaves the source; expected indices below 16}}
  %0 = spmd.all_to_all %a into %a @m [<count = 16, from = {x}, to = {x}, fromStart = 1>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @step_overflows(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 has a route that leaves the source}}
  %0 = spmd.all_to_all %a into %a @m [<count = 5, from = {x}, to = {x}, fromStep = 4611686018427387904>]
      : tensor<8xf32> -> tensor<8xf32>
  return
}
