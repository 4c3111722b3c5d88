// RUN: shard-opt %s --spmd-order-for-memory | FileCheck %s --check-prefix=ORDER
// RUN: shard-opt %s --spmd-combine-collectives | FileCheck %s --check-prefix=COMBINED

// The first sorted tensor is summed, which frees it, before the second is made.
// ORDER: spmd.sort
// ORDER: linalg.generic
// ORDER: spmd.sort

// COMBINED: spmd.all_reduce
// COMBINED-NEXT: spmd.all_reduce {{.*}} joined
spmd.mesh @m = <x = 2>
!t = tensor<4x4xf32>
!sums = tensor<4xf32>
#whole = #spmd.sharding<@m, [{}]>
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @main(%a: !t {spmd.global = tensor<8x4xf32>, spmd.sharding = #spmd.row<@m, x>})
    -> (!sums {spmd.global = !sums, spmd.sharding = #whole}, !sums {spmd.global = !sums, spmd.sharding = #whole})
    attributes {spmd.per_device = 1} {
  %zero = arith.constant dense<0.0> : !sums
  %p = spmd.sort %a dim 0 {
  ^bb0(%x: f32, %y: f32):
    %before = arith.cmpf olt, %x, %y : f32
    spmd.yield %before : i1
  } : (!t) -> !t
  %q = spmd.sort %a dim 1 {
  ^bb0(%x: f32, %y: f32):
    %before = arith.cmpf olt, %x, %y : f32
    spmd.yield %before : i1
  } : (!t) -> !t
  %s = linalg.generic {indexing_maps = [#all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%p : !t) outs(%zero : !sums) {
  ^bb0(%x: f32, %sum: f32):
    %next = arith.addf %sum, %x : f32
    linalg.yield %next : f32
  } -> !sums
  %0 = spmd.all_reduce sum %s @m {x} : !sums
  %u = linalg.generic {indexing_maps = [#all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%q : !t) outs(%zero : !sums) {
  ^bb0(%x: f32, %sum: f32):
    %next = arith.addf %sum, %x : f32
    linalg.yield %next : f32
  } -> !sums
  %1 = spmd.all_reduce sum %u @m {x} : !sums
  return %0, %1 : !sums, !sums
}
