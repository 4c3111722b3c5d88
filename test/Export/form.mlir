// RUN: shard-opt %s --spmd-pipeline="plan=propagate engine=xla" --spmd-to-stablehlo --mlir-print-debuginfo -o %t
// RUN: FileCheck %s --input-file=%t --implicit-check-not=spmd. --implicit-check-not=linalg.
// RUN: FileCheck %s --input-file=%t --check-prefix=LINES
// RUN: not shard-opt %s --spmd-to-stablehlo 2>&1 | FileCheck %s --check-prefix=WHOLE

// WHOLE: error: @product is not a per-device program; run --spmd-pipeline first

// CHECK: module attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32}
// CHECK: "sdy.mesh"() {mesh = #sdy.mesh<["x"=2, "y"=2]>, sym_name = "[[MESH:.*]]"}
spmd.mesh @m = <x = 2, y = 2>

// CHECK: func.func @product(%arg0: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@[[MESH]], [{"x"}, {"y"}]>, tf.aliasing_output = 0
// CHECK-NEXT: "sdy.manual_computation"
// CHECK: "stablehlo.dot_general"{{.*}}(tensor<4x3xf32>, tensor<3x6xf32>) -> tensor<4x6xf32>
// CHECK: "stablehlo.reduce_scatter"
// CHECK: replica_groups = dense<{{\[\[}}0, 1], [2, 3]]>
// CHECK: manual_axes = #sdy<manual_axes{"x", "y"}>
func.func @product(%a: tensor<8x6xf32> {spmd.sharding = #spmd.grid<@m, x, y>, tf.aliasing_output = 0 : i32},
                   %b: tensor<6x6xf32> {spmd.sharding = #spmd.row<@m, y>}) -> tensor<8x6xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x6xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<8x6xf32>, tensor<6x6xf32>) outs(%zeros : tensor<8x6xf32>) -> tensor<8x6xf32> loc("model.py":7:3)
  return %0 : tensor<8x6xf32>
}

// Of the two axes, only the first divides the size.
// CHECK: func.func @uneven(%arg0: tensor<6xui8> {sdy.sharding = #sdy.sharding<@[[MESH]], [{"x"}]>}
func.func @uneven(%a: tensor<6xi8> {spmd.sharding = #spmd.row<@m, {x, y}>, spmd.unsigned}) -> tensor<6xi8> {
  %0 = arith.addi %a, %a : tensor<6xi8>
  return %0 : tensor<6xi8>
}

// CHECK-LABEL: func.func @windows
// CHECK: "stablehlo.collective_permute"
// CHECK: "stablehlo.convolution"{{.*}}window_strides = array<i64: 1, 2>
// CHECK: "stablehlo.reduce_window"
func.func @windows(%image: tensor<2x3x18x9xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}, {x}, {}]>},
                   %filter: tensor<4x3x3x3xf32>) -> tensor<2x4x8x2xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x4x16x4xf32>
  %0 = linalg.conv_2d_nchw_fchw {strides = dense<[1, 2]> : tensor<2xi64>}
      ins(%image, %filter : tensor<2x3x18x9xf32>, tensor<4x3x3x3xf32>) outs(%zeros : tensor<2x4x16x4xf32>) -> tensor<2x4x16x4xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %least = arith.constant dense<0xFF800000> : tensor<2x4x8x2xf32>
  %1 = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}
      ins(%0, %window : tensor<2x4x16x4xf32>, tensor<2x2xf32>) outs(%least : tensor<2x4x8x2xf32>) -> tensor<2x4x8x2xf32>
  return %1 : tensor<2x4x8x2xf32>
}

// LINES: loc("model.py":7:3)
