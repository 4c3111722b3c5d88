// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t.mlir
// RUN: shard-opt %t.mlir --spmd-report="format=json entry=known" -o /dev/null | FileCheck %s --check-prefix=KNOWN
// RUN: shard-opt %t.mlir --spmd-report="format=json entry=unknown" -o /dev/null | FileCheck %s --check-prefix=UNKNOWN

spmd.mesh @m = <x = 2>
!t = tensor<8x8xf32>
#row = #spmd.row<@m, x>
#whole = #spmd.sharding<@m, [{}, {}]>

// KNOWN: "count":5,
// KNOWN: "matmul_flops": 2560,
// KNOWN: "exact": true
func.func @known(%x: !t {spmd.sharding = #whole}, %w: !t {spmd.sharding = #row}) -> !t {
  %five = arith.constant 5 : index
  %y = call @repeat(%x, %w, %five) : (!t, !t, index) -> !t
  return %y : !t
}

// UNKNOWN: "count":1,
// UNKNOWN: "matmul_flops": 512,
// UNKNOWN: "exact": false
func.func @unknown(%x: !t {spmd.sharding = #whole}, %w: !t {spmd.sharding = #row}, %n: tensor<i32>)
    -> !t {
  %scalar = tensor.extract %n[] : tensor<i32>
  %times = arith.index_cast %scalar : i32 to index
  %y = call @repeat(%x, %w, %times) : (!t, !t, index) -> !t
  return %y : !t
}

func.func private @repeat(%x: !t, %w: !t, %times: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !t
  %y = scf.for %i = %c0 to %times step %c1 iter_args(%carried = %x) -> !t {
    %product = linalg.matmul ins(%carried, %w : !t, !t) outs(%zeros : !t) -> !t
    %next = spmd.constraint %product : !t to #whole
    scf.yield %next : !t
  }
  return %y : !t
}
