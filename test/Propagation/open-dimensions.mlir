// RUN: shard-opt %s --spmd-propagate | FileCheck %s --implicit-check-not=spmd.reshard

spmd.mesh @m = <x = 2, y = 2, z = 2>
!t = tensor<8x8xf32>
#other = #spmd.sharding<@m, [{x, y}, {z}]>

// CHECK-LABEL: @open_dimensions_grow
// CHECK-SAME:    spmd.annotation = #spmd.sharding<@m, [{x, ?}, {?}]>
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x, y}, {z}]>}, %arg1
func.func @open_dimensions_grow(%a: !t {spmd.sharding = #spmd.sharding<@m, [{x, ?}, {?}]>},
                                %b: !t {spmd.sharding = #other}) -> !t {
  %0 = arith.addf %a, %b : !t
  return %0 : !t
}

// CHECK-LABEL: @closed_dimension_stays
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x}, {z}]>}, %arg1
// CHECK:         spmd.reshard %arg0 {{.*}} to #spmd.sharding<@m, [{x, y}, {z}]>
func.func @closed_dimension_stays(%a: !t {spmd.sharding = #spmd.sharding<@m, [{x}, {?}]>},
                                  %b: !t {spmd.sharding = #other}) -> !t {
  %0 = arith.addf %a, %b : !t
  return %0 : !t
}

// CHECK-LABEL: @replicated_axis_is_not_taken
// CHECK-SAME:    spmd.sharding = #spmd.sharding<@m, [{x, y}, {}]>}, %arg1
// CHECK:         spmd.reshard %arg0 {{.*}} to #spmd.sharding<@m, [{x, y}, {z}]>
func.func @replicated_axis_is_not_taken(
    %a: !t {spmd.sharding = #spmd.sharding<@m, [{?}, {?}], replicated {z}>},
    %b: !t {spmd.sharding = #other}) -> !t {
  %0 = arith.addf %a, %b : !t
  return %0 : !t
}
