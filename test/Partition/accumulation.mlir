// RUN: shard-opt %s --spmd-pipeline=plan=minimize -o %t
// RUN: FileCheck %s --input-file=%t --implicit-check-not=spmd.all_
// RUN: shard-run %t --check --reference=%s

// The planner keeps a sum pending through the loop that accumulates it.

sdy.mesh @mesh = <["x"=4]>

// CHECK: scf.for
// CHECK: scf.yield
// CHECK: spmd.all_reduce sum {{.*}} tensor<8x8xf32>
func.func @main(%a: tensor<40x512xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>},
                %b: tensor<512x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %zeros = stablehlo.constant dense<0.0> : tensor<8x8xf32>
  %0:2 = stablehlo.while(%i = %zero, %sum = %zeros) : tensor<i32>, tensor<8x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %rows = stablehlo.dynamic_slice %a, %i, %zero, sizes = [8, 512]
        : (tensor<40x512xf32>, tensor<i32>, tensor<i32>) -> tensor<8x512xf32>
    %term = stablehlo.dot %rows, %b : (tensor<8x512xf32>, tensor<512x8xf32>) -> tensor<8x8xf32>
    %more = stablehlo.add %sum, %term : tensor<8x8xf32>
    stablehlo.return %next, %more : tensor<i32>, tensor<8x8xf32>
  }
  return %0#1 : tensor<8x8xf32>
}
