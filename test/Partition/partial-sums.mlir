// RUN: shard-opt %s --spmd-pipeline | FileCheck %s -DTYPE=bf16
// RUN: shard-opt %s --spmd-pipeline=partial-sums=f32 -o %t && FileCheck %s -DTYPE=f32 < %t

// A product that is not split has no terms, and keeps its type.
// RUN: not grep 3x3xf32 %t
// RUN: shard-run %t --check --reference=%s

sdy.mesh @m = <["x"=4]>

// CHECK: spmd.{{all_reduce|reduce_scatter}} sum {{.*}} tensor<8x8x[[TYPE]]>
func.func @main(%a: tensor<8x512xbf16> {sdy.sharding = #sdy.sharding<@m, [{}, {"x"}]>},
                %b: tensor<512x8xbf16> {sdy.sharding = #sdy.sharding<@m, [{"x"}, {}]>},
                %c: tensor<3x3xbf16> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>})
    -> (tensor<8x8xbf16> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>},
        tensor<3x3xbf16> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>}) {
  %0 = stablehlo.dot %a, %b : (tensor<8x512xbf16>, tensor<512x8xbf16>) -> tensor<8x8xbf16>
  %1 = stablehlo.dot %c, %c : (tensor<3x3xbf16>, tensor<3x3xbf16>) -> tensor<3x3xbf16>
  return %0, %1 : tensor<8x8xbf16>, tensor<3x3xbf16>
}
