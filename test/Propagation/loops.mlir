// RUN: shard-opt %s --spmd-propagate | FileCheck %s --implicit-check-not=spmd.reshard

spmd.mesh @m = <x = 2>
!t = tensor<8x8xf32>

// CHECK-LABEL: @into_and_out_of_a_loop
// CHECK-SAME:    -> (tensor<8x8xf32> {{.*}}spmd.sharding = #spmd.sharding<@m, [{x}, {}]>
// CHECK:         scf.for
// CHECK:           linalg.generic {{.*}} [#spmd.sharding<@m, [{x}, {}]>]
func.func @into_and_out_of_a_loop(%a: !t {spmd.sharding = #spmd.row<@m, x>}) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%carried = %a) -> !t {
    %next = math.tanh %carried : !t
    scf.yield %next : !t
  }
  return %0 : !t
}

// CHECK-LABEL: @from_the_body_to_the_initial_value
// CHECK-SAME:    %arg0: tensor<8x8xf32> {{[^%]*}}spmd.sharding = #spmd.sharding<@m, [{}, {x}]>}, %arg1
func.func @from_the_body_to_the_initial_value(
    %a: !t, %b: !t {spmd.sharding = #spmd.column<@m, x>}) -> !t {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %0:2 = scf.while (%i = %c0, %carried = %a) : (i32, !t) -> (i32, !t) {
    %more = arith.cmpi slt, %i, %c3 : i32
    scf.condition(%more) %i, %carried : i32, !t
  } do {
  ^bb0(%i: i32, %carried: !t):
    %j = arith.addi %i, %c1 : i32
    %next = arith.addf %carried, %b : !t
    scf.yield %j, %next : i32, !t
  }
  return %0#1 : !t
}

// CHECK-LABEL: @from_one_branch_to_the_other
// CHECK-SAME:    %arg2: tensor<8x8xf32> {{[^%]*}}spmd.sharding = #spmd.sharding<@m, [{x}, {}]>}) ->
func.func @from_one_branch_to_the_other(
    %flag: tensor<i1>, %a: !t {spmd.sharding = #spmd.row<@m, x>}, %b: !t) -> !t {
  %condition = tensor.extract %flag[] : tensor<i1>
  %0 = scf.if %condition -> !t {
    %1 = math.exp %a : !t
    scf.yield %1 : !t
  } else {
    %1 = math.tanh %b : !t
    scf.yield %1 : !t
  }
  return %0 : !t
}
