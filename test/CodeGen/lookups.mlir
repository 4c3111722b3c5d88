// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t
// RUN: shard-opt %t --spmd-lower | FileCheck %s
// RUN: shard-run %t --check --reference=%s

// Random indices reach every device's rows, with no reference too.
// RUN: shard-run %t --stats=- | %python %root/test/Balance/Inputs/skew.py 1 1.2

// Both kernels run along the rows, and prefetch the two cache lines of each.
// CHECK:         llvm.alloca
// CHECK-COUNT-2: llvm.intr.prefetch
// CHECK:         llvm.func
// CHECK-COUNT-2: llvm.intr.prefetch
// CHECK-NOT:     llvm.intr.prefetch

// There are more indices than columns, and more in a bag than are sifted at once.
!table = tensor<101x20xf32>
!ids = tensor<3x301xi32>
!rows = tensor<3x301x20xf32>
#row = affine_map<(b, k, n)[id] -> (id, n)>
#id = affine_map<(b, k, n) -> (b, k)>
spmd.mesh @m = <x = 3>

func.func @main(%table: !table {spmd.sharding = #spmd.row<@m, x>}, %ids: !ids, %updates: !rows)
    -> (tensor<3x20xf32>, !table) {
  %rows = spmd.gather %table[%ids] maps [#row, #id] : (!table, !ids) -> !rows
  %zeros = arith.constant dense<0.0> : tensor<3x20xf32>
  %sums = linalg.reduce { arith.addf } ins(%rows : !rows) outs(%zeros : tensor<3x20xf32>)
      dimensions = [1]
  // The last update of a row wins, so their order shows.
  %new = spmd.scatter %updates into %table[%ids] maps [#row, #id] {
  ^bb0(%old: f32, %update: f32):
    spmd.yield %update : f32
  } : (!table, !ids, !rows) -> !table
  return %sums, %new : tensor<3x20xf32>, !table
}
