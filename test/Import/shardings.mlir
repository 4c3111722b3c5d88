// RUN: shard-opt %s | FileCheck %s
// RUN: shard-opt %s --spmd-prepare | FileCheck %s --check-prefix=MERGED
// RUN: shard-run %s --check

// CHECK: spmd.mesh @mesh = <x = 2, y = 4>
// MERGED: spmd.mesh @mesh
// MERGED-NOT: spmd.mesh
sdy.mesh @mesh = <["x"=2, "y"=4]>
sdy.mesh @line = <["all"=8], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>

// CHECK-LABEL: @main
// CHECK-SAME: #spmd.sharding<@mesh, [{x, ?}, {y:(2)2}]>
// CHECK-SAME: spmd.unsigned
// MERGED: %arg1: {{.*}} #spmd.sharding<@mesh, [{x, y}, {}]>
func.func @main(
    %a: tensor<6x5xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x", ?}p0, {"y":(2)2}]>},
    %b: tensor<6x5xui8> {sdy.sharding = #sdy.sharding<@line, [{"all"}, {}]>}) -> tensor<6x5xf32> {
  %0 = stablehlo.convert %b : (tensor<6x5xui8>) -> tensor<6x5xf32>
  // CHECK: arith.addf
  // CHECK: spmd.constraint {{.*}}<@mesh, [{?}, {x}]
  %1 = "stablehlo.add"(%a, %0) {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{?}, {"x"}], replicated={"y"}>]>}
      : (tensor<6x5xf32>, tensor<6x5xf32>) -> tensor<6x5xf32>
  return %1 : tensor<6x5xf32>
}
