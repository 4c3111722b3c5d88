// RUN: printf '90\n1\n2\n1\n3\n1\n' > %t.txt
// DEFINE: %{name} =
// DEFINE: %{check} = shard-opt %s --spmd-balance="entry=%{name} argument=0 counts=%t.txt" 2>%t.err \
// DEFINE:   | shard-run - --entry=%{name} --check --reference=%s --stats=%t.json

spmd.mesh @m = <x = 2>
!table = tensor<6x2xf32>
!ids = tensor<16xi32>
!rows = tensor<16x2xf32>
#row = affine_map<(n, d)[id] -> (id, d)>
#n = affine_map<(n, d) -> (n)>

// REDEFINE: %{name} = indices_outside_the_table_find_nothing
// RUN: %{check}
func.func @indices_outside_the_table_find_nothing(
    %table: !table {spmd.sharding = #spmd.row<@m, x>}) -> tensor<5x2xf32> {
  %ids = arith.constant dense<[-1, 0, 6, 7, 4294967296]> : tensor<5xi64>
  %0 = spmd.gather %table[%ids] maps [#row, #n] : (!table, tensor<5xi64>) -> tensor<5x2xf32>
  return %0 : tensor<5x2xf32>
}

// REDEFINE: %{name} = updates_reach_every_copy
// RUN: %{check}
func.func @updates_reach_every_copy(%table: !table {spmd.sharding = #spmd.row<@m, x>},
                                    %rows: !rows) -> (!rows, !rows) {
  %ids = arith.constant dense<[0, 0, 1, 0, 5, 0, 0, 2, 0, 0, 0, 1, 3, 0, 0, 0]> : !ids
  %added = spmd.scatter %rows into %table[%ids] maps [#row, #n] {
  ^bb0(%old: f32, %new: f32):
    %sum = arith.addf %old, %new : f32
    spmd.yield %sum : f32
  } : (!table, !ids, !rows) -> !table
  %replaced = spmd.scatter %rows into %added[%ids] maps [#row, #n] {
  ^bb0(%old: f32, %new: f32):
    spmd.yield %new : f32
  } : (!table, !ids, !rows) -> !table
  %0 = spmd.gather %added[%ids] maps [#row, #n] : (!table, !ids) -> !rows
  %1 = spmd.gather %replaced[%ids] maps [#row, #n] : (!table, !ids) -> !rows
  return %0, %1 : !rows, !rows
}

// REDEFINE: %{name} = a_slice_is_mapped_back
// RUN: %{check} && FileCheck %s < %t.err
func.func @a_slice_is_mapped_back(%table: !table {spmd.sharding = #spmd.row<@m, x>}, %ids: !ids)
    -> (!rows, tensor<3x2xf32>) {
  %0 = spmd.gather %table[%ids] maps [#row, #n] : (!table, !ids) -> !rows
  // CHECK: ops.mlir:[[#@LINE+1]]:8: warning: 'tensor.extract_slice' depends on the order of dimension 0 of 'tensor<6x2xf32>', so every step puts 48 bytes back in the original order
  %1 = tensor.extract_slice %table[1, 0] [3, 2] [1, 1] : !table to tensor<3x2xf32>
  return %0, %1 : !rows, tensor<3x2xf32>
}

// The product skips the rows of the other device, but not a NaN that it owes.
// REDEFINE: %{name} = a_missing_row_times_infinity_is_nan
// RUN: %{check}
func.func @a_missing_row_times_infinity_is_nan(
    %table: !table {spmd.sharding = #spmd.row<@m, x>}) -> tensor<2xf32> {
  %ids = arith.constant dense<[0, 9]> : tensor<2xi32>
  %values = arith.constant dense<[1.0, 0x7F800000]> : tensor<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %rows = spmd.gather %table[%ids] maps [#row, #n] : (!table, tensor<2xi32>) -> tensor<2x2xf32>
  %0 = linalg.vecmat ins(%values, %rows : tensor<2xf32>, tensor<2x2xf32>)
                     outs(%zeros : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
