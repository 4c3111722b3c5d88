// Each run plants a bug in the per-device program, which --check must locate.

// RUN: shard-opt %s --spmd-pipeline=plan=propagate --mlir-print-debuginfo -o %t
// RUN: shard-run %t --check --reference=%s | FileCheck %s --check-prefix=RIGHT
// RIGHT: check passed

// RUN: sed 's/math.tanh/math.sin/' %t > %t.op
// RUN: not shard-run %t.op --check --reference=%s 2>&1 | FileCheck %s --check-prefixes=WRONG,OP
// RUN: sed 's/all_reduce sum/all_reduce max/' %t > %t.sum
// RUN: not shard-run %t.sum --check --reference=%s 2>&1 | FileCheck %s --check-prefixes=WRONG,SUM
// RUN: sed 's/arith.maximumf/arith.minimumf/' %t > %t.loop
// RUN: not shard-run %t.loop --check --reference=%s 2>&1 | FileCheck %s --check-prefixes=WRONG,LOOP
// RUN: sed 's/math.absf/arith.negf/' %t > %t.late
// RUN: not shard-run %t.late --check --reference=%s 2>&1 | FileCheck %s --check-prefixes=WRONG,LATE
// WRONG: error: check failed for result 0: element [{{.*}}] is {{.*}}, but should be

sdy.mesh @mesh = <["x"=4]>

func.func @main(%a: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                %b: tensor<16x8xf32>) -> tensor<8x8xf32> {
  // OP: check.mlir:[[@LINE+1]]:8: error: 'linalg.generic' is the first op that differs: element
  %0 = stablehlo.tanh %a : tensor<8x16xf32>
  %1 = stablehlo.dot %0, %b : (tensor<8x16xf32>, tensor<16x8xf32>) -> tensor<8x8xf32>
  // The product's terms are right, so the blame falls on the user of their sum.
  // SUM: check.mlir:[[@LINE+1]]:8: error: 'linalg.generic' is the first op that differs: element
  %2 = stablehlo.exponential %1 : tensor<8x8xf32>
  // This is mostly above the floors in the loop, which would hide any error.
  %large = stablehlo.exponential %2 : tensor<8x8xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %3:2 = stablehlo.while(%i = %zero, %x = %large) : tensor<i32>, tensor<8x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %count = stablehlo.convert %i : (tensor<i32>) -> tensor<f32>
    // LATE: check.mlir:[[@LINE+1]]:13: error: 'linalg.generic' is the first op that differs, in iteration 2 of 3: element
    %size = stablehlo.abs %count : tensor<f32>
    %floor = stablehlo.broadcast_in_dim %size, dims = [] : (tensor<f32>) -> tensor<8x8xf32>
    // LOOP: check.mlir:[[@LINE+1]]:10: error: 'linalg.generic' is the first op that differs, in iteration 1 of 3: element
    %y = stablehlo.maximum %x, %floor : tensor<8x8xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<8x8xf32>
  }
  return %3#1 : tensor<8x8xf32>
}
