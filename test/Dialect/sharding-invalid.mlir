// RUN: shard-opt %s -split-input-file -verify-diagnostics

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{unknown attribute 'rows'; a sharding is #spmd.row, #spmd.column, #spmd.grid or #spmd.sharding}}
func.func private @unknown_spelling(tensor<8x8xf32> {spmd.sharding = #spmd.rows<@m, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected ','}}
func.func private @grid_needs_two_axes(tensor<8x8xf32> {spmd.sharding = #spmd.grid<@m, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{part (1)0 of axis "y" is empty; expected two positive sizes}}
func.func private @empty_part(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{y:(1)0}, {}]>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected '?' to end its list of axes}}
func.func private @open_in_the_middle(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{?, x}, {}]>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected 'partial' or 'replicated'}}
func.func private @unknown_clause(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}], pending {x}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected one of [sum, max, min, product] for how partial values combine, got: mean}}
func.func private @unknown_combiner(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}], partial mean {x}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{'partial' is given twice; expected one list of axes}}
func.func private @partial_twice(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}], partial sum {x}, partial max {y}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{'replicated' is given twice; expected one list of axes}}
func.func private @replicated_twice(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}], replicated {x}, replicated {y}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{'partial' has a '?'; only a dimension can be open}}
func.func private @open_partial(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}], partial sum {x, ?}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{argument 0: there is no mesh named @n; declare it with 'spmd.mesh @n = <x = 2, ...>'}}
func.func private @unknown_mesh(tensor<8x8xf32> {spmd.sharding = #spmd.row<@n, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{argument 0: axis "z" in dimension 1 is not in mesh @m, whose axes are ["x", "y"]}}
func.func private @unknown_axis(tensor<8x8xf32> {spmd.sharding = #spmd.column<@m, z>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{part (2)4 of axis "y" in dimension 0 does not fit; expected 2 * 4 to divide the axis size 4}}
func.func private @part_does_not_divide(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{y:(2)4}, {}]>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{axis "x" appears twice in dimension 0; an axis may be used only once}}
func.func private @twice_in_a_dimension(tensor<8x8xf32> {spmd.sharding = #spmd.row<@m, {x, x}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{axis "x" is in both dimension 0 and dimension 1; an axis may be used only once}}
func.func private @in_two_dimensions(tensor<8x8xf32> {spmd.sharding = #spmd.grid<@m, x, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{axis "y" is in both dimension 0 and dimension 1}}
func.func private @part_overlaps_its_axis(tensor<8x8xf32> {spmd.sharding = #spmd.grid<@m, y, y:(2)2>})

// -----

// The first part sees 6 as 2 * 3, and the second as 3 * 2.
spmd.mesh @m = <x = 6>
// expected-error @below {{axis "x" is in both dimension 0 and dimension 1}}
func.func private @parts_of_two_factorings(tensor<8x8xf32> {spmd.sharding = #spmd.grid<@m, x:(1)2, x:(3)2>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{axis "x" is in both dimension 0 and 'partial'}}
func.func private @split_and_partial(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{x}, {}], partial sum {x}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{axis "x" is in both dimension 1 and 'replicated'}}
func.func private @split_and_replicated(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {x}], replicated {x}>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{expected a sharding such as #spmd.row<@mesh, x>, not "x"}}
func.func private @not_a_sharding(tensor<8x8xf32> {spmd.sharding = "x"})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{only a ranked tensor can be sharded, not 'f32'}}
func.func private @scalar(f32 {spmd.sharding = #spmd.row<@m, x>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{#spmd.grid<@m, x, y> needs a rank of at least 2, but 'tensor<8xf32>' has rank 1}}
func.func private @grid_of_a_vector(tensor<8xf32> {spmd.sharding = #spmd.grid<@m, x, y>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{the sharding has 1 dimensions, but 'tensor<8x8xf32>' has rank 2}}
func.func private @wrong_rank(tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{x}]>})

// -----

spmd.mesh @m = <x = 2, y = 4>
// expected-error @below {{result 1: axis "z" in dimension 0 is not in mesh @m}}
func.func private @on_a_result() -> (f32, tensor<8xf32> {spmd.sharding = #spmd.row<@m, z>})

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @on_a_constraint(%a: tensor<8xf32>) {
  // expected-error @below {{'spmd.constraint' op axis "z" in dimension 0 is not in mesh @m}}
  %0 = spmd.constraint %a : tensor<8xf32> to #spmd.row<@m, z>
  return
}

// -----

spmd.mesh @m = <x = 2, y = 4>
func.func @on_a_reshard(%a: tensor<8xf32>) {
  // expected-error @below {{'spmd.reshard' op axis "z" in dimension 0 is not in mesh @m}}
  %0 = spmd.reshard %a : tensor<8xf32> to #spmd.row<@m, z>
  return
}
