// RUN: shard-opt %s --spmd-print-schedule -o /dev/null 2>&1 | FileCheck %s
// RUN: shard-run %s --check

// The sine is too dear to compute twice, so it joins the kernel of both its
// users. Nothing else reads it, so that kernel stores only their results.
// CHECK:     evaluate {{.*}} writes arena+{{[0-9]+}} arena+{{[0-9]+$}}
// CHECK-NOT: evaluate

!t = tensor<16x64xf32>

func.func @main(%x: !t, %y: !t) -> (!t, !t) {
  %sine = math.sin %x : !t
  %sum = arith.addf %sine, %y : !t
  %product = arith.mulf %sine, %y : !t
  return %sum, %product : !t, !t
}
