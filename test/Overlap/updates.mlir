// RUN: shard-opt %s --spmd-pipeline --spmd-print-schedule -o /dev/null 2>&1 | FileCheck %s --implicit-check-not=evaluate
// RUN: shard-run %s --check

// The moments are written first, but each weight's state is one kernel, which
// waits for the product that still reads the weight.
// CHECK:     gemm
// CHECK-DAG: evaluate {{.*}}, writes arg2 arg0
// CHECK-DAG: evaluate {{.*}}, writes arg3 arg1
!t = tensor<8x8xf32>
func.func @main(%v: !t {tf.aliasing_output = 0 : i32}, %w: !t {tf.aliasing_output = 1 : i32},
                %m: !t {tf.aliasing_output = 2 : i32}, %n: !t {tf.aliasing_output = 3 : i32},
                %g: !t, %h: !t) -> (!t, !t, !t, !t, !t) {
  %0 = stablehlo.add %m, %g : !t
  %1 = stablehlo.add %n, %h : !t
  %2 = stablehlo.subtract %v, %0 : !t
  %3 = stablehlo.subtract %w, %1 : !t
  %y = stablehlo.dot %v, %w : (!t, !t) -> !t
  return %2, %3, %0, %1, %y : !t, !t, !t, !t, !t
}
