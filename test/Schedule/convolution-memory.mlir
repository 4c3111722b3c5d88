// RUN: shard-opt %s --spmd-report="plan=propagate advice=off" -o %t.mlir | FileCheck %s
// RUN: shard-run %t.mlir --check --reference=%s

// The images, the result and their halos take 1.6 MB, and all the windows would take 4.7 MB.
// CHECK: It fits: a device needs 1.6{{[0-9]}} MB

sdy.mesh @mesh = <["x"=2]>
!images = tensor<8x64x64x8xf32>

func.func @main(%x: !images {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}, {}, {}]>},
                %w: tensor<3x3x8x8xf32>) -> (!images, tensor<3x3x8x8xf32>) {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!images, tensor<3x3x8x8xf32>) -> !images
  %dw = stablehlo.convolution(%x, %y) dim_numbers = [f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f], window = {pad = [[1, 1], [1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!images, !images) -> tensor<3x3x8x8xf32>
  return %y, %dw : !images, tensor<3x3x8x8xf32>
}
