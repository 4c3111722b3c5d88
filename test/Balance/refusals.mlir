// RUN: printf '90\n1\n2\n1\n' > %t.txt
// DEFINE: %{balance} = shard-opt %s -o %t.mlir --spmd-balance="counts=%t.txt

spmd.mesh @m = <x = 2>
!t = tensor<4x4xf32>
#row = affine_map<(n, d)[id] -> (id, d)>
#n = affine_map<(n, d) -> (n)>

// RUN: %{balance} entry=dense argument=0" 2>&1 | FileCheck %s --check-prefix=DENSE
// RUN: not grep spmd.order %t.mlir
// DENSE: remark: there is nothing to gain by balancing argument 0: nothing looks it up by index, and a dense product costs the same whatever its values
func.func @dense(%w: !t {spmd.sharding = #spmd.row<@m, x>}, %x: !t, %y: !t) -> !t {
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%y : !t) -> !t
  return %0 : !t
}

// RUN: %{balance} entry=lookups argument=1" 2>&1 | FileCheck %s --check-prefix=COLUMNS
// COLUMNS: remark: there is nothing to gain by balancing argument 1: it is not split along the dimension that is looked up
// RUN: not %{balance} entry=lookups argument=2" 2>&1 | FileCheck %s --check-prefix=WHOLE
// WHOLE: error: argument 2 is not sharded
// RUN: not %{balance} entry=lookups argument=3" 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: there is no argument 3; @lookups takes 3, counted from 0
// RUN: not %{balance}" 2>&1 | FileCheck %s --check-prefix=USAGE
// USAGE: error: expected --spmd-balance="argument=N counts=FILE"
// RUN: not %{balance} entry=lookups argument=0" --spmd-balance="counts=%t.txt entry=lookups argument=0" \
// RUN:   2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: error: argument 0 is balanced already
// RUN: not shard-opt %s --spmd-pipeline --spmd-balance="counts=%t.txt entry=lookups argument=0" \
// RUN:   2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: the program has its plan already; balancing comes before the pipeline
func.func @lookups(%rows: !t {spmd.sharding = #spmd.row<@m, x>},
                   %columns: !t {spmd.sharding = #spmd.column<@m, x>}, %ids: tensor<4xi32>)
    -> (!t, !t) {
  %0 = spmd.gather %rows[%ids] maps [#row, #n] : (!t, tensor<4xi32>) -> !t
  %1 = spmd.gather %columns[%ids] maps [#row, #n] : (!t, tensor<4xi32>) -> !t
  return %0, %1 : !t, !t
}

// RUN: not %{balance} entry=square argument=0" 2>&1 | FileCheck %s --check-prefix=SQUARE
// SQUARE: error: cannot balance: argument 0 would be reordered along two dimensions
func.func @square(%w: !t {spmd.sharding = #spmd.row<@m, x>}, %ids: tensor<4xi32>) -> (!t, !t) {
  %0 = spmd.gather %w[%ids] maps [#row, #n] : (!t, tensor<4xi32>) -> !t
  %zeros = arith.constant dense<0.0> : !t
  %1 = linalg.matmul ins(%w, %w : !t, !t) outs(%zeros : !t) -> !t
  return %0, %1 : !t, !t
}
