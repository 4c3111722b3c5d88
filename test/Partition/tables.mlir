// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// A table that is split by row is never gathered.

// Each of the 6 rows is looked up by one rank alone.
// RUN: shard-run %t.mlir --entry=fixed_rows --stats=- | FileCheck %s --check-prefix=OWN
// OWN: "lookups":[2,1,0,3]

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
#whole = #sdy.sharding<@mesh, [{}, {}]>
#all = #sdy.sharding<@mesh, [{}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @lookup: all_reduce/4 192 x1
func.func @lookup(%table: tensor<101x8xf32> {sdy.sharding = #rows}, %ids: tensor<6xi32> {sdy.sharding = #all})
    -> (tensor<6x8xf32> {sdy.sharding = #whole}) {
  %0 = "stablehlo.gather"(%table, %ids) {slice_sizes = array<i64: 1, 8>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
      start_index_map = [0], index_vector_dim = 1>}
      : (tensor<101x8xf32>, tensor<6xi32>) -> tensor<6x8xf32>
  return %0 : tensor<6x8xf32>
}

// An index past the end is clamped to the last row, not to the padding.
// CHECK: @fixed_rows: all_reduce/4 192 x1
func.func @fixed_rows(%table: tensor<101x8xf32> {sdy.sharding = #rows}) -> (tensor<6x8xf32> {sdy.sharding = #whole}) {
  %ids = stablehlo.constant dense<[-3, 25, 26, 78, 100, 102]> : tensor<6xi32>
  %0 = "stablehlo.gather"(%table, %ids) {slice_sizes = array<i64: 1, 8>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
      start_index_map = [0], index_vector_dim = 1>}
      : (tensor<101x8xf32>, tensor<6xi32>) -> tensor<6x8xf32>
  return %0 : tensor<6x8xf32>
}

// CHECK: @gradient: nothing
func.func @gradient(%ids: tensor<6xi32> {sdy.sharding = #all}, %rows: tensor<6x8xf32> {sdy.sharding = #whole})
    -> (tensor<101x8xf32> {sdy.sharding = #rows}) {
  %zeros = stablehlo.constant dense<0.0> : tensor<101x8xf32>
  %0 = "stablehlo.scatter"(%zeros, %ids, %rows) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (tensor<101x8xf32>, tensor<6xi32>, tensor<6x8xf32>) -> tensor<101x8xf32>
  return %0 : tensor<101x8xf32>
}

// CHECK: @update_cache: nothing
func.func @update_cache(%cache: tensor<101x8xf32> {sdy.sharding = #rows}, %row: tensor<1x8xf32> {sdy.sharding = #whole}, %at: tensor<i32>)
    -> (tensor<101x8xf32> {sdy.sharding = #rows}) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.dynamic_update_slice %cache, %row, %at, %zero
      : (tensor<101x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<101x8xf32>
  return %0 : tensor<101x8xf32>
}
