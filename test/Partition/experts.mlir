// RUN: shard-opt %s --spmd-localize --spmd-dispatch-rows | FileCheck %s --check-prefix=WHOLE
// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t.local
// RUN: FileCheck %s --check-prefix=LOCAL < %t.local
// RUN: shard-run %t.local --check --poison --reference=%s | FileCheck %s --check-prefix=PASSED
// RUN: shard-opt %t.local --spmd-to-stablehlo | FileCheck %s --check-prefix=XLA
// RUN: shard-opt %t.local --spmd-to-stablehlo=cpu | FileCheck %s --check-prefix=CPU
// RUN: not shard-opt %s --spmd-pipeline=skew=0.5 2>&1 | FileCheck %s --check-prefix=SKEW

// The activation stays with the experts.
// WHOLE:      spmd.dispatch
// WHOLE-NEXT: spmd.routed_matmul dispatched
// WHOLE-NOT:  spmd.combine
// WHOLE:      math.tanh
// WHOLE:      spmd.routed_matmul dispatched
// WHOLE-NEXT: spmd.combine

// LOCAL: spmd.all_gather {{.*}} -> tensor<4x9xi32>
// LOCAL: spmd.ragged_all_to_all
// LOCAL: spmd.grouped_matmul {{.*}}expected_rows = 8{{.*}}(tensor<12x4xf32>, tensor<2x4x16xf32>, tensor<2xi32>)

// PASSED: check passed
// XLA-DAG: ragged_all_to_all
// XLA-DAG: chlo.ragged_dot
// CPU-NOT: ragged_dot"
// CPU-NOT: "ragged_all_to_all
// SKEW: error: skew=0.5 is not from 1 to

spmd.mesh @m = <ep = 4>
#split = #spmd.sharding<@m, [{ep}, {}, {}]>

func.func @main(%x: tensor<16x2x4xf32> {spmd.sharding = #split},
                %up: tensor<8x4x16xf32> {spmd.sharding = #split},
                %down: tensor<8x16x4xf32> {spmd.sharding = #split}) -> (tensor<16x2x4xf32> {spmd.sharding = #split}) {
  // The first device's experts get more rows than it has slots, and -1 is no expert.
  %ids = arith.constant dense<[[0, 1], [0, 1], [1, 7], [0, -1], [0, 1], [1, 0], [0, 4], [1, 0],
                               [0, 1], [0, 1], [1, 7], [0, 5], [0, 1], [1, 0], [0, 4], [1, 0]]> : tensor<16x2xi32>
  %0 = spmd.routed_matmul %x, %up by %ids
      : (tensor<16x2x4xf32>, tensor<8x4x16xf32>, tensor<16x2xi32>) -> tensor<16x2x16xf32>
  %1 = math.tanh %0 : tensor<16x2x16xf32>
  %2 = spmd.routed_matmul %1, %down by %ids
      : (tensor<16x2x16xf32>, tensor<8x16x4xf32>, tensor<16x2xi32>) -> tensor<16x2x4xf32>
  return %2 : tensor<16x2x4xf32>
}
