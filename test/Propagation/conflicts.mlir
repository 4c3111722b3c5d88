// RUN: shard-opt %s --spmd-propagate | FileCheck %s --implicit-check-not=spmd.reshard

spmd.mesh @m = <x = 2>
!t = tensor<8x8xf32>
#row = #spmd.row<@m, x>
#column = #spmd.column<@m, x>

// CHECK-LABEL: @one_operand_gives_way
// CHECK:         %[[MOVED:.*]] = spmd.reshard %arg1 {{.*}} to #spmd.sharding<@m, [{x}, {}]>
// CHECK:         linalg.generic {{.*}} ins(%arg0, %[[MOVED]]
func.func @one_operand_gives_way(%a: !t {spmd.sharding = #row}, %b: !t {spmd.sharding = #column})
    -> (!t {spmd.sharding = #row}) {
  %0 = arith.addf %a, %b : !t
  return %0 : !t
}

// CHECK-LABEL: @argument_against_result
// CHECK:         %[[MOVED:.*]] = spmd.reshard %arg0 {{.*}} to #spmd.sharding<@m, [{}, {x}]>
// CHECK:         return %[[MOVED]]
func.func @argument_against_result(%a: !t {spmd.sharding = #row})
    -> (!t {spmd.sharding = #column}) {
  return %a : !t
}

// CHECK-LABEL: @users_share_a_reshard
// CHECK:         %[[MOVED:.*]] = spmd.reshard %arg1
// CHECK-COUNT-2: linalg.generic {{.*}} ins(%arg0, %[[MOVED]]
func.func @users_share_a_reshard(%a: !t {spmd.sharding = #row}, %b: !t {spmd.sharding = #column})
    -> (!t {spmd.sharding = #row}, !t {spmd.sharding = #row}) {
  %0 = arith.addf %a, %b : !t
  %1 = arith.mulf %a, %b : !t
  return %0, %1 : !t, !t
}

// CHECK-LABEL: @partial_sums_are_added_before_they_are_finished
// CHECK:         arith.addf %in, %in_
// CHECK:         spmd.reshard {{.*}} to #spmd.sharding<@m, [{}, {}]>
// CHECK-NEXT:    return
func.func @partial_sums_are_added_before_they_are_finished(
    %a: !t {spmd.sharding = #column}, %b: !t {spmd.sharding = #row}, %c: !t {spmd.sharding = #row})
    -> (!t {spmd.sharding = #spmd.sharding<@m, [{}, {}]>}) {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  %1 = linalg.matmul ins(%a, %c : !t, !t) outs(%zeros : !t) -> !t
  %2 = arith.addf %0, %1 : !t
  return %2 : !t
}
