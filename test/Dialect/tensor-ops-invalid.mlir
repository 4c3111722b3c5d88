// RUN: shard-opt %s -split-input-file -verify-diagnostics

func.func @missing_map(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{has 1 maps; expected 2, for the table and each index}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @float_index(%table: tensor<9x8xf32>, %ids: tensor<5xf32>) {
  // expected-error @below {{index 0 is 'tensor<5xf32>'; expected i32 or i64}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xf32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @short_map(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{expected map 0 to have 2 dimensions, 1 symbols and 2 results}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @computed_map(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{expected result 0 of map 0 to be a dimension or symbol that is not used yet}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id + 1, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @repeated_symbol(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{expected result 1 of map 0 to be a dimension or symbol that is not used yet}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, id)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @wrong_width(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{dimension 1 of 'tensor<9x8xf32>' has size 8; expected 7}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x7xf32>
  return
}

// -----

func.func @unused_index(%table: tensor<9x8xf32>, %ids: tensor<9xi32>) {
  // expected-error @below {{expected the table's map to use every index}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (n, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<9xi32>) -> tensor<9x8xf32>
  return
}

// -----

func.func @gather_converts(%table: tensor<9x8xf32>, %ids: tensor<5xi32>) {
  // expected-error @below {{has results ('tensor<5x8xf16>'); expected ('tensor<5x8xf32>')}}
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf16>
  return
}

// -----

func.func @scatter_converts(%table: tensor<9xf16>, %ids: tensor<5xi32>, %rows: tensor<5xf32>) {
  // expected-error @below {{has tables ('tensor<9xf16>'); expected ('tensor<9xf32>')}}
  %0 = spmd.scatter %rows into %table[%ids]
      maps [affine_map<(n)[id] -> (id)>, affine_map<(n) -> (n)>] {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<9xf16>, tensor<5xi32>, tensor<5xf32>) -> tensor<9xf16>
  return
}

// -----

func.func @scatter_resizes(%table: tensor<9xf32>, %ids: tensor<5xi32>, %rows: tensor<5xf32>) {
  // expected-error @below {{has results ('tensor<8xf32>'); expected ('tensor<9xf32>')}}
  %0 = spmd.scatter %rows into %table[%ids]
      maps [affine_map<(n)[id] -> (id)>, affine_map<(n) -> (n)>] {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @no_input() {
  // expected-error @below {{needs at least one input}}
  "spmd.sort"() <{dim = 0}> ({
    "spmd.yield"() : () -> ()
  }) : () -> ()
  return
}

// -----

func.func @body_of_other_type(%a: tensor<4x8xf32>, %init: tensor<f32>) {
  // expected-error @below {{expected the body to take ('f32', 'f32') and to end in 'spmd.yield' of ('f32')}}
  %0 = spmd.reduce %a init %init dims [1] {
  ^bb0(%x: f16, %y: f16):
    spmd.yield %x : f16
  } : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @sort_yields_an_element(%a: tensor<8xf32>) {
  // expected-error @below {{to end in 'spmd.yield' of ('i1')}}
  %0 = spmd.sort %a dim 0 {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @inputs_differ(%a: tensor<8xf32>, %b: tensor<7xf32>) {
  // expected-error @below {{has inputs ('tensor<8xf32>', 'tensor<7xf32>'); expected ('tensor<8xf32>', 'tensor<8xf32>')}}
  %0:2 = spmd.sort %a, %b dim 0 {
  ^bb0(%x: f32, %p: f32, %y: f32, %q: f32):
    %less = arith.cmpf olt, %x, %y : f32
    spmd.yield %less : i1
  } : (tensor<8xf32>, tensor<7xf32>) -> (tensor<8xf32>, tensor<7xf32>)
  return
}

// -----

func.func @init_is_no_scalar(%a: tensor<8xf32>) {
  // expected-error @below {{has initial values ('tensor<8xf32>'); expected ('tensor<f32>')}}
  %0 = spmd.scan %a init %a dim 0 {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @dimension_past_the_rank(%a: tensor<4x8xf32>, %init: tensor<f32>) {
  // expected-error @below {{names dimension 2, but its inputs have rank 2}}
  %0 = spmd.scan %a init %init dim 2 {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @negative_dimension(%a: tensor<4x8xf32>, %init: tensor<f32>) {
  // expected-error @below {{names dimension -1, but its inputs have rank 2}}
  %0 = spmd.reduce %a init %init dims [-1] {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @dimension_twice(%a: tensor<4x8xf32>, %init: tensor<f32>) {
  // expected-error @below {{names dimension 1 twice}}
  %0 = spmd.reduce %a init %init dims [1, 1] {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_keeps_the_wrong_dimension(%a: tensor<4x8xf32>, %init: tensor<f32>) {
  // expected-error @below {{has results ('tensor<8xf32>'); expected ('tensor<4xf32>')}}
  %0 = spmd.reduce %a init %init dims [1] {
  ^bb0(%x: f32, %y: f32):
    spmd.yield %x : f32
  } : (tensor<4x8xf32>, tensor<f32>) -> tensor<8xf32>
  return
}

// -----

func.func @sort_grows(%a: tensor<8xf32>) {
  // expected-error @below {{has results ('tensor<9xf32>'); expected ('tensor<8xf32>')}}
  %0 = spmd.sort %a dim 0 {
  ^bb0(%x: f32, %y: f32):
    %less = arith.cmpf olt, %x, %y : f32
    spmd.yield %less : i1
  } : (tensor<8xf32>) -> tensor<9xf32>
  return
}
