// DEFINE: %{plan} = shard-opt %s --spmd-pipeline="plan=propagate cluster=%S/Inputs/even.json"
// RUN: %{plan} -o %t && FileCheck %s < %t
// RUN: for entry in prefetch gather_then_multiply multiply_then_scatter exchange_then_multiply \
// RUN:   summa in_a_loop; do shard-run %t --entry=$entry --check --reference=%s || exit; done

// The pass does the same alone, and nothing where it is off or cannot pay.
// RUN: shard-opt %s --spmd-pipeline="plan=propagate overlap=off cluster=%S/Inputs/even.json" -o %t.off
// RUN: not grep async %t.off
// RUN: shard-opt %t.off --spmd-overlap | FileCheck %s
// RUN: shard-opt %t.off --spmd-overlap=cluster=host | not grep async

// RUN: shard-opt %t --spmd-report=entry=gather_then_multiply -o /dev/null | FileCheck %s --check-prefix=REPORT
// REPORT: overlap hides {{.*}} and leaves {{.*}} exposed, in a step of

// Pieces of the gathered operands take less memory than the whole would.
// RUN: for module in %t %t.off; do shard-opt $module --spmd-report="entry=summa format=json" -o /dev/null; done \
// RUN:   | grep -o '"peak_bytes": *[0-9]*' | tr -dc '0-9\n' | sort -c -n -u

spmd.mesh @m = <x = 2, y = 2>
!t = tensor<64x64xf32>
#whole = #spmd.sharding<@m, [{}, {}]>
#row = #spmd.row<@m, x>
#column = #spmd.column<@m, x>
#grid = #spmd.grid<@m, x, y>

// CHECK-LABEL: func @prefetch
// CHECK:         spmd.all_gather {{.*}} async
// CHECK:         linalg.generic
func.func @prefetch(%x: !t {spmd.sharding = #whole}, %w: !t {spmd.sharding = #row})
    -> (!t {spmd.sharding = #whole}, !t {spmd.sharding = #whole}) {
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%zeros : !t) -> !t
  return %y, %w : !t, !t
}

// CHECK-LABEL: func @gather_then_multiply
// CHECK:         spmd.all_gather {{.*}} async
// CHECK:         linalg.generic
// CHECK:         spmd.all_gather {{.*}} async
// CHECK:         linalg.generic
func.func @gather_then_multiply(%x: !t {spmd.sharding = #row}, %w: !t {spmd.sharding = #column})
    -> (!t {spmd.sharding = #column}) {
  %zeros = arith.constant dense<0.0> : !t
  %all = spmd.constraint %x : !t to #whole
  %y = linalg.matmul ins(%all, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @multiply_then_scatter
// CHECK:         linalg.generic
// CHECK:         spmd.reduce_scatter {{.*}} async
// CHECK:         linalg.generic
// CHECK:         spmd.reduce_scatter {{.*}} async
func.func @multiply_then_scatter(%x: !t {spmd.sharding = #column}, %w: !t {spmd.sharding = #row})
    -> (!t {spmd.sharding = #row}) {
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  %terms = spmd.constraint %y : !t to #spmd.sharding<@m, [{}, {}], partial sum {x}>
  return %terms : !t
}

// CHECK-LABEL: func @exchange_then_multiply
// CHECK:         spmd.all_to_all {{.*}} async
// CHECK:         linalg.generic
// CHECK:         spmd.all_to_all {{.*}} async
// CHECK:         linalg.generic
func.func @exchange_then_multiply(%x: !t {spmd.sharding = #column}, %w: !t {spmd.sharding = #whole})
    -> (!t {spmd.sharding = #row}) {
  %zeros = arith.constant dense<0.0> : !t
  %rows = spmd.constraint %x : !t to #row
  %y = linalg.matmul ins(%rows, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}

// Neither operand is ever whole along the summed dimension, and bf16 sums in f32.
// CHECK-LABEL: func @summa({{.*$}}
// CHECK-NOT:     {{[<x]512[x]}}
// CHECK:         spmd.all_gather {{.*}} async
// CHECK-NOT:     {{[<x]512[x]}}
// CHECK:         outs({{.*}} : tensor<64x64xf32>)
// CHECK-NOT:     {{[<x]512[x]}}
// CHECK:         return
func.func @summa(%x: tensor<128x512xbf16> {spmd.sharding = #grid},
                 %w: tensor<512x128xbf16> {spmd.sharding = #grid})
    -> (tensor<128x128xbf16> {spmd.sharding = #grid}) {
  %zeros = arith.constant dense<0.0> : tensor<128x128xbf16>
  %rows = spmd.constraint %x : tensor<128x512xbf16> to #row
  %columns = spmd.constraint %w : tensor<512x128xbf16> to #spmd.column<@m, y>
  %y = linalg.matmul ins(%rows, %columns : tensor<128x512xbf16>, tensor<512x128xbf16>)
                     outs(%zeros : tensor<128x128xbf16>) -> tensor<128x128xbf16>
  return %y : tensor<128x128xbf16>
}

// CHECK-LABEL: func @in_a_loop
// CHECK:         scf.for
// CHECK:           spmd.all_reduce {{.*}} async
// CHECK:           linalg.generic
// CHECK:           spmd.all_reduce {{.*}} async
func.func @in_a_loop(%x: !t {spmd.sharding = #whole}, %w: !t {spmd.sharding = #row})
    -> (!t {spmd.sharding = #whole}) {
  %first = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = arith.constant 3 : index
  %zeros = arith.constant dense<0.0> : !t
  %result = scf.for %i = %first to %last step %one iter_args(%h = %x) -> !t {
    %terms = linalg.matmul ins(%h, %w : !t, !t) outs(%zeros : !t) -> !t
    %sum = spmd.constraint %terms : !t to #whole
    %next = math.tanh %sum : !t
    scf.yield %next : !t
  }
  return %result : !t
}
