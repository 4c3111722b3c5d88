// RUN: shard-opt %s --mlir-print-local-scope | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --mlir-print-op-generic | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt --mlir-print-local-scope | FileCheck %s

// CHECK: spmd.mesh @m = <x = 2, y = 4>
spmd.mesh @m = <x = 2, y = 4>
// CHECK: spmd.mesh @quoted = <"data-parallel" = 3, one = 1>
spmd.mesh @quoted = <"data-parallel" = 3, "one" = 1>
// CHECK: spmd.mesh @single = <>
spmd.mesh @single = <>

// CHECK-LABEL: @short_spellings
// CHECK-SAME: #spmd.row<@m, x>
// CHECK-SAME: #spmd.column<@m, {y, x}>
// CHECK-SAME: #spmd.grid<@m, y:(1)2, {x, y:(2)2}>
// CHECK-SAME: #spmd.row<@quoted, "data-parallel">
func.func private @short_spellings(
    tensor<8xf32> {spmd.sharding = #spmd.row<@m, {x}>},
    tensor<8x8x8xf32> {spmd.sharding = #spmd.column<@m, {y, x}>},
    tensor<5x3xf32> {spmd.sharding = #spmd.grid<@m, y:(1)2, {x, y:(2)2}>})
    -> (tensor<8xf32> {spmd.sharding = #spmd.row<@quoted, "data-parallel">})

// CHECK-LABEL: @long_spelling
// CHECK-SAME: #spmd.sharding<@m, []>
// CHECK-SAME: #spmd.sharding<@m, [{x, ?}, {?}, {}]>
// CHECK-SAME: #spmd.sharding<@m, [{?}], partial max {y}, replicated {x}>
func.func private @long_spelling(
    tensor<f32> {spmd.sharding = #spmd.sharding<@m, []>},
    tensor<8x8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{x, ?}, {?}, {}]>},
    tensor<8xf32> {spmd.sharding = #spmd.sharding<@m, [{?}], replicated {x}, partial max {y}>})

// CHECK-LABEL: @intermediates
func.func @intermediates(%a: tensor<8xf32>) {
  // CHECK: spmd.constraint %arg0 : tensor<8xf32> to #spmd.row<@m, x>
  %0 = spmd.constraint %a : tensor<8xf32> to #spmd.row<@m, x>
  // CHECK: spmd.reshard %0 : tensor<8xf32> to #spmd.sharding<@m, [{y}]>
  %1 = spmd.reshard %0 : tensor<8xf32> to #spmd.sharding<@m, [{y}]>
  // CHECK: spmd.barrier %1 : tensor<8xf32>
  %2 = spmd.barrier %1 : tensor<8xf32>
  // CHECK: math.exp %2 {spmd.sharding = [#spmd.row<@m, y>]}
  %3 = math.exp %2 {spmd.sharding = [#spmd.row<@m, y>]} : tensor<8xf32>
  return
}
