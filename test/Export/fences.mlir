// RUN: shard-opt %s --spmd-pipeline="plan=propagate engine=xla" --spmd-to-stablehlo | FileCheck %s --check-prefix=ROOMY
// RUN: shard-opt %s --spmd-pipeline="plan=minimize engine=xla memory-budget=90000" --spmd-to-stablehlo | FileCheck %s --check-prefix=TIGHT

// ROOMY: stablehlo.dot_general
// ROOMY-NOT: optimization_barrier

// Near its budget, a product waits for the one before it, although it does not read it.
// TIGHT: %[[FIRST:.*]] = "stablehlo.dot_general"(%[[A:.*]], %{{.*}})
// TIGHT: %[[HELD:.*]]:3 = "stablehlo.optimization_barrier"({{.*}}%[[FIRST]]

// The plan does not store the negation, so it is made again from what the barrier holds.
// TIGHT: "stablehlo.negate"(%[[HELD]]#{{.}})
// TIGHT: "stablehlo.dot_general"(%[[HELD]]#{{.}}, %[[HELD]]#{{.}})
spmd.mesh @m = <x = 2>

func.func @products(%a: tensor<128x64xf32> {spmd.sharding = #spmd.row<@m, x>}, %b: tensor<64x64xf32>,
                    %c: tensor<64x64xf32>) -> tensor<128x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
  %negated = arith.negf %a : tensor<128x64xf32>
  %0 = linalg.matmul ins(%negated, %b : tensor<128x64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<128x64xf32>) -> tensor<128x64xf32>
  %1 = linalg.matmul ins(%a, %c : tensor<128x64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<128x64xf32>) -> tensor<128x64xf32>
  %2 = arith.mulf %0, %1 : tensor<128x64xf32>
  %3 = arith.addf %2, %negated : tensor<128x64xf32>
  return %3 : tensor<128x64xf32>
}
