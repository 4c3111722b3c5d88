// RUN: echo 0,900 5,800 70,3 | tr ' ' '\n' > %t.csv
// RUN: shard-opt %s --spmd-balance="argument=0 counts=%t.csv" --spmd-pipeline -o %t.mlir
// RUN: shard-run %t.mlir --stats=- | %python %S/Inputs/skew.py 1 4 | FileCheck %s
// RUN: shard-run %t.mlir --check --reference=%s

// A whole second gradient on each rank would spare the sum over the hot rows.
// CHECK: lookups: 64{{$}}

!table = tensor<20000x32xf32>
!ids = tensor<64xi32>
!rows = tensor<64x32xf32>
spmd.mesh @m = <tp = 4>

func.func @main(%table: !table {spmd.sharding = #spmd.row<@m, tp>, tf.aliasing_output = 0 : i32},
                %ids: !ids, %rows: !rows {spmd.sharding = #spmd.sharding<@m, [{}, {}]>}) -> !table {
  %zeros = arith.constant dense<0.0> : !table
  %gradient = spmd.scatter %rows into %zeros[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>] {
  ^bb0(%old: f32, %term: f32):
    %sum = arith.addf %old, %term : f32
    spmd.yield %sum : f32
  } : (!table, !ids, !rows) -> !table
  %new = arith.subf %table, %gradient : !table
  return %new : !table
}
