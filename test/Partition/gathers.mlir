// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t 2>&1 | FileCheck %s -DKIND=remark
// RUN: shard-run %t --check --reference=%s --entry=sort
// RUN: not shard-opt %s --spmd-pipeline="plan=propagate gathers=error" 2>&1 \
// RUN:   | FileCheck %s -DKIND=error --check-prefix=FIRST
// RUN: shard-opt %s --spmd-pipeline="plan=propagate gathers=ignore" -o %t 2>&1 | count 0

#split = #sdy.sharding<@mesh, [{"x"}]>
sdy.mesh @mesh = <["x"=4]>

func.func @sort(%a: tensor<64xf32> {sdy.sharding = #split}) -> tensor<64xf32> {
  // FIRST: gathers.mlir:[[@LINE+2]]:8: [[KIND]]: gathering 'tensor<64xf32>' from [{x}] to [{}] puts 256 bytes
  // CHECK: gathers.mlir:[[@LINE+1]]:8: [[KIND]]: gathering 'tensor<64xf32>' from [{x}] to [{}] puts 256 bytes on each device, because 'spmd.sort' needs dimension 0 of operand 0 whole
  %0 = "stablehlo.sort"(%a) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %less = stablehlo.compare LT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 0} : (tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// Every element may be among the top 16 of its block of 16.
func.func @top_of_whole_blocks(%a: tensor<64xf32> {sdy.sharding = #split}) -> tensor<16xf32> {
  // CHECK: gathers.mlir:[[@LINE+1]]:10: [[KIND]]: gathering 'tensor<64xf32>' from [{x}] to [{}] puts 256 bytes
  %0:2 = chlo.top_k(%a, k = 16) : tensor<64xf32> -> (tensor<16xf32>, tensor<16xi32>)
  return %0#0 : tensor<16xf32>
}

// CHECK-NOT: gathering
func.func @top_two(%a: tensor<64xf32> {sdy.sharding = #split}) -> tensor<2xf32> {
  %0:2 = chlo.top_k(%a, k = 2) : tensor<64xf32> -> (tensor<2xf32>, tensor<2xi32>)
  return %0#0 : tensor<2xf32>
}
