// RUN: rm -rf %t && mkdir %t && cd %t && %python %S/Inputs/counts.py %s

spmd.mesh @m = <x = 4>

// The loop looks up each of the ids, and then each plus one.
func.func @main(%table: tensor<4xf32> {spmd.sharding = #spmd.row<@m, x>}, %ids: tensor<3xi32>)
    -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %ones = arith.constant dense<1> : tensor<3xi32>
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %0:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%at = %ids, %sum = %zeros)
      -> (tensor<3xi32>, tensor<3xf32>) {
    %rows = spmd.gather %table[%at] maps [affine_map<(n)[id] -> (id)>, affine_map<(n) -> (n)>]
        : (tensor<4xf32>, tensor<3xi32>) -> tensor<3xf32>
    %next = arith.addi %at, %ones : tensor<3xi32>
    %total = arith.addf %sum, %rows : tensor<3xf32>
    scf.yield %next, %total : tensor<3xi32>, tensor<3xf32>
  }
  return %0#1 : tensor<3xf32>
}
